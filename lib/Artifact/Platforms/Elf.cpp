#include "lib/Artifact/Platforms/Elf.h"

#include "lib/Artifact/Output.h"
#include "lib/Artifact/Platforms/Linking.h"
#include "lib/Import/File.h"
#include "lib/Support/Error.h"
#include "llvm/IR/Module.h"
#include "llvm/ObjCopy/CommonConfig.h"
#include "llvm/ObjCopy/ELF/ELFConfig.h"
#include "llvm/ObjCopy/ELF/ELFObjcopy.h"
#include "llvm/Object/ELFObjectFile.h"

namespace onnxc::elf {

void linkObject(const LinkJob &job) {
  TemporaryFolder folder;
  std::string merged = folder.path("merged.o");
  // Nothing refers to the kernels' unwind tables, and they must stay.
  std::vector<std::string> arguments{
      "ld.lld",
      "--relocatable",
      "--gc-sections",
      "--undefined=" + job.entry,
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

uint64_t pageBytes(const llvm::Triple &triple) {
  return triple.isAArch64()   ? 64 << 10
         : triple.isAndroid() ? 16 << 10
                              : 4 << 10;
}

llvm::Constant *addWeightsSection(llvm::Module &module,
                                  const llvm::Triple &triple, uint64_t bytes) {
  // Only x86-64 has a flag for large sections.
  module.appendModuleInlineAsm(formatv(".pushsection {0},\"{1}\",%nobits\n"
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

template <typename Format>
static void pointWeightsAtEnd(std::string &file) {
  auto reader = llvm::cantFail(llvm::object::ELFFile<Format>::create(file));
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

void openWeightsSection(std::string &file, const llvm::Triple &triple) {
  file.resize(llvm::alignTo(file.size(), pageBytes(triple)));
  triple.isArch64Bit() ? pointWeightsAtEnd<llvm::object::ELF64LE>(file)
                       : pointWeightsAtEnd<llvm::object::ELF32LE>(file);
}

} // namespace onnxc::elf
