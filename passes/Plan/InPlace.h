// When a kernel may write its result over one of its operands.

#pragma once

#include "dialects/Plan/Ops.h"

namespace onnxc {

/// Whether each element of a kernel's argument matters only to the result's
/// element at the same position, which the kernel stores after it has read
/// that.
bool isUsedInPlace(Value argument);

/// Whether the kernel that computes the next value of what a loop carries can
/// write it over the old one.
bool canCarryInPlace(graph::LoopOp loop, unsigned position);

} // namespace onnxc
