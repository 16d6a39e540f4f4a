// Puts the weights into a finished ELF file.
//
// The assembler and the linker would each hold two copies of them. So both see
// only an empty section of the right size, and the bytes are appended
// afterwards.

#pragma once

#include "lib/Report/Summary.h"
#include "lib/Support/Parallel.h"

namespace onnxc {

/// Linkers keep `.lrodata` out of the 2 GiB that code must be able to reach.
constexpr StringLiteral weightsSection = ".lrodata.onnxc";
/// The largest that Linux may have on a processor.
constexpr uint64_t pageSize(bool isArm) { return isArm ? 64 << 10 : 4 << 10; }

/// Writes an object or a shared library with its weights.
void writeWithWeights(std::string elf, const Summary &summary, raw_ostream &os,
                      Jobs jobs);

/// Writes an archive of one such object, which defines `symbol`.
void writeArchive(std::string object, StringRef symbol, const Summary &summary,
                  raw_ostream &os, Jobs jobs);

} // namespace onnxc
