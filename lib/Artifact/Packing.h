// Writes the weights in the layouts that the kernels read.

#pragma once

#include "lib/Report/Summary.h"

namespace onnxc {

/// Writes `summary.weightBytes` bytes, holding one panel in memory at a time.
void writeWeights(const Summary &summary, raw_ostream &os);

/// Tells these weights from those of any other model, or packed otherwise.
uint64_t identifyWeights(const Summary &summary);

} // namespace onnxc
