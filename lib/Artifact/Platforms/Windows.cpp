// Windows, for MSVC's toolchain or MinGW's. A DLL has no C runtime, and is
// linked against a generated import library, so compiling needs no SDK.

#include "dialects/Plan/Ops.h"
#include "lib/Artifact/Output.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/Platform.h"
#include "lib/Artifact/Platforms/Linking.h"
#include "lib/Support/Error.h"
#include "onnxc/runtime.h"
#include "llvm/IR/Module.h"
#include "llvm/Object/COFF.h"
#include "llvm/Object/COFFImportFile.h"

namespace onnxc {

namespace coff = llvm::COFF;

/// What lib/Runtime/Systems/Windows*.c declare.
static constexpr StringLiteral kernel32Functions[] = {
    "CloseHandle",
    "CreateEventW",
    "CreateFileMappingW",
    "CreateFileW",
    "CreateThread",
    "GetCurrentProcess",
    "GetCurrentThreadId",
    "GetFileInformationByHandleEx",
    "GetFileSizeEx",
    "GetFinalPathNameByHandleW",
    "GetFullPathNameW",
    "GetModuleFileNameW",
    "GetModuleHandleExW",
    "GetProcAddress",
    "GetProcessAffinityMask",
    "GetProcessHeap",
    "GetSystemTimeAsFileTime",
    "HeapAlloc",
    "HeapFree",
    "IsProcessorFeaturePresent",
    "LoadLibraryExA",
    "MapViewOfFile",
    "MultiByteToWideChar",
    "QueryPerformanceCounter",
    "QueryPerformanceFrequency",
    "ReadFile",
    "SetEvent",
    "SwitchToThread",
    "UnmapViewOfFile",
    "VirtualUnlock",
    "WaitForSingleObject",
    "WideCharToMultiByte",
};

/// As on Linux, the linker sees only an empty section for the weights.
constexpr StringLiteral coffWeightsSection = ".weights";
/// With sections on whole pages of the file, the loader maps them as they are.
constexpr uint32_t coffPageBytes = 4096;

namespace {

class Windows : public Platform {
public:
  explicit Windows(PlatformTraits traits) : Platform(std::move(traits)) {}

  /// MSVC's code mentions `_fltused` if it has floats, and never reads it.
  bool provides(StringRef symbol) const override {
    return symbol == "_fltused" ||
           (symbol.consume_front("__imp_") &&
            llvm::is_contained(kernel32Functions, symbol));
  }

  llvm::Constant *placeWeights(llvm::Module &module,
                               const PackedWeights &weights) const override {
    module.appendModuleInlineAsm(formatv(".section {0},\"b\"\n"
                                         ".balign {1}\n"
                                         "onnxc.weights: .zero {2}\n"
                                         ".text",
                                         coffWeightsSection,
                                         plan::bufferAlignment, weights.size())
                                     .str());
    llvm::GlobalVariable *global = module.getOrInsertGlobal(
        "onnxc.weights", llvm::Type::getInt8Ty(module.getContext()));
    // Or MinGW's code would reach it by a pointer that all models share.
    global->setDSOLocal(true);
    return global;
  }

  void link(const LinkJob &job) const override;
  void write(const LinkJob &job, std::string linked,
             const PackedWeights *weights, Jobs jobs,
             raw_ostream &os) const override;
};

} // namespace

void Windows::link(const LinkJob &job) const {
  TemporaryFolder folder;
  std::vector<llvm::object::COFFShortExport> functions;
  for (StringRef name : kernel32Functions)
    functions.emplace_back().Name = name;
  std::string kernel32 = folder.path("kernel32.lib");
  if (llvm::Error error = llvm::object::writeImportLibrary(
          "KERNEL32.dll", kernel32, functions,
          triple.isX86() ? coff::IMAGE_FILE_MACHINE_AMD64
                         : coff::IMAGE_FILE_MACHINE_ARM64,
          /*MinGW=*/false))
    invalid("cannot link: {0}", llvm::toString(std::move(error)));

  // `onnxc_entry` is left out of the import library, so that a program can link
  // several.
  std::vector<std::string> arguments{
      "lld-link",
      "-dll",
      "-noentry",
      "-nodefaultlib",
      "-lldignoreenv",
      "-opt:ref,noicf",
      "-timestamp:0",
      "-alternatename:_fltused=onnxc_program",
      formatv("-filealign:{0}", coffPageBytes),
      "-export:" + job.entry,
      formatv("-export:{0}={1},PRIVATE", ONNXC_ENTRY_SYMBOL, job.entry),
      "-out:" + job.output,
      "-implib:" + withExtension(job.output, ".lib"),
      kernel32};
  if (triple.isOSCygMing())
    arguments.emplace_back("-lldmingw");
  llvm::append_range(arguments, job.inputs);
  runLinker(arguments);
}

/// Gives the section of the weights so many bytes of the file, and returns
/// where they must be inserted. An image has its sections in order.
static size_t openCoffWeights(std::string &file, uint32_t bytes) {
  file.resize(llvm::alignTo(file.size(), coffPageBytes));
  auto reader =
      llvm::cantFail(llvm::object::COFFObjectFile::create({file, "linked"}));
  const auto *image = reader->getPE32PlusHeader();
  llvm::object::coff_section *weights = nullptr;
  size_t place = file.size();
  for (llvm::object::SectionRef section : reader->sections()) {
    auto &header = editable(*reader->getCOFFSection(section));
    if (llvm::cantFail(section.getName()) == coffWeightsSection) {
      weights = &header;
    } else if (image && weights && header.PointerToRawData != 0) {
      place = std::min<size_t>(place, header.PointerToRawData);
      header.PointerToRawData += bytes;
    }
  }
  if (!weights)
    return place;
  weights->PointerToRawData = place;
  weights->Characteristics =
      (weights->Characteristics & coff::IMAGE_SCN_ALIGN_MASK) |
      coff::IMAGE_SCN_CNT_INITIALIZED_DATA | coff::IMAGE_SCN_MEM_READ;
  if (image) {
    weights->SizeOfRawData = bytes;
    editable(*image).SizeOfInitializedData += bytes;
  }
  return place;
}

void Windows::write(const LinkJob &job, std::string linked,
                    const PackedWeights *weights, Jobs jobs,
                    raw_ostream &os) const {
  uint64_t bytes = weights ? weights->size() : 0,
           padded = llvm::alignTo(bytes, coffPageBytes);
  size_t place = openCoffWeights(linked, padded);
  if (job.kind == OutputKind::Archive)
    writeArchiveHeader(job.entry, linked.size() + padded, os);
  os << StringRef(linked).take_front(place);
  if (weights)
    weights->writeTo(os, jobs);
  os.write_zeros(padded - bytes) << StringRef(linked).drop_front(place);
}

std::unique_ptr<Platform> createWindows(const llvm::Triple &triple, StringRef) {
  using llvm::Triple;
  bool isX86 = triple.getArch() == Triple::x86_64,
       isArm =
           triple.getArch() == Triple::aarch64 && !triple.isWindowsArm64EC(),
       isMinGW = triple.isWindowsGNUEnvironment();
  if (!(isMinGW ? isX86
                : triple.isWindowsMSVCEnvironment() && (isX86 || isArm)))
    return nullptr;
  StringRef architecture = Triple::getArchTypeName(triple.getArch()),
            environment = isMinGW ? "gnu" : "msvc";
  PlatformTraits traits{
      .triple = Triple(architecture + "-pc-windows-" + environment),
      .runtimeName = formatv("{0}-windows-{1}", architecture, environment),
      .endings = {{".dll", OutputKind::SharedLibrary},
                  {".lib", OutputKind::Archive},
                  {".obj", OutputKind::Object}},
      .companions = {{".lib", "the import library", "^!<arch>.*_model"}},
      .hasGpuDriver = isX86};
  if (isMinGW)
    traits.endings.append(
        {{".a", OutputKind::Archive}, {".o", OutputKind::Object}});
  return std::make_unique<Windows>(std::move(traits));
}

} // namespace onnxc
