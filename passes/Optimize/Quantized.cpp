#include "passes/Optimize/Quantized.h"

#include "dialects/Plan/Layout.h"

namespace onnxc::optimize {

/// The narrow integers that `tensor` is a cast of, or null.
static Value narrowBehind(Value tensor) {
  auto widening = tensor.getDefiningOp<CastOp>();
  if (!widening || !typeOf(tensor).getElementType().isSignlessInteger(32))
    return {};
  auto type =
      dyn_cast<IntegerType>(elementTypeOf(widening.getInput().getType()));
  return type && type.getWidth() > 1 && type.getWidth() <= 8
             ? widening.getInput()
             : Value();
}

/// Whether all elements of a tensor of i32 are values of a narrow type.
static bool fitsInto(Value tensor, Type type) {
  Value root = rootOf(tensor);
  if (Value narrow = narrowBehind(root))
    return typeOf(narrow).getElementType() == type;
  auto fits = [&](const Number &number) {
    return provedAtMost(std::get<Size>(identityOf(Combiner::Max, type)),
                        std::get<Size>(number)) &&
           provedAtMost(std::get<Size>(number),
                        std::get<Size>(identityOf(Combiner::Min, type)));
  };
  if (std::optional<Number> number = literalValue(root))
    return fits(*number);
  std::optional<SmallVector<Number>> numbers = evaluate(root);
  return numbers && llvm::all_of(*numbers, fits);
}

std::optional<Quantized> Quantized::match(Rewriter &r, Value tensor) {
  Quantized parts;
  if (typeOf(tensor).getElementType().isF32()) {
    if (auto product = tensor.getDefiningOp<MulOp>()) {
      parts.scale = r(product.getRhs());
      tensor = product.getLhs();
    }
    auto real = tensor.getDefiningOp<CastOp>();
    if (!real)
      return std::nullopt;
    tensor = real.getInput();
  }
  auto difference = tensor.getDefiningOp<SubOp>();
  parts.stored = r(narrowBehind(difference ? difference.getLhs() : tensor));
  if (!parts.stored)
    return std::nullopt;
  if (!difference)
    return parts;
  Value zero = difference.getRhs(), narrow = narrowBehind(zero);
  parts.zero = r(narrow ? narrow : zero);
  return fitsInto(zero, parts.stored.elementType()) ? std::optional(parts)
                                                    : std::nullopt;
}

/// What `view` would make of `tensor`, which has the shape of its input.
static Expr viewedAlike(Rewriter &r, Operation *view, Expr tensor) {
  Type type =
      withElementType(view->getResult(0).getType(), tensor.elementType());
  if (std::optional<Number> number = literalValue(tensor))
    return r.filled(type, *number);
  Operation *copy = r.clone(*view);
  copy->setOperand(0, tensor);
  copy->getResult(0).setType(type);
  return r(copy->getResult(0));
}

std::optional<Quantized> Quantized::matchThroughViews(Rewriter &r,
                                                      Value tensor) {
  SmallVector<Operation *> views;
  for (;
       isa_and_nonnull<ReshapeOp, TransposeOp, SliceOp>(tensor.getDefiningOp());
       tensor = views.back()->getOperand(0))
    views.push_back(tensor.getDefiningOp());
  std::optional<Quantized> parts = match(r, tensor);
  if (!parts)
    return parts;
  for (Operation *view : llvm::reverse(views))
    for (Expr *part : {&parts->stored, &parts->zero, &parts->scale})
      if (*part)
        *part = viewedAlike(r, view, *part);
  return parts;
}

Expr withoutRepeats(Rewriter &r, Expr tensor) {
  if (std::optional<Number> number = literalValue(tensor))
    return r.filled(
        TensorType::get(Shape(tensor.rank(), 1), tensor.elementType()),
        *number);
  std::optional<plan::Strided> layout = plan::findLayout(tensor);
  if (layout && typeOf(layout->root).getNumElements() == 1)
    return r(layout->root).reshape(Shape(tensor.rank(), 1));
  for (int64_t axis = 0; layout && axis < tensor.rank(); ++axis)
    if (layout->strides[axis] == 0)
      tensor = tensor.slice(axis, 0, 1);
  return tensor;
}

std::optional<int64_t> uniformInteger(Value tensor) {
  Value root = rootOf(tensor);
  if (Value narrow = narrowBehind(root))
    return uniformInteger(narrow);
  std::optional<Number> first = literalValue(root);
  if (auto constant = root.getDefiningOp<ConstantOp>()) {
    OwnedBytes bytes = constantBytes(constant.getValue());
    size_t width = byteWidth(constant.getType().getElementType());
    if (bytes.data.size() >= width &&
        bytes.data.drop_front(width) == bytes.data.drop_back(width))
      first = evaluateAt(root, 0);
  }
  const Size *integer = first ? std::get_if<Size>(&*first) : nullptr;
  return integer ? integer->asStatic() : std::nullopt;
}

Expr withOtherSign(Builder &b, Expr bytes) {
  Type byte = b.getIntegerType(8, /*isSigned=*/false);
  return (bytes.bitcast(byte) ^ 128)
      .bitcast(bytes.elementType() == byte ? b.getI8Type() : byte);
}

Expr unsignedActivations(Rewriter &r, Value bytes) {
  if (auto cast = bytes.getDefiningOp<BitcastOp>())
    if (auto flip = cast.getInput().getDefiningOp<XorOp>();
        flip && uniformInteger(flip.getRhs()) == 128)
      return r(flip.getLhs());
  if (!belongsTo<Pointwise>(bytes.getDefiningOp()))
    return withOtherSign(r, r(bytes));
  auto casts = llvm::filter_to_vector(bytes.getUsers(), llvm::IsaPred<CastOp>);
  OpBuilder::InsertionGuard guard(r);
  r.setInsertionPointAfterValue(bytes);
  Expr flipped = withOtherSign(r, r(bytes));
  for (Operation *cast : casts) {
    r.setInsertionPoint(cast);
    cast->setOperand(0, withOtherSign(r, flipped));
  }
  return flipped;
}

} // namespace onnxc::optimize
