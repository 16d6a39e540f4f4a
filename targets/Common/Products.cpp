#include "targets/Common/Products.h"

#include "dialects/Plan/Layout.h"

namespace onnxc {

using graph::ConvOp;

MatMulAxes::MatMulAxes(Operation *op)
    : column(typeOf(op->getResult(0)).getRank() - 1),
      kAxis(typeOf(op->getOperand(1)).getRank() - 2),
      batch(axesBetween(0, kAxis)), rows(axesBetween(kAxis, column)) {
  ArrayRef<Size> shape = shapeOf(op->getResult(0));
  product = {onnxc::product(pick(shape, batch)),
             onnxc::product(pick(shape, rows)), shape.back(),
             shapeOf(op->getOperand(0)).back()};
}

Product productOfConv(ConvOp op) {
  ArrayRef<Size> filter = shapeOf(op.getFilter());
  return {filter[0], product(pick(shapeOf(op), pixelAxes(op))), filter[1],
          product(filter.drop_front(2))};
}

Size flopsOf(Operation *op) {
  auto product = dyn_cast_or_null<graph::ProductOpInterface>(op);
  return product ? product.getNumMultiplyAdds() * 2 : 0;
}

Axes pixelAxes(ConvOp op) {
  Axes axes = axesBetween(1, op.getType().getRank());
  axes.front() = 0;
  return axes;
}

Shape paddedShape(ConvOp op) {
  Shape shape(shapeOf(op.getInput()));
  for (auto [k, window] : llvm::enumerate(op.getWindow()))
    shape[k + 2] = (shapeOf(op)[k + 2] - 1) * op.getStrides()[k] +
                   (window - 1) * op.getDilations()[k] + 1;
  return shape;
}

bool reachesPadding(ConvOp op, size_t k) {
  if (op.getPads()[k] != 0)
    return true;
  // A window of size one always lies inside the input, whatever the stride.
  Size size = shapeOf(op.getInput())[k + 2];
  bool isSubsampling = op.getWindow()[k] == 1 &&
                       shapeOf(op)[k + 2] == ceilDiv(size, op.getStrides()[k]);
  return !isSubsampling && !provedAtMost(paddedShape(op)[k + 2], size);
}

std::optional<std::string> unlessF32(Operation *op) {
  if (typeOf(op->getResult(0)).getElementType().isF32())
    return std::nullopt;
  return "the type is not f32";
}

std::optional<std::string> unlessDepthwise(Operation *conv) {
  ArrayRef<Size> filter = shapeOf(conv->getOperand(1));
  if (filter[0] == 1 || filter[1] != 1 || filter[2] != 1)
    return "it is not depthwise";
  return unlessF32(conv);
}

std::optional<std::string> unlessCodesAreConstant(Operation *blockMatMul) {
  if (!plan::isPackable(blockMatMul->getOperand(1)))
    return "the weights are not a constant";
  return unlessF32(blockMatMul);
}

} // namespace onnxc
