#include "lib/Artifact/Elf.h"

#include "lib/Artifact/Packing.h"
#include "lib/Support/Error.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/EndianStream.h"

namespace onnxc {

/// An object of 32 bits is for firmware, and has its weights already.
static bool isWhole(StringRef elf) {
  return elf[llvm::ELF::EI_CLASS] == llvm::ELF::ELFCLASS32;
}

static uint64_t paddedSize(StringRef elf) {
  auto file = llvm::cantFail(llvm::object::ELF64LEFile::create(elf));
  return llvm::alignTo(elf.size(), pageSize(file.getHeader().e_machine ==
                                            llvm::ELF::EM_AARCH64));
}

void writeWithWeights(std::string elf, const Summary &summary, raw_ostream &os,
                      Jobs jobs) {
  if (isWhole(elf)) {
    os << elf;
    return;
  }
  elf.resize(paddedSize(elf));
  auto file = llvm::cantFail(llvm::object::ELF64LEFile::create(elf));
  // The reader's views are of `elf`, which is ours to change.
  auto editable = []<typename T>(const T &header) -> T & {
    return const_cast<T &>(header);
  };

  for (const auto &section : llvm::cantFail(file.sections())) {
    if (llvm::cantFail(file.getSectionName(section)) != weightsSection)
      continue;
    editable(section).sh_type = llvm::ELF::SHT_PROGBITS;
    editable(section).sh_offset = elf.size();
    auto segments = llvm::cantFail(file.program_headers());
    const auto *segment = llvm::find_if(segments, [&](const auto &candidate) {
      return candidate.p_type == llvm::ELF::PT_LOAD &&
             candidate.p_vaddr == section.sh_addr &&
             candidate.p_memsz == summary.weightBytes;
    });
    if (segment != segments.end()) {
      editable(*segment).p_offset = elf.size();
      editable(*segment).p_filesz = summary.weightBytes;
    } else if (!segments.empty()) {
      invalid("internal error: the weights have no segment of their own");
    }
  }
  os << elf;
  if (summary.embeddedBytes() > 0)
    PackedWeights(summary).writeTo(os, jobs);
}

/// LLVM's archive writer would want the whole member in memory.
void writeArchive(std::string object, StringRef symbol, const Summary &summary,
                  raw_ostream &os, Jobs jobs) {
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

  header("model.o/", isWhole(object)
                         ? object.size()
                         : paddedSize(object) + summary.embeddedBytes());
  writeWithWeights(std::move(object), summary, os, jobs);
}

} // namespace onnxc
