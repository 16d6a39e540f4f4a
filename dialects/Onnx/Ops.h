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

/// The symbol of a function of the model.
std::string functionName(StringRef domain, StringRef name, StringRef overload);
/// On such a function: the defaults of its attributes.
constexpr StringLiteral defaultsAttr = "onnx.defaults";

/// On the module: the opset of the default domain that the model imports.
constexpr StringLiteral opsetAttr = "onnx.opset";

/// On a result of the model: the element type that the file declares for it.
constexpr StringLiteral declaredTypeAttr = "onnx.declared";

} // namespace onnxc::onnx
