// The file of `--weights external`. lib/Runtime/WeightsFile.c reads it.

#pragma once

#include "lib/Support/LLVM.h"
#include "lib/Support/Parallel.h"
#include "lib/Support/WeightBlocks.h"

#include <vector>

namespace onnxc {

class PackedWeights;

constexpr StringLiteral weightsMagic = "onnxcwts";

/// Writes a header and the weights. Returns the hash of each block.
std::vector<uint64_t> writeWeightsFile(const PackedWeights &weights,
                                       uint64_t identity, raw_ostream &os,
                                       Jobs jobs);

} // namespace onnxc
