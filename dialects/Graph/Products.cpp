// How each product implements ProductOpInterface.

#include "dialects/Graph/Ops.h"

#include "dialects/Graph/Interfaces.cpp.inc"

namespace onnxc::graph {

Size MatMulOp::getReductionSize() { return shapeOf(getLhs()).back(); }

std::optional<int64_t> MatMulOp::getRowAxis() {
  return getType().getRank() - 2;
}

Size FusedMatMulOp::getReductionSize() {
  return shapeOf(getLhs()).end()[getTransposesLhs() ? -2 : -1];
}

std::optional<int64_t> FusedMatMulOp::getRowAxis() {
  if (getTransposesLhs())
    return std::nullopt;
  return getType().getRank() - 2;
}

Size BlockMatMulOp::getReductionSize() { return shapeOf(getLhs()).back(); }

std::optional<int64_t> BlockMatMulOp::getRowAxis() {
  return getType().getRank() - 2;
}

OperandRange BlockMatMulOp::getFactors() { return getOperands().take_front(); }

bool BlockMatMulOp::hasQuantizedWeights() { return true; }

Size ConvOp::getReductionSize() {
  return product(shapeOf(getFilter()).drop_front(2));
}

Size ConvTransposeOp::getReductionSize() {
  Size count = shapeOf(getFilter())[2];
  for (auto [taps, stride] : llvm::zip(getWindow(), getStrides()))
    count *= ceilDiv(taps, stride);
  return count;
}

Size AttentionOp::getReductionSize() { return shapeOf(getValue()).end()[-2]; }

OperandRange AttentionOp::getFactors() { return getOperands().take_front(3); }

int64_t AttentionOp::getNumProducts() { return 2; }

Size AttentionOp::getNumMultiplyAdds() {
  ArrayRef<Size> query = shapeOf(getQuery());
  return product(query.drop_back()) * getReductionSize() *
         (query.back() + shapeOf(getValue()).back());
}

} // namespace onnxc::graph

namespace onnxc {

bool isFactor(OpOperand &use) {
  auto product = dyn_cast<graph::ProductOpInterface>(use.getOwner());
  return product && use.getOperandNumber() < product.getFactors().size();
}

bool isSingleProduct(Operation *op) {
  auto product = dyn_cast_or_null<graph::ProductOpInterface>(op);
  return product && product.getNumProducts() == 1;
}

bool isUnquantizedProduct(Operation *op) {
  auto product = dyn_cast_or_null<graph::ProductOpInterface>(op);
  return product && !product.hasQuantizedWeights();
}

bool multipliesBytes(Operation *op) {
  return isSingleProduct(op) && isUnquantizedProduct(op) &&
         typeOf(op->getOperand(0)).getElementType() !=
             typeOf(op->getOperand(1)).getElementType();
}

} // namespace onnxc
