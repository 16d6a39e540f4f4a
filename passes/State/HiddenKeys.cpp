#include "passes/State/HiddenKeys.h"

#include "dialects/Graph/Evaluate.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace onnxc {

using namespace graph;
using MaybeKnown = std::optional<Number>;

/// Exporters hide a key by adding the least float. That of f16 is the greatest.
static bool isHidingBias(const MaybeKnown &x) {
  const double *real = x ? std::get_if<double>(&*x) : nullptr;
  return real && *real <= -65504;
}

/// One operand may decide the result, whatever the others are.
static MaybeKnown applyPartly(Operation *op, ArrayRef<MaybeKnown> x) {
  MaybeKnown no = Size(0), yes = Size(1);
  bool isBool = elementTypeOf(op->getResult(0).getType()).isInteger(1);
  if (isa<AndOp, MulOp>(op) && llvm::is_contained(x, no))
    return no;
  if (isa<OrOp>(op) && isBool && llvm::is_contained(x, yes))
    return yes;
  if (isa<SelectOp>(op) && (x[0] == yes || x[0] == no))
    return x[0] == yes ? x[1] : x[2];
  if (isa<SelectOp>(op) && isHidingBias(x[1]) && isHidingBias(x[2]))
    return x[1];
  SmallVector<Number> known;
  for (const MaybeKnown &operand : x)
    if (operand)
      known.push_back(*operand);
  if (known.size() == x.size())
    return evaluatePointwise(op, known);
  const MaybeKnown *hiding = llvm::find_if(x, isHidingBias);
  return isa<AddOp>(op) && hiding != x.end() ? *hiding : std::nullopt;
}

/// Where in its input a view finds an element. Of reshapes, this follows those
/// that only add and drop axes of size one.
static std::optional<Shape> positionInInput(Operation *view, Shape at) {
  ArrayRef<Size> from = shapeOf(view->getOperand(0)),
                 to = shapeOf(view->getResult(0));
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return pick(at, invertPermutationVector(transpose.getPermutation()));
  if (auto slice = dyn_cast<SliceOp>(view))
    for (auto [index, start, step] :
         llvm::zip(at, slice.getStarts(), slice.getSteps()))
      index = start + index * step;
  if (isa<BroadcastOp>(view))
    for (auto [index, own, wide] : llvm::zip(at, from, to))
      index = own == wide ? index : own == 1 ? 0 : min(index, own - 1);
  if (!isa<ReshapeOp>(view))
    return at;

  Shape source;
  size_t next = 0;
  for (const Size &size : from) {
    while (size != 1 && next < to.size() && to[next] == 1)
      ++next;
    if (size != 1 && (next == to.size() || to[next] != size))
      return std::nullopt;
    source.push_back(size == 1 ? 0 : at[next++]);
  }
  return source;
}

namespace {
class ElementEvaluator {
public:
  MaybeKnown elementAt(Value tensor, const Shape &at);

private:
  MaybeKnown runMap(MapOp map, const Shape &at);

  /// A bias can be any tensor of the model, with all that leads to it.
  int opsLeft = 200;
};
} // namespace

MaybeKnown ElementEvaluator::runMap(MapOp map, const Shape &at) {
  DenseMap<Value, MaybeKnown> values;
  for (auto [index, position] : llvm::zip(map.getIndices(), at))
    values[index] = position;
  auto read = [&](ReadOp op) -> MaybeKnown {
    Shape indices;
    for (Value index : op.getIndices())
      if (MaybeKnown known = values.lookup(index))
        indices.push_back(std::get<Size>(*known));
    if (op.getGuard() || indices.size() != op.getIndices().size())
      return std::nullopt;
    return elementAt(map.getInputFor(op.getTensor()), indices);
  };
  Block &body = map.getBody().front();
  for (Operation &op : body.without_terminator()) {
    MaybeKnown result = literalValue(op.getResult(0));
    if (auto sizes = dyn_cast<SizesOp>(op))
      result = sizes.getValues().front();
    else if (isa<ReadOp>(op))
      result = read(cast<ReadOp>(op));
    else if (belongsTo<Pointwise>(&op))
      result = applyPartly(
          &op, llvm::map_to_vector(op.getOperands(), [&](Value operand) {
            return values.lookup(operand);
          }));
    values[op.getResult(0)] = result;
  }
  return values.lookup(body.getTerminator()->getOperand(0));
}

MaybeKnown ElementEvaluator::elementAt(Value tensor, const Shape &at) {
  Operation *op = tensor.getDefiningOp();
  if (!op || opsLeft-- <= 0)
    return std::nullopt;
  if (belongsTo<View>(op)) {
    std::optional<Shape> source = positionInInput(op, at);
    return source ? elementAt(op->getOperand(0), *source) : std::nullopt;
  }
  if (auto map = dyn_cast<MapOp>(op))
    return runMap(map, at);
  if (auto sizes = dyn_cast<SizesOp>(op);
      sizes && !sizes.getValues().empty() && llvm::all_equal(sizes.getValues()))
    return sizes.getValues().front();
  if (!belongsTo<Pointwise>(op))
    return literalValue(tensor);
  return applyPartly(op,
                     llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                       return elementAt(operand, at);
                     }));
}

/// Whether the key that `keyFor` gives is hidden from every query.
static bool hides(AttentionOp op, function_ref<Size(const Size &)> keyFor) {
  Shape at;
  for (int64_t axis : llvm::seq(op.getType().getRank() - 1))
    at.push_back(Size::symbol("any " + std::to_string(axis)));
  at.push_back(keyFor(at.back()));
  return (op.getKeep() && isHidingBias(op.getFill()) &&
          ElementEvaluator().elementAt(op.getKeep(), at) == Number(Size(0))) ||
         (op.getBias() &&
          isHidingBias(ElementEvaluator().elementAt(op.getBias(), at)));
}

std::optional<int64_t> findWindow(AttentionOp op, const Size &past,
                                  int64_t limit) {
  auto seesBeyond = [&](int64_t window) {
    return !hides(op, [&](const Size &) {
      return past - 1 - window - Size::symbol("any gap");
    });
  };
  if (limit < 2 || seesBeyond(limit - 1))
    return std::nullopt;
  return *llvm::partition_point(llvm::seq<int64_t>(1, limit), seesBeyond);
}

bool isCausal(AttentionOp op, const Size &past) {
  return hides(op, [&](const Size &query) {
    return past + query + 1 + Size::symbol("any gap");
  });
}

} // namespace onnxc
