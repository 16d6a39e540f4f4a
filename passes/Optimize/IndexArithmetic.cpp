// Exporters build positions and masks from ranges, sizes and broadcasts. Such a
// tensor is only a formula in its own indices, so it needs no memory and no
// kernel: it becomes a map with no inputs, which each user computes for itself.

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

/// Whether `tensor` is such a formula, in at most `budget` ops.
static bool isFormula(Value tensor, int &budget) {
  Operation *op = tensor.getDefiningOp();
  --budget;
  if (!op || budget < 0 || !isa<IntegerType>(typeOf(tensor).getElementType()))
    return false;
  if (auto sizes = dyn_cast<SizesOp>(op))
    return sizes.getValues().size() == 1;
  if (auto map = dyn_cast<MapOp>(op)) {
    for (Operation &inner : map.getBody().front()) {
      auto read = dyn_cast<ReadOp>(inner);
      --budget;
      if (budget < 0 || isa<FoldOp, FixpointOp, CheckedIndexOp>(inner) ||
          (read && (read.getGuard() ||
                    !isFormula(map.getInputFor(read.getTensor()), budget))))
        return false;
    }
    return true;
  }
  return (isa<LiteralOp, ConcatOp>(op) || belongsTo<Pointwise>(op) ||
          belongsTo<View>(op)) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isFormula(operand, budget);
         });
}

/// The indices at which a view finds its element `i`.
static SmallVector<Expr> sourceIndices(graph::Builder &b, Operation *view,
                                       ArrayRef<Expr> i) {
  ArrayRef<Size> from = shapeOf(view->getOperand(0)),
                 to = shapeOf(view->getResult(0));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return pick(i, invertPermutationVector(transpose.getPermutation()));
  SmallVector<Expr> at;
  if (isa<ReshapeOp>(view)) {
    Expr position = b.index(0);
    for (auto [index, size, stride] : llvm::zip(i, to, rowMajorStrides(to)))
      position = size == 1 ? position : position + index * stride;
    for (auto [size, stride] : llvm::zip(from, rowMajorStrides(from)))
      at.push_back(size == 1               ? b.index(0)
                   : size == product(from) ? position
                                           : position / stride % size);
    return at;
  }
  auto slice = dyn_cast<SliceOp>(view);
  for (auto [axis, index] : llvm::enumerate(i))
    at.push_back(
        slice ? index * slice.getSteps()[axis] + slice.getStarts()[axis]
        : from[axis] == to[axis] ? index
                                 : index * clamp(from[axis] - 1, 0, 1));
  return at;
}

/// Builds the scalar ops that give element `i` of a formula.
static Expr elementOf(graph::Builder &b, Value tensor, ArrayRef<Expr> i) {
  Operation *op = tensor.getDefiningOp();
  Type type = typeOf(tensor).getElementType();
  if (std::optional<Number> number = literalValue(tensor))
    return b.filled(type, *number);
  if (auto sizes = dyn_cast<SizesOp>(op))
    return b.filled(type, sizes.getValues().front());
  if (belongsTo<View>(op))
    return elementOf(b, op->getOperand(0), sourceIndices(b, op, i));

  if (auto concat = dyn_cast<ConcatOp>(op)) {
    // A formula can be computed at any index, also one that is another part's.
    SmallVector<Expr> at(i);
    Expr &along = at[concat.getAxis()], result;
    for (Value part : concat.getInputs()) {
      Expr element = elementOf(b, part, at);
      result = result ? select(along >= 0, element, result) : element;
      along = along - shapeOf(part)[concat.getAxis()];
    }
    return result;
  }

  IRMapping scalars;
  auto map = dyn_cast<MapOp>(op);
  if (!map) {
    for (Value operand : op->getOperands())
      scalars.map(operand, Value(elementOf(b, operand, i)));
    Value result = b.clone(*op, scalars)->getResult(0);
    result.setType(type);
    return b(result);
  }
  for (auto [index, value] : llvm::zip(map.getIndices(), i))
    scalars.map(index, Value(value));
  Block &body = map.getBody().front();
  for (Operation &inner : body.without_terminator()) {
    auto read = dyn_cast<ReadOp>(inner);
    if (!read) {
      b.clone(inner, scalars);
      continue;
    }
    auto at = llvm::map_to_vector(read.getIndices(), [&](Value index) {
      return b(scalars.lookup(index));
    });
    scalars.map(read.getResult(),
                Value(elementOf(b, map.getInputFor(read.getTensor()), at)));
  }
  return b(scalars.lookup(body.getTerminator()->getOperand(0)));
}

static bool inlineFormulas(Rewriter &r, Operation *op) {
  constexpr int maxFormulaOps = 96;
  if (!belongsTo<Pointwise>(op) && !isa<MapOp>(op))
    return false;
  bool changed = false;
  for (OpOperand &operand : op->getOpOperands()) {
    Value tensor = operand.get();
    int budget = maxFormulaOps;
    bool qualifies = isFormula(tensor, budget);
    if (budget < 0)
      r.refuse("the formula is too long to repeat in each user");
    if (!qualifies || tensor.getDefiningOp()->getNumOperands() == 0)
      continue;
    operand.set(r.map(shapeOf(tensor), [&](ArrayRef<Expr> i) {
      return elementOf(r, tensor, i);
    }));
    changed = true;
  }
  return changed;
}

constexpr Rule indexArithmetic{"index-arithmetic", inlineFormulas};

} // namespace onnxc::optimize
