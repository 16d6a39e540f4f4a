// The graph dialect. Graph.td documents its ops.

#pragma once

#include "lib/Support/Size.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace onnxc::graph {

/// The sizes in a type or an attribute. Sizes have destructors, so these cannot
/// be an ArrayRef into the context's arena as MLIR's own lists are.
struct StoredShape : Shape {
  StoredShape(const std::convertible_to<ArrayRef<onnxc::Size>> auto &sizes)
      : Shape(ArrayRef<onnxc::Size>(sizes)) {}
};

inline llvm::hash_code hash_value(const StoredShape &shape) {
  return llvm::hash_combine_range(shape);
}

} // namespace onnxc::graph

#include "dialects/Graph/Dialect.h.inc"
#include "dialects/Graph/Enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Graph/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Graph/Attrs.h.inc"

namespace onnxc::graph {

// The families of ops, which Base.td describes.
template <typename Op>
struct View : OpTrait::TraitBase<Op, View> {};
template <typename Op>
struct Pointwise : OpTrait::TraitBase<Op, Pointwise> {};
template <typename Op>
struct Heavy : OpTrait::TraitBase<Op, Heavy> {};

template <typename Op>
struct Serial : OpTrait::TraitBase<Op, Serial> {};

/// These take a tensor or a scalar type.
Type elementTypeOf(Type type);
Type withElementType(Type type, Type elementType);
Type boolLike(Type type);

// The attributes that the dialect declares beside those of its ops.

/// On an argument or a result of a model's function: its name.
constexpr StringLiteral nameAttr = GraphDialect::NameAttrHelper::getNameStr();
/// Beside it, if that is not a tensor: its ContainerType.
constexpr StringLiteral containerAttr =
    GraphDialect::ContainerAttrHelper::getNameStr();
/// On an argument that the context keeps between runs: the position of the
/// result that is its next value. That result has the attribute too.
constexpr StringLiteral stateAttr = GraphDialect::StateAttrHelper::getNameStr();
/// On another argument of such a model: the name of its InputRole.
constexpr StringLiteral roleAttr = GraphDialect::RoleAttrHelper::getNameStr();
/// On the function: the text of each string whose number it has as a constant.
constexpr StringLiteral stringsAttr =
    GraphDialect::StringsAttrHelper::getNameStr();
/// On the function and its kernels: the type to which products may round their
/// f32 factors.
constexpr StringLiteral precisionAttr =
    GraphDialect::PrecisionAttrHelper::getNameStr();
/// On a product of f32, from `lower-onnx` until `choose-precision`: the model's
/// node has this type, f16 or bf16.
constexpr StringLiteral nodeTypeAttr =
    GraphDialect::NodeTypeAttrHelper::getNameStr();
/// On a cast that rounds a node's result, which the model did not write as one.
constexpr StringLiteral implicitAttr =
    GraphDialect::ImplicitAttrHelper::getNameStr();
/// On a `graph.div` or a `graph.rem` of integers: a divisor of zero fails the
/// run, in the name of this node. Such an op must not be computed for elements
/// that its tensor does not have.
constexpr StringLiteral checkedDivisorAttr =
    GraphDialect::CheckedDivisorAttrHelper::getNameStr();
/// On a `graph.read` from a table of positions, with two numbers: the position
/// lies no further than the second from the last index divided by the first.
constexpr StringLiteral nearAttr = GraphDialect::NearAttrHelper::getNameStr();
/// On an op that was past a limit of `fold-constants`, so that a later round
/// leaves it too.
constexpr StringLiteral unfoldedAttr =
    GraphDialect::UnfoldedAttrHelper::getNameStr();

/// Whether an attribute is the type f16 or bf16.
bool isHalfTypeAttr(Attribute value);

} // namespace onnxc::graph

#include "dialects/Graph/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "dialects/Graph/Ops.h.inc"

namespace onnxc {

using graph::TensorType;

inline TensorType typeOf(Value tensor) {
  return cast<TensorType>(tensor.getType());
}
inline ArrayRef<Size> shapeOf(Value tensor) {
  return typeOf(tensor).getShape();
}

/// The ops of a model in order, a branching op or a loop before those inside
/// it. The scalar ops in the bodies of maps are not among them.
SmallVector<Operation *> tensorOpsIn(Operation *model);

/// Whether the body of a map has a loop.
bool loopsInside(graph::MapOp map);

/// `float[batch, 3]`, or as ONNX writes a container: `seq(float[?, 3])`.
std::string describeType(Type type);
/// The element type of a tensor, or of the innermost items of a container.
Type innermostElement(Type type);

/// Whether `op` is not null, and is of a family such as graph::View.
template <template <typename> class Family>
bool belongsTo(Operation *op) {
  return op && op->hasTrait<Family>();
}

inline bool isHalf(Type element) { return element.isF16() || element.isBF16(); }

/// Whether an operand is one that a product multiplies.
bool isFactor(OpOperand &use);
/// Whether `op` is one matrix product or convolution, and so not attention.
/// False for null, as is the next.
bool isSingleProduct(Operation *op);
/// Whether `op` is a product whose factors are all plain tensors.
bool isUnquantizedProduct(Operation *op);
/// Whether an op is a product of ui8 by i8.
bool multipliesBytes(Operation *op);

/// What a tensor is a view of, or else itself.
inline Value rootOf(Value tensor) {
  while (belongsTo<graph::View>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// The position of the result that takes an argument's place in the next run.
/// None unless `value` is such an argument of a model.
std::optional<int64_t> nextValueOf(Value value);

/// That of `op`, or else of the model which it lies in; null for plain f32.
Type precisionOf(Operation *op);

} // namespace onnxc
