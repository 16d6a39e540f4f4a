// Writes the weights in the layouts that the kernels read.

#pragma once

#include "lib/Driver/Summary.h"

namespace onnxc {

/// Writes `summary.weightBytes` bytes, holding one panel in memory at a time.
void writeWeights(const Summary &summary, raw_ostream &os);

} // namespace onnxc
