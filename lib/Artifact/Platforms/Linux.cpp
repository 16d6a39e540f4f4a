// Linux with glibc, musl or Android's bionic. A shared library is linked
// against generated stubs of the system's, so compiling needs no sysroot.

#include "lib/Artifact/Output.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/Platforms/Elf.h"
#include "lib/Artifact/Platforms/Linking.h"
#include "onnxc/runtime.h"
#include "targets/CPU/Codegen.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/VersionTuple.h"

#include <map>

namespace onnxc {

using llvm::Triple;

/// What lib/Runtime/Systems/Linux*.c declare and what LLVM may call, each with
/// the oldest version of glibc for x86-64 that has it as we use it. Without a
/// version the loader binds a function's first form, and some of those take
/// other arguments.
static constexpr std::pair<StringLiteral, llvm::VersionTuple> libcFunctions[]{
    {"clock_getres", llvm::VersionTuple(2, 17)},
    {"clock_gettime", llvm::VersionTuple(2, 17)},
    {"dladdr", {}},
    {"dlopen", {}},
    {"dlsym", {}},
    {"free", {}},
    {"getauxval", llvm::VersionTuple(2, 16)},
    {"madvise", {}},
    {"memcpy", llvm::VersionTuple(2, 14)},
    {"memset", {}},
    {"mmap", {}},
    {"munmap", {}},
    {"posix_memalign", {}},
    {"pthread_create", {}},
    {"pthread_getcpuclockid", {}},
    {"pthread_join", {}},
    {"pthread_self", {}},
    {"pthread_sigmask", {}},
    {"sched_getaffinity", llvm::VersionTuple(2, 3, 4)},
    {"sched_yield", {}},
    {"syscall", {}},
};

/// The arithmetic that 32-bit Arm has no instructions for.
static constexpr StringLiteral armFunctions[] = {
    "__aeabi_d2lz",     "__aeabi_d2ulz",   "__aeabi_f2lz", "__aeabi_f2ulz",
    "__aeabi_idiv",     "__aeabi_idivmod", "__aeabi_l2d",  "__aeabi_l2f",
    "__aeabi_ldivmod",  "__aeabi_uidiv",   "__aeabi_ul2d", "__aeabi_ul2f",
    "__aeabi_uidivmod", "__aeabi_uldivmod"};

namespace {

/// A function of a system's library. The version may be empty.
struct Import {
  StringRef name, library;
  std::string version;
};

class Linux : public Platform {
public:
  explicit Linux(PlatformTraits traits);

  bool provides(StringRef symbol) const override {
    return llvm::is_contained(
        llvm::map_range(imports, std::mem_fn(&Import::name)), symbol);
  }

  llvm::Constant *placeWeights(llvm::Module &module,
                               const PackedWeights &weights) const override {
    return elf::addWeightsSection(module, triple, weights.size());
  }

  void link(const LinkJob &job) const override {
    job.kind == OutputKind::SharedLibrary ? linkShared(job)
                                          : elf::linkObject(job);
  }

  void write(const LinkJob &job, std::string linked,
             const PackedWeights *weights, Jobs jobs,
             raw_ostream &os) const override {
    elf::openWeightsSection(linked, triple);
    if (job.kind == OutputKind::Archive)
      writeArchiveHeader(job.entry,
                         linked.size() + (weights ? weights->size() : 0), os);
    os << linked;
    if (weights)
      weights->writeTo(os, jobs);
  }

private:
  std::string makeStub(StringRef library, const TemporaryFolder &folder) const;
  void linkShared(const LinkJob &job) const;

  std::vector<Import> imports;
};

} // namespace

/// A port of glibc has no version older than the one that it began with.
static std::string glibcVersion(const Triple &triple, StringRef function,
                                llvm::VersionTuple since) {
  llvm::VersionTuple first = triple.isX86()       ? llvm::VersionTuple(2, 2, 5)
                             : triple.isARM()     ? llvm::VersionTuple(2, 4)
                             : triple.isAArch64() ? llvm::VersionTuple(2, 17)
                                                  : llvm::VersionTuple(2, 27);
  // Only x86-64 has a second form of this one.
  bool hasOneForm = function == "memcpy" && !triple.isX86();
  return "GLIBC_" + (hasOneForm ? first : std::max(first, since)).getAsString();
}

Linux::Linux(PlatformTraits traits) : Platform(std::move(traits)) {
  for (auto [name, since] : libcFunctions)
    if (triple.isGNUEnvironment())
      imports.push_back({name, "libc.so.6", glibcVersion(triple, name, since)});
    else if (triple.isAndroid() && name.starts_with("dl"))
      imports.push_back({name, "libdl.so", ""});
    else
      imports.push_back({name, "libc.so", ""});
  if (triple.isARM())
    for (StringRef name : armFunctions)
      imports.push_back({name, "libgcc_s.so.1", "GCC_3.5"});
}

/// A library that has the names and versions of the system's, and no code.
std::string Linux::makeStub(StringRef library,
                            const TemporaryFolder &folder) const {
  llvm::LLVMContext context;
  llvm::Module module(library, context);
  module.setTargetTriple(triple);
  std::map<StringRef, std::string> byVersion;
  for (const Import &import : imports)
    if (import.library == library) {
      module.appendModuleInlineAsm(
          formatv(".globl {0}; .type {0},%function; {0}:", import.name).str());
      byVersion[import.version] += (import.name + ";").str();
    }
  std::string script;
  for (const auto &[version, names] : byVersion)
    script += formatv("{0} {{ {1} };\n", version, names);

  std::string object = cpu::generateCode(
      module, cpu::Machine::oldest(triple.str()), cpu::CodeForm::Object);
  std::string stub = folder.path(library);
  runLinker({"ld.lld", "-shared", folder.write("stub.o", object),
             "--version-script", folder.write("stub.map", script), "-soname",
             library.str(), "-o", stub});
  return stub;
}

void Linux::linkShared(const LinkJob &job) const {
  TemporaryFolder folder;
  // Read-only after all that is writable, the weights get a segment to
  // themselves.
  std::string script =
      formatv("SECTIONS {{ {0} : {{ *({0}) } } INSERT AFTER .bss;\n"
              "{1} = {2};",
              elf::weightsSection, ONNXC_ENTRY_SYMBOL, job.entry);
  std::vector<std::string> arguments{"ld.lld", "-shared",
                                     "--undefined=" + job.entry};
  llvm::append_range(arguments, job.inputs);
  llvm::SmallSetVector<StringRef, 2> libraries(
      llvm::from_range,
      llvm::map_range(imports, std::mem_fn(&Import::library)));
  for (StringRef library : libraries)
    arguments.push_back(makeStub(library, folder));
  arguments.insert(arguments.end(),
                   {"-T", folder.write("model.ld", script), "-z",
                    job.allowsUndefined ? "undefs" : "defs", "-z", "now", "-z",
                    formatv("max-page-size={0}", elf::pageBytes(triple)),
                    "-Bsymbolic", "--gc-sections", "--eh-frame-hdr", "-soname",
                    llvm::sys::path::filename(job.output).str(), "-o",
                    job.output});
  if (triple.isAndroid()) // What becomes read-only must end on a page too.
    arguments.emplace_back("-zcommon-page-size=16384");
  runLinker(arguments);
}

/// The last part of LLVM's name for the system. Empty if it is not supported.
static StringRef environmentOf(const Triple &triple) {
  Triple::EnvironmentType given = triple.getEnvironment();
  if (triple.isARM())
    return triple.isLittleEndian() && given == Triple::GNUEABIHF &&
                   llvm::is_contained(
                       {Triple::NoSubArch, Triple::ARMSubArch_v7},
                       triple.getSubArch())
               ? "gnueabihf"
               : "";
  bool isUsual =
      llvm::is_contained({Triple::x86_64, Triple::aarch64}, triple.getArch());
  if (llvm::is_contained({Triple::GNU, Triple::UnknownEnvironment}, given))
    return isUsual || triple.isRISCV64() ? "gnu" : "";
  return isUsual && llvm::is_contained({Triple::Musl, Triple::Android}, given)
             ? Triple::getEnvironmentTypeName(given)
             : "";
}

std::unique_ptr<Platform> createLinux(const Triple &triple, StringRef) {
  StringRef environment = environmentOf(triple);
  if (!triple.isOSLinux() || environment.empty())
    return nullptr;
  StringRef architecture =
      triple.isARM() ? "armv7" : Triple::getArchTypeName(triple.getArch());
  return std::make_unique<Linux>(PlatformTraits{
      .triple = Triple(architecture + "-unknown-linux-" + environment),
      .runtimeName = formatv("{0}-linux-{1}", architecture,
                             triple.isARM() ? environment : "gnu"),
      .endings = {{".so", OutputKind::SharedLibrary},
                  {".a", OutputKind::Archive},
                  {".o", OutputKind::Object}},
      .defaultCpu = environment == "gnu" ? "" : "portable",
      .hasGpuDriver = environment == "gnu",
      .mergesObjects = true});
}

} // namespace onnxc
