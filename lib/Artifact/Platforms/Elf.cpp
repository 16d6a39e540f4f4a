#include "lib/Artifact/Platforms/Elf.h"

#include "lib/Artifact/Output.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "lld/Common/Driver.h"
#include "llvm/IR/Module.h"
#include "llvm/ObjCopy/CommonConfig.h"
#include "llvm/ObjCopy/ELF/ELFConfig.h"
#include "llvm/ObjCopy/ELF/ELFObjcopy.h"
#include "llvm/Object/ELFObjectFile.h"
#include "llvm/Support/EndianStream.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace onnxc::elf {

void runLinker(ArrayRef<std::string> arguments) {
  SmallVector<const char *> argv{"ld.lld", "--threads=1"};
  for (const std::string &argument : arguments)
    argv.push_back(argument.c_str());
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lldHasGlobals;
  std::scoped_lock lock(lldHasGlobals);
  if (lld::lldMain(argv, stream, stream, {{lld::Gnu, &lld::elf::link}})
          .retCode != 0)
    invalid("cannot link: {0}", StringRef(messages).trim());
}

void linkObject(const LinkJob &job) {
  TemporaryFolder folder;
  std::string merged = folder.path("merged.o");
  // Nothing refers to the kernels' unwind tables, and they must stay.
  std::vector<std::string> arguments{
      "--relocatable", "--gc-sections", "--undefined=" + job.entry,
      "--script=" + folder.write("object.ld",
                                 "SECTIONS { .text : { *(.text .text.*) } "
                                 ".eh_frame : { KEEP(*(.eh_frame)) } }"),
      "--output=" + merged};
  llvm::append_range(arguments, job.inputs);
  runLinker(arguments);

  OwnedBytes bytes = readFile(merged);
  auto object = llvm::cantFail(
      llvm::object::ObjectFile::createELFObjectFile({asText(bytes), merged}));
  llvm::objcopy::ELFConfig config;
  config.LocalizeHidden = true;
  std::string localized;
  llvm::raw_string_ostream os(localized);
  llvm::cantFail(llvm::objcopy::elf::executeObjcopyOnBinary(
      {}, config, cast<llvm::object::ELFObjectFileBase>(*object), os));
  writeFile(job.output, localized);
}

/// The largest that Linux may have on a processor.
static uint64_t pageBytes(const llvm::Triple &triple) {
  return triple.isAArch64() ? 64 << 10 : 4 << 10;
}

llvm::Constant *addWeightsSection(llvm::Module &module,
                                  const llvm::Triple &triple, uint64_t bytes) {
  // Only x86-64 has a flag for large sections.
  module.appendModuleInlineAsm(formatv(".pushsection {0},\"{1}\",@nobits\n"
                                       ".balign {2}\n"
                                       "onnxc.weights: .zero {3}\n"
                                       ".popsection",
                                       weightsSection,
                                       triple.isX86() ? "al" : "a",
                                       pageBytes(triple), bytes)
                                   .str());
  return module.getOrInsertGlobal("onnxc.weights",
                                  llvm::Type::getInt8Ty(module.getContext()));
}

void openWeightsSection(std::string &file, const llvm::Triple &triple) {
  file.resize(llvm::alignTo(file.size(), pageBytes(triple)));
  auto reader = llvm::cantFail(llvm::object::ELF64LEFile::create(file));
  // The reader's views are of `file`, which is ours to change.
  auto editable = []<typename T>(const T &header) -> T & {
    return const_cast<T &>(header);
  };

  for (const auto &section : llvm::cantFail(reader.sections())) {
    if (llvm::cantFail(reader.getSectionName(section)) != weightsSection)
      continue;
    editable(section).sh_type = llvm::ELF::SHT_PROGBITS;
    editable(section).sh_offset = file.size();
    auto segments = llvm::cantFail(reader.program_headers());
    const auto *segment = llvm::find_if(segments, [&](const auto &candidate) {
      return candidate.p_type == llvm::ELF::PT_LOAD &&
             candidate.p_vaddr == section.sh_addr &&
             candidate.p_memsz == section.sh_size;
    });
    if (segment != segments.end()) {
      editable(*segment).p_offset = file.size();
      editable(*segment).p_filesz = section.sh_size;
    } else if (!segments.empty()) {
      invalid("internal error: the weights have no segment of their own");
    }
  }
}

void writeArchiveHeader(StringRef symbol, uint64_t memberBytes,
                        raw_ostream &os) {
  constexpr StringLiteral magic = "!<arch>\n";
  constexpr uint64_t headerBytes = 60;
  auto header = [&](StringRef name, uint64_t bytes) {
    os << formatv("{0,-16}{1,-12}{1,-6}{1,-6}{2,-8}{3,-10}`\n", name, 0, 644,
                  bytes);
  };

  // The index: one symbol, the offset of its member, and its name.
  uint64_t indexBytes = llvm::alignTo(8 + symbol.size() + 1, 8);
  os << magic;
  header("/", indexBytes);
  llvm::support::endian::Writer bigEndian(os, llvm::endianness::big);
  bigEndian.write<uint32_t>(1);
  bigEndian.write<uint32_t>(magic.size() + headerBytes + indexBytes);
  (os << symbol).write_zeros(indexBytes - 8 - symbol.size());
  header("model.o/", memberBytes);
}

} // namespace onnxc::elf
