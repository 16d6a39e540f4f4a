// The plain form of each heavy op.

#pragma once

#include "dialects/Graph/Ops.h"

namespace onnxc {

/// Replaces a heavy op by general primitives. This is the op's definition: the
/// strategy of last resort, what -O0 uses, and what tuned kernels must match.
void decompose(Operation *op);

} // namespace onnxc
