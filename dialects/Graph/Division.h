// Integer division by a divisor that comes from data.

#pragma once

#include "lib/Support/LLVM.h"

namespace onnxc::graph {

/// On a `graph.div` or a `graph.rem` of integers: a divisor of zero fails the
/// run, in the name of this node. Such an op must not be computed for elements
/// that its tensor does not have.
constexpr StringLiteral checkedDivisorAttr = "graph.checked_divisor";

} // namespace onnxc::graph
