// Folds a concatenation of weights by copying, which needs no compiled code.

#pragma once

#include "dialects/Graph/Ops.h"

namespace onnxc::optimize {

/// Whether each input is a view of a stored constant, in that constant's type.
bool joinsConstants(graph::ConcatOp concat);

/// The result of such an op. Throws if there is no memory for it.
ElementsAttr joinConstants(graph::ConcatOp concat);

} // namespace onnxc::optimize
