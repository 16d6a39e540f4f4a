// The file of `--weights external`; lib/Runtime/Weights.h is its other half.

#pragma once

#include "lib/Support/LLVM.h"
#include "lib/Support/WeightBlocks.h"

#include <vector>

namespace onnxc {

struct Summary;

constexpr StringLiteral weightsMagic = "onnxcwts";

/// Writes a header and the weights. Returns the hash of each block.
std::vector<uint64_t> writeWeightsFile(const Summary &summary, raw_ostream &os);

} // namespace onnxc
