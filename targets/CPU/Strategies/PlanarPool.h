// Pooling with the lanes along the last axis, for an input whose channels are
// separate planes.

#pragma once

#include "targets/CPU/Kernel.h"

namespace onnxc::cpu {

/// Whether a window, which must be static, is narrow enough.
bool fitsPlanarPool(graph::PoolOp op);
Work emitPlanarPool(Kernel &k, graph::PoolOp op);

} // namespace onnxc::cpu
