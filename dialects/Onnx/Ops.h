// The onnx dialect. Onnx.td documents its ops.

#pragma once

#include "dialects/Graph/Ops.h"

#include "dialects/Onnx/Dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Onnx/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Onnx/Attrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Onnx/Ops.h.inc"

namespace onnxc::onnx {

/// The value of an attribute whose subgraph is a region of the node.
constexpr StringLiteral subgraphKind = "a subgraph";

/// On a result of the model: the element type that the file declares for it.
constexpr StringLiteral declaredTypeAttr = "onnx.declared";

} // namespace onnxc::onnx
