// The verifiers. Sizes that a `graph.require` ties together are not known to be
// equal here, so those are refused only when they provably differ.

#include "dialects/Graph/Ops.h"
#include "dialects/Graph/Verify.h"
#include "lib/Support/Symbols.h"

#include "lib/Support/ElementType.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace onnxc::graph {

static LogicalResult expectResult(Operation *op, ArrayRef<Size> shape) {
  Type expected = TensorType::get(
      shape, multipliesBytes(op) ? IntegerType::get(op->getContext(), 32)
                                 : typeOf(op->getOperand(0)).getElementType());
  Type actual = op->getResult(0).getType();
  if (actual == expected)
    return success();
  return op->emitOpError("should give ") << expected << ", not " << actual;
}

static LogicalResult expectAxes(Operation *op, ArrayRef<int64_t> axes) {
  int64_t rank = typeOf(op->getOperand(0)).getRank();
  for (int64_t axis : axes)
    if (axis < 0 || axis >= rank)
      return op->emitOpError("has axis ") << axis << " for rank " << rank;
  return success();
}

static LogicalResult expectSameRank(Operation *op) {
  ArrayRef<Size> shape = shapeOf(op->getResult(0));
  if (failed(expectCount(op, "axes", shape.size(),
                         shapeOf(op->getOperand(0)).size())))
    return failure();
  return expectResult(op, shape);
}

static LogicalResult expectBody(Operation *op, size_t indices) {
  Block &body = op->getRegion(0).front();
  SmallVector<Type> expected(indices, IntegerType::get(op->getContext(), 64));
  llvm::append_range(expected, op->getOperandTypes());
  if (!llvm::equal(body.getArgumentTypes(), expected))
    return op->emitOpError("should have a body that takes ") << expected;
  Type element = elementTypeOf(op->getResult(0).getType());
  auto yield = body.empty() ? nullptr : dyn_cast<YieldOp>(body.back());
  if (!yield || yield.getValue().getType() != element)
    return op->emitOpError("should yield ") << element;
  return success();
}

template <typename WindowOp>
static LogicalResult verifyWindows(WindowOp op) {
  size_t rank = op.getWindow().size();
  return success(
      succeeded(expectSameRank(op)) &&
      succeeded(expectCount(op, "axes", shapeOf(op).size(), rank + 2)) &&
      succeeded(expectCount(op, "strides", op.getStrides().size(), rank)) &&
      succeeded(expectCount(op, "dilations", op.getDilations().size(), rank)) &&
      succeeded(expectCount(op, "pads", op.getPads().size(), rank)));
}

template <typename RowOp>
static LogicalResult verifyRows(RowOp op) {
  return success(succeeded(expectAxes(op, op.getAxis())) &&
                 succeeded(expectResult(op, shapeOf(op.getInput()))));
}

LogicalResult ConstantOp::verify() {
  ShapedType stored = getValue().getShapedType();
  Shape shape(stored.getShape());
  if (getType() != TensorType::get(shape, stored.getElementType()))
    return emitOpError("holds ") << stored << ", not " << getType();
  return success();
}

LogicalResult LiteralOp::verify() {
  if (getValue().getType() != elementTypeOf(getType()))
    return emitOpError("holds ") << getValue() << ", not " << getType();
  return success();
}

LogicalResult SizesOp::verify() {
  auto tensor = dyn_cast<TensorType>(getType());
  Size count = tensor ? tensor.getNumElements() : 1;
  if (!isa<IntegerType>(elementTypeOf(getType())) ||
      count != std::ssize(getValues()))
    return emitOpError("should give one integer for each size");
  return success();
}

LogicalResult BindOp::verify() {
  if (!getInput().getType().getElementType().isSignlessInteger(64))
    return emitOpError("should read an i64");
  return success(succeeded(expectSymbol(*this, getSymbol())) &&
                 succeeded(expectCount(*this, "indices", getPosition().size(),
                                       shapeOf(getInput()).size())));
}

LogicalResult AssignOp::verify() {
  Size symbol = getSymbol();
  if (!symbol.asSymbol() || !symbol.asSymbol()->name.starts_with(formulaMark))
    return expectSymbol(*this, symbol);
  if (dependsOnData(getValue()))
    return emitOpError("should not name a formula that depends on data so");
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (provedDifferent(getType().getNumElements(),
                      getInput().getType().getNumElements()))
    return emitOpError("changes the number of elements");
  return expectResult(*this, getType().getShape());
}

LogicalResult WidenOp::verify() {
  TensorType input = getInput().getType();
  if (!isHalf(input.getElementType()) ||
      getType() != withElementType(input, Float32Type::get(getContext())))
    return emitOpError("should give f32 for f16 or bf16, in the same shape");
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<Size> shape = shapeOf(getInput());
  if (getPermutation().size() != shape.size() ||
      !isPermutationVector(getPermutation()))
    return emitOpError("should have a permutation of the axes");
  return expectResult(*this, pick(shape, getPermutation()));
}

LogicalResult BroadcastOp::verify() {
  for (auto [from, to] : llvm::zip(shapeOf(getInput()), shapeOf(*this)))
    if (provedDifferent(from, to) && provedDifferent(from, 1))
      return emitOpError(formatv("cannot stretch {0} to {1}", from, to).str());
  return expectSameRank(*this);
}

LogicalResult SliceOp::verify() {
  size_t rank = getType().getRank();
  return success(
      succeeded(expectSameRank(*this)) &&
      succeeded(expectCount(*this, "starts", getStarts().size(), rank)) &&
      succeeded(expectCount(*this, "steps", getSteps().size(), rank)));
}

LogicalResult CastOp::verify() {
  if (boolLike(getType()) != boolLike(getInput().getType()))
    return emitOpError("changes the shape");
  return success();
}

LogicalResult BitcastOp::verify() {
  Type from = getInput().getType();
  if (boolLike(getType()) != boolLike(from) ||
      elementTypeOf(getType()).getIntOrFloatBitWidth() !=
          elementTypeOf(from).getIntOrFloatBitWidth())
    return emitOpError("changes the shape or the number of bits");
  return success();
}

LogicalResult ConcatOp::verify() {
  if (getInputs().empty())
    return emitOpError("has no inputs");
  if (failed(expectAxes(*this, getAxis())))
    return failure();
  Shape shape(shapeOf(getInputs().front()));
  Size total;
  for (Value input : getInputs()) {
    if (shapeOf(input).size() == shape.size())
      shape[getAxis()] = shapeOf(input)[getAxis()];
    if (input.getType() != TensorType::get(shape, getType().getElementType()))
      return emitOpError("has inputs that differ off the axis");
    total += shape[getAxis()];
  }
  shape[getAxis()] = total;
  return expectResult(*this, shape);
}

LogicalResult ReduceOp::verify() {
  if (failed(expectAxes(*this, getAxes())))
    return failure();
  Shape shape(shapeOf(getInput()));
  for (int64_t axis : getAxes())
    shape[axis] = 1;
  return expectResult(*this, shape);
}

LogicalResult ScanOp::verify() {
  return success(
      succeeded(expectCount(*this, "axes", getType().getRank(), 3)) &&
      succeeded(expectResult(*this, shapeOf(getInput()))));
}

LogicalResult ScatterOp::verify() {
  ArrayRef<Size> shape = shapeOf(getInput()), rows = shapeOf(getRows());
  if (shape.size() != 2 || rows.size() != 1 ||
      shapeOf(getUpdates()) != ArrayRef<Size>{rows[0], shape[1]})
    return emitOpError("should put updates [U, C] into rows [U] of [R, C]");
  return expectResult(*this, shape);
}

LogicalResult IterateOp::verify() { return expectBody(*this, 1); }

LogicalResult FixpointOp::verify() { return expectBody(*this, 0); }

LogicalResult MapOp::verify() { return expectBody(*this, getType().getRank()); }

LogicalResult FoldOp::verify() {
  return expectBody(*this, getExtents().size());
}

LogicalResult ReadOp::verify() {
  return expectCount(*this, "indices", getIndices().size(),
                     shapeOf(getTensor()).size());
}

LogicalResult MatMulOp::verify() {
  ArrayRef<Size> lhs = shapeOf(getLhs()), rhs = shapeOf(getRhs());
  if (lhs.size() < 2 || rhs.size() < 2 ||
      (rhs.size() > 2 && lhs.drop_back(2) != rhs.drop_back(2)) ||
      provedDifferent(lhs.back(), rhs[rhs.size() - 2]))
    return emitOpError("cannot multiply ")
           << toString(lhs) << " by " << toString(rhs);
  Shape shape(lhs);
  shape.back() = rhs.back();
  return expectResult(*this, shape);
}

LogicalResult BlockMatMulOp::verify() {
  ArrayRef<Size> lhs = shapeOf(getLhs()), scales = shapeOf(getScales());
  if (lhs.size() < 2 || !lhs.back().isStatic() || scales.size() != 2 ||
      !asStatic(scales) || getBlocks() < 1 || getKSize() % getBlocks() != 0)
    return emitOpError("should have a static K, in whole blocks");
  if (!llvm::is_contained({2, 4, 8}, getBits()) ||
      getBlockSize() * getBits() % 32 != 0 ||
      shapeOf(getCodes()) !=
          ArrayRef<Size>{getKSize() * getBits() / 8, scales.back()})
    return emitOpError(
        "should have codes that fill 32-bit words in each block");
  Shape shape(lhs);
  shape.back() = scales.back();
  return expectResult(*this, shape);
}

template <typename Convolution>
static LogicalResult verifyConvolution(Convolution op) {
  ArrayRef<Size> filter = shapeOf(op.getFilter());
  if (filter.size() < 4)
    return op.emitOpError("should have a filter [G, M, C, window...]");
  if (failed(verifyWindows(op)))
    return failure();
  if (provedDifferent(shapeOf(op.getInput())[1], filter[0] * filter[2]) ||
      provedDifferent(shapeOf(op)[1], filter[0] * filter[1]))
    return op.emitOpError("has channels that do not fit its filter");
  return success();
}

LogicalResult ConvOp::verify() { return verifyConvolution(*this); }
LogicalResult ConvTransposeOp::verify() { return verifyConvolution(*this); }
LogicalResult PoolOp::verify() { return verifyWindows(*this); }
LogicalResult SoftmaxOp::verify() { return verifyRows(*this); }
LogicalResult NormalizeOp::verify() { return verifyRows(*this); }

static LogicalResult expectOneType(Operation *op) {
  return OpTrait::impl::verifySameOperandsAndResultType(op);
}

LogicalResult SkipNormalizeOp::verify() {
  return success(succeeded(expectOneType(*this)) &&
                 succeeded(verifyRows(*this)));
}

LogicalResult RotaryOp::verify() {
  ArrayRef<Size> shape = shapeOf(*this);
  if (shape.empty() || floorDiv(shape.back(), 2) * 2 != shape.back())
    return emitOpError("should have a last axis of even size");
  return expectOneType(*this);
}

LogicalResult PadOp::verify() {
  return success(succeeded(expectSameRank(*this)) &&
                 succeeded(expectCount(*this, "pads", getBefore().size(),
                                       getType().getRank())));
}

LogicalResult FusedMatMulOp::verify() { return expectSameRank(*this); }

LogicalResult AttentionOp::verify() {
  Shape shape(shapeOf(getQuery()));
  for (Value operand : getOperands())
    if (shape.size() < 3 || shapeOf(operand).size() != shape.size())
      return emitOpError("should have operands of one rank, at least 3");
  shape.back() = shapeOf(getValue()).back();
  return expectResult(*this, shape);
}

LogicalResult LoopOp::verify() {
  Block &body = getBody().front();
  if (body.empty() || !isa<ResultsOp>(body.back()))
    return emitOpError("should have a body that ends in graph.results");
  size_t carried = getInitial().size();
  if (getNumResults() < carried ||
      getInitial().getTypes() != getOutputs().take_front(carried).getTypes())
    return emitOpError("should give back the types that it carries");
  return success(succeeded(expectSymbol(*this, getIndex())) &&
                 succeeded(expectCount(*this, "arguments",
                                       body.getNumArguments(), carried)) &&
                 succeeded(expectCount(
                     *this, "values from a trip", body.back().getNumOperands(),
                     getNumResults() + (getCondition() ? 1 : 0))));
}

LogicalResult IfOp::verify() {
  if (getCondition().getType() !=
      TensorType::get({}, IntegerType::get(getContext(), 1)))
    return emitOpError("should have a bool of rank zero as its condition");
  for (Region *branch : getRegions())
    if (branch->front().empty() ||
        branch->front().back().getOperandTypes() != getResultTypes())
      return emitOpError("should have branches that give its results");
  return success();
}

} // namespace onnxc::graph
