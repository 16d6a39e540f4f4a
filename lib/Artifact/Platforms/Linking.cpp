#include "lib/Artifact/Platforms/Linking.h"

#include "lib/Support/Error.h"
#include "lld/Common/Driver.h"
#include "llvm/Support/EndianStream.h"

#include <mutex>

LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(macho)
LLD_HAS_DRIVER(wasm)

namespace onnxc {

void runLinker(ArrayRef<std::string> arguments) {
  auto argv = llvm::map_to_vector(arguments, std::mem_fn(&std::string::c_str));
  argv.push_back(arguments.front() == "lld-link" ? "-threads:1"
                                                 : "--threads=1");
  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lldHasGlobals;
  std::scoped_lock lock(lldHasGlobals);
  if (lld::lldMain(argv, stream, stream,
                   {{lld::Gnu, &lld::elf::link},
                    {lld::WinLink, &lld::coff::link},
                    {lld::Darwin, &lld::macho::link},
                    {lld::Wasm, &lld::wasm::link}})
          .retCode != 0)
    invalid("cannot link: {0}", StringRef(messages).trim());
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

} // namespace onnxc
