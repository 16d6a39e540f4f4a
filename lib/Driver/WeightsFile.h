// The file of `--weights external`; lib/Runtime/Weights.h is its other half.

#pragma once

#include "lib/Support/LLVM.h"

#include <vector>

namespace onnxc {

struct Summary;

constexpr StringLiteral weightsMagic = "onnxcwts";

/// The weights are checked in blocks of this size, which grows with them so
/// that the hashes in the artifact take at most 128 KiB.
uint64_t weightsBlockBytes(uint64_t weightBytes);

/// At least what a context takes to note which blocks it has checked.
int64_t weightsChecksBytes(uint64_t weightBytes);

/// Writes a header and the weights. Returns the hash of each block.
std::vector<uint64_t> writeWeightsFile(const Summary &summary, raw_ostream &os);

} // namespace onnxc
