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

/// In a schema's body, a node of this domain runs a subgraph of the call: that
/// of the attribute which has the name of its op.
constexpr StringLiteral subgraphDomain = "onnxc.subgraph";

constexpr StringLiteral mlDomain = "ai.onnx.ml",
                        microsoftDomain = "com.microsoft";

/// The symbol of a function of the model.
std::string functionName(StringRef domain, StringRef name, StringRef overload);
/// On such a function: the defaults of its attributes.
constexpr StringLiteral defaultsAttr =
    OnnxDialect::DefaultsAttrHelper::getNameStr();

/// On the module: the opset of the default domain that the model imports.
constexpr StringLiteral opsetAttr = OnnxDialect::OpsetAttrHelper::getNameStr();
/// On the module: its file means what the standard's text says; see Producer.h.
constexpr StringLiteral followsTextAttr =
    OnnxDialect::FollowsTextAttrHelper::getNameStr();

/// On a node of a custom op: the C function that it is bound to.
constexpr StringLiteral customFunctionAttr =
    OnnxDialect::FunctionAttrHelper::getNameStr();
/// On a result of the model: the element type that the file declares for it. On
/// a node of a custom op: for each output its tensor type, its element type or
/// `none`, as far as the file declares it. On a search: the same for each input
/// of its decoder.
constexpr StringLiteral declaredTypeAttr =
    OnnxDialect::DeclaredAttrHelper::getNameStr();

} // namespace onnxc::onnx
