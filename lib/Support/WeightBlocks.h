// The blocks in which the runtime checks a file of external weights.

#pragma once

#include "llvm/Support/MathExtras.h"

namespace onnxc {

/// A block's hash combines those of its pages, which have this size.
constexpr uint64_t hashedPageBytes = 4096;

/// Blocks grow with the weights, so that the hashes in the artifact take at
/// most 128 KiB.
inline uint64_t weightsBlockBytes(uint64_t weightBytes) {
  constexpr uint64_t mostBlocks = 16384;
  return std::max(hashedPageBytes, llvm::PowerOf2Ceil(llvm::divideCeil(
                                       weightBytes, mostBlocks)));
}

/// At least what a context takes to note which blocks it has checked.
inline int64_t weightsChecksBytes(uint64_t weightBytes) {
  constexpr uint64_t fixedPart = 192, cacheLine = 64;
  return static_cast<int64_t>(llvm::alignTo(
      fixedPart + weightBytes / weightsBlockBytes(weightBytes) / 8, cacheLine));
}

} // namespace onnxc
