// Asks for memory before a kernel needs it.

#pragma once

#include "targets/CPU/Kernel.h"

namespace onnxc::cpu {

constexpr int64_t cacheLine = 64;

/// Asks for the line at this address, in the largest cache that a core has to
/// itself or, if urgent, in the L1 cache. Any address will do.
void prefetchLine(Kernel &k, Ptr address, bool isUrgent = false);

/// Whether a tensor is too large to have stayed in a core's own cache.
bool isCold(const Kernel &k, const Memory &tensor);
/// The result and the operands of the epilogue that lie like it, if they are
/// cold.
SmallVector<const Memory *> coldEpilogueTensors(Kernel &k, Operation *anchor);

} // namespace onnxc::cpu
