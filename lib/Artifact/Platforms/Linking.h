// What the platforms share to link and to write their files.

#pragma once

#include "lib/Support/LLVM.h"

namespace onnxc {

/// Runs lld in this process, as the program that the first argument names:
/// `ld.lld`, `lld-link`, `ld64.lld` or `wasm-ld`. Throws if it fails.
void runLinker(ArrayRef<std::string> arguments);

/// Writes the start of an archive with one member, which defines `symbol`.
/// LLVM's archive writer would want the whole member in memory.
void writeArchiveHeader(StringRef symbol, uint64_t memberBytes,
                        raw_ostream &os);

/// LLVM's readers give views of a file's headers, as constants. A platform that
/// owns the file may change them.
template <typename Header>
Header &editable(const Header &header) {
  return const_cast<Header &>(header);
}

} // namespace onnxc
