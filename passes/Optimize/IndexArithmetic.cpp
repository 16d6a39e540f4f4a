// Exporters build positions and masks from ranges, sizes and broadcasts. Such a
// tensor is only a formula in its own indices, so it needs no memory and no
// kernel: it becomes a map with no inputs, which each user computes for itself.
//
// In the same way, a part of a large tensor that is computed from constants,
// such as the corner of a causal mask, becomes a map that computes only that.

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

constexpr int maxFormulaOps = 96;

/// Whether an op's elements can be computed one by one, at any indices.
static bool isElementwise(Operation *op) {
  if (auto sizes = dyn_cast_or_null<SizesOp>(op))
    return sizes.getValues().size() == 1;
  if (auto map = dyn_cast_or_null<MapOp>(op))
    return !loopsInside(map) && map.getBody().getOps<CheckedIndexOp>().empty();
  if (belongsTo<View>(op))
    return !isa<WidenOp>(op) &&
           isElementwise(op->getOperand(0).getDefiningOp());
  return isa_and_nonnull<LiteralOp, ConcatOp>(op) ||
         (belongsTo<Pointwise>(op) && !isa<ActivateOp>(op) &&
          !op->hasAttr(checkedDivisorAttr));
}

/// Whether `tensor` is a formula of at most `budget` ops, in its indices and
/// in tensors that `isLeaf` allows it to read.
static bool isFormula(Value tensor, int &budget, bool (*isLeaf)(Value)) {
  Operation *op = tensor.getDefiningOp();
  if (--budget < 0)
    return false;
  if (!isElementwise(op))
    return isLeaf && isLeaf(tensor);
  // With nothing to read, it is index arithmetic, which has only integers.
  if (!isLeaf && !isa<IntegerType>(typeOf(tensor).getElementType()))
    return false;
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return isFormula(operand, budget, isLeaf);
    });
  return llvm::all_of(map.getBody().front(), [&](Operation &inner) {
    auto read = dyn_cast<ReadOp>(inner);
    --budget;
    return budget >= 0 && (!read || isFormula(map.getInputFor(read.getTensor()),
                                              budget, isLeaf));
  });
}

static bool isNotOne(const Size &size) { return size != 1; }

/// The indices at which a view finds its element `i`.
static SmallVector<Expr> sourceIndices(graph::Builder &b, Operation *view,
                                       ArrayRef<Expr> i) {
  ArrayRef<Size> from = shapeOf(view->getOperand(0)),
                 to = shapeOf(view->getResult(0));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return pick(i, invertPermutationVector(transpose.getPermutation()));
  SmallVector<Expr> at;
  if (isa<ReshapeOp>(view) &&
      llvm::equal(llvm::make_filter_range(from, isNotOne),
                  llvm::make_filter_range(to, isNotOne))) {
    const Size *next = to.begin();
    for (const Size &size : from) {
      next = std::find_if(next, to.end(), isNotOne);
      at.push_back(size == 1 ? b.index(0) : i[next++ - to.begin()]);
    }
    return at;
  }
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

/// Builds the scalar ops that give element `i` of an input of a map.
using Reader = function_ref<Expr(Value input, ArrayRef<Expr> i, Expr guard)>;

/// Null stands for true.
static Expr bothHold(Expr a, Expr b) { return a && b ? a & b : a ? a : b; }

/// Copies the body of a map, for its element `i`.
static Expr inlineBody(graph::Builder &b, MapOp map, ArrayRef<Expr> i,
                       Reader reader) {
  IRMapping scalars;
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
    Expr guard = read.getGuard() ? b(scalars.lookup(read.getGuard())) : Expr();
    Expr element = reader(map.getInputFor(read.getTensor()), at, guard);
    scalars.map(read.getResult(),
                Value(guard ? select(guard, element, 0) : element));
  }
  return b(scalars.lookup(body.getTerminator()->getOperand(0)));
}

/// Builds the scalar ops that give element `i` of a formula. Where `inRange` is
/// given and false, the indices may be any, and so may the result.
static Expr elementOf(graph::Builder &b, Value tensor, ArrayRef<Expr> i,
                      Expr inRange = {}) {
  Operation *op = tensor.getDefiningOp();
  Type type = typeOf(tensor).getElementType();
  if (!isElementwise(op))
    return b(tensor).read(i, inRange);
  if (std::optional<Number> number = literalValue(tensor))
    return b.filled(type, *number);
  if (auto sizes = dyn_cast<SizesOp>(op))
    return b.filled(type, sizes.getValues().front());
  if (belongsTo<View>(op))
    return elementOf(b, op->getOperand(0), sourceIndices(b, op, i), inRange);

  if (auto concat = dyn_cast<ConcatOp>(op)) {
    SmallVector<Expr> at(i);
    Expr &along = at[concat.getAxis()], result;
    for (Value part : concat.getInputs()) {
      Size length = shapeOf(part)[concat.getAxis()];
      Expr element = elementOf(
          b, part, at, bothHold(inRange, (along >= 0) & (along < length)));
      result = result ? select(along >= 0, element, result) : element;
      along = along - length;
    }
    return result;
  }

  if (auto map = dyn_cast<MapOp>(op))
    return inlineBody(
        b, map, i, [&](Value input, ArrayRef<Expr> at, Expr guard) {
          return elementOf(b, input, at, bothHold(inRange, guard));
        });

  IRMapping scalars;
  for (Value operand : op->getOperands())
    scalars.map(operand, Value(elementOf(b, operand, i, inRange)));
  Value result = b.clone(*op, scalars)->getResult(0);
  result.setType(type);
  return b(result);
}

static bool inlineFormulas(Rewriter &r, Operation *op) {
  if (!belongsTo<Pointwise>(op) && !isa<MapOp>(op))
    return false;
  bool changed = false;
  for (OpOperand &operand : op->getOpOperands()) {
    Value tensor = operand.get();
    int budget = maxFormulaOps;
    bool qualifies = isFormula(tensor, budget, /*isLeaf=*/nullptr);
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

/// Whether each run would compute all of a large formula of constants, which
/// folding has left, though `user` takes only a part.
static bool isWastedOn(Rewriter &r, Value tensor, Operation *user) {
  constexpr int64_t smallCount = 1 << 12;
  Value root = rootOf(tensor);
  Operation *maker = root.getDefiningOp();
  Size count = typeOf(root).getNumElements();
  // Stored halves are widened as they are read.
  if (isa_and_nonnull<CastOp>(maker) && widenedFrom(root))
    maker = rootOf(maker->getOperand(0)).getDefiningOp();
  if (!isElementwise(maker) || isa<LiteralOp>(maker) ||
      provedAtMost(count, smallCount) ||
      provedAtMost(count, typeOf(user->getResult(0)).getNumElements()) ||
      maker->getParentOfType<LoopOp>() != user->getParentOfType<LoopOp>())
    return false;
  int budget = maxFormulaOps;
  bool qualifies = isFormula(tensor, budget, isConstant);
  if (budget < 0 && isConstant(root))
    return r.refuse("the formula is too long to compute by the element");
  return qualifies;
}

/// slice(f(constants)) or gather(f(constants), ids)  ->  one map, which
/// computes only the elements that it gives
static bool computePartAlone(Rewriter &r, Operation *op) {
  if (auto slice = dyn_cast<SliceOp>(op))
    return isWastedOn(r, slice.getInput(), op) &&
           r.replace(op, r.map(shapeOf(slice), [&](ArrayRef<Expr> i) {
             return elementOf(r, slice, i);
           }));

  auto lookup = dyn_cast<MapOp>(op);
  if (!lookup || loopsInside(lookup) || isElementwise(lookup))
    return false;
  auto tables = llvm::filter_to_vector(lookup.getInputs(), [&](Value input) {
    return isConstant(rootOf(input)) && isWastedOn(r, input, op);
  });
  auto reader = [&](Value input, ArrayRef<Expr> at, Expr guard) {
    return llvm::is_contained(tables, input) ? elementOf(r, input, at, guard)
                                             : r(input).read(at, guard);
  };
  return !tables.empty() &&
         r.replace(op, r.map(shapeOf(lookup), [&](ArrayRef<Expr> i) {
           return inlineBody(r, lookup, i, reader);
         }));
}

constexpr Rule indexArithmetic{"index-arithmetic", inlineFormulas};
constexpr Rule constantSlices{"constant-slices", computePartAlone};

} // namespace onnxc::optimize
