// Implements fusion: computes the elements of a kernel's tensors on demand,
// from the result back to the loads, and stores no intermediate tensor.

#include "targets/Common/Math.h"
#include "targets/Common/Tensors.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

using namespace graph;

namespace {

/// The values of tensors at one point, and of the scalars in their maps.
class Evaluator {
public:
  Evaluator(Tensors &tensors, Point point, Span span)
      : tensors(tensors), k(tensors.emitter), point(std::move(point)),
        span(span) {}

  void define(Value value, Lanes lanes) { known[value] = lanes; }
  Lanes operator()(Value value);

private:
  Lanes pointwise(Operation *op);
  void checkDivisor(Lanes divisor, StringRef node);
  Lanes sizes(SizesOp op);
  Lanes map(MapOp op);
  Lanes fold(FoldOp op);
  Lanes fixpoint(FixpointOp op);
  Lanes read(ReadOp op);
  Lanes checkedIndex(CheckedIndexOp op);
  Lanes reduce(ReduceOp op);
  Lanes emitBlock(Block &body);

  Tensors &tensors;
  Emitter &k;
  Point point;
  Span span;
  DenseMap<Value, Lanes> known;
};

} // namespace

Lanes Evaluator::operator()(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Lanes result;
  if (isa<BlockArgument>(value))
    result = span.load(tensors.memoryOf(value), point);
  else if (std::optional<Number> number = literalValue(value))
    result = emitNumber(k, *number, elementTypeOf(value.getType()));
  else
    result = TypeSwitch<Operation *, Lanes>(value.getDefiningOp())
                 .Case([&](SizesOp op) { return sizes(op); })
                 .Case([&](MapOp op) { return map(op); })
                 .Case([&](FoldOp op) { return fold(op); })
                 .Case([&](FixpointOp op) { return fixpoint(op); })
                 .Case([&](ReadOp op) { return read(op); })
                 .Case([&](CheckedIndexOp op) { return checkedIndex(op); })
                 .Case([&](ReduceOp op) { return reduce(op); })
                 .Default([&](Operation *op) { return pointwise(op); });
  return known[value] = result;
}

Lanes Evaluator::pointwise(Operation *op) {
  auto x = llvm::map_to_vector(op->getOperands(),
                               [&](Value v) { return (*this)(v); });
  if (x[0].value.getType().isInteger(64)) { // Keeps indices linear.
    if (isa<AddOp>(op))
      return span.add(x[0], x[1]);
    if (isa<SubOp>(op))
      return span.add(x[0], span.multiply(x[1], k(-1)));
    if (isa<MulOp>(op))
      return span.multiply(x[0], x[1]);
  }
  if (auto node = op->getAttrOfType<StringAttr>(checkedDivisorAttr))
    checkDivisor(x[1], node);
  bool isUniform = llvm::all_of(x, std::mem_fn(&Lanes::isUniform));
  return emitPointwise(k, op, llvm::map_to_vector(x, [&](Lanes lanes) {
                         return isUniform ? lanes.value : span.spread(lanes);
                       }));
}

/// Inactive lanes have loaded zeros, and must not fail the check.
void Evaluator::checkDivisor(Lanes divisor, StringRef node) {
  Value value = divisor.isUniform() ? divisor.value : span.spread(divisor);
  Value isZero = k.make<arith::CmpIOp>(arith::CmpIPredicate::eq, value,
                                       k.integer(value.getType(), 0));
  if (!divisor.isUniform() && span.mask)
    isZero = span.where(isZero).mask;
  k.when(k.anyOf(isZero),
         [&] { k.reject(node, "it divides an integer by zero", k(0), k(0)); });
}

Lanes Evaluator::sizes(SizesOp op) {
  ArrayRef<Size> values = op.getValues();
  Value result = k(values.front());
  if (values.size() > 1) {
    Lanes position = k(0);
    ArrayRef<Size> shape = shapeOf(op);
    for (auto [axis, stride] : llvm::enumerate(rowMajorStrides(shape)))
      position = span.add(
          position, span.multiply(span.index(point, shape, axis), k(stride)));
    result = span.fill(result);
    for (auto [i, size] : llvm::drop_begin(llvm::enumerate(values)))
      result =
          k.select(k.make<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                         span.fill(position), span.fill(k(i))),
                   span.fill(k(size)), result);
  }
  Type type = shapedLike(registerType(elementTypeOf(op.getType())), result);
  return type == result.getType() ? result
                                  : k.make<arith::TruncIOp>(type, result);
}

/// Emits the ops in order, so that a value is not computed inside a later loop
/// that only uses it.
Lanes Evaluator::emitBlock(Block &body) {
  for (Operation &op : body.without_terminator())
    (*this)(op.getResult(0));
  return (*this)(body.getTerminator()->getOperand(0));
}

Lanes Evaluator::map(MapOp op) {
  for (auto [axis, index] : llvm::enumerate(op.getIndices()))
    define(index, span.index(point, shapeOf(op), axis));
  return emitBlock(op.getBody().front());
}

Lanes Evaluator::fold(FoldOp op) {
  Block &body = op.getBody().front();
  Reduction total(span, op.getCombiner(), op.getType());
  auto nest = [&](auto &self, size_t depth) -> void {
    if (depth == op.getExtents().size())
      return total.add(emitBlock(body));
    k.loop(0, op.getExtents()[depth], 1, total.state, [&](Int i) {
      define(body.getArgument(depth), i);
      self(self, depth + 1);
    });
  };
  nest(nest, 0);
  return total.partial();
}

/// All lanes iterate until none of them changes.
Lanes Evaluator::fixpoint(FixpointOp op) {
  Block &body = op.getBody().front();
  State current{span.fill((*this)(op.getInitial()))};
  k.repeat(current, [&] {
    define(body.getArgument(0), current[0]);
    Value old = std::exchange(current[0], span.fill(emitBlock(body)));
    Value changed =
        k.make<arith::CmpIOp>(arith::CmpIPredicate::ne, old, current[0]);
    return k.anyOf(span.mask ? span.where(changed).mask : changed);
  });
  return current[0];
}

Lanes Evaluator::read(ReadOp op) {
  Point at;
  for (auto [axis, index] : llvm::enumerate(op.getIndices()))
    at.push_back({{static_cast<int64_t>(axis)}, (*this)(index)});
  Value tensor = op->getParentOfType<MapOp>().getInputFor(op.getTensor());
  Lanes guard = op.getGuard() ? (*this)(op.getGuard()) : Lanes();
  if (isa<BlockArgument>(tensor))
    return span.load(tensors.memoryOf(tensor), at, guard);

  // A literal, a list of sizes or a formula, which is not in memory.
  Lanes element = tensors.element(tensor, at, span);
  if (!guard.value)
    return element;
  Lanes zero = emitNumber(k, Number(), op.getType());
  if (guard.isUniform() && element.isUniform())
    return k.select(guard.value, element.value, zero.value);
  return k.select(span.spread(guard), span.spread(element), span.spread(zero));
}

Lanes Evaluator::checkedIndex(CheckedIndexOp op) {
  Lanes given = (*this)(op.getIndex());
  auto shapedLikeIndex = [&](Lanes lanes) {
    return given.isUniform() ? lanes.value : span.spread(lanes);
  };
  Value index = shapedLikeIndex(given), zero = shapedLikeIndex(k(0)),
        extent = shapedLikeIndex(k(op.getExtent()));
  Value wrapped =
      k.select(k.make<arith::CmpIOp>(arith::CmpIPredicate::slt, index, zero),
               k.make<arith::AddIOp>(index, extent), index);
  Value isOutOfRange =
      k.make<arith::CmpIOp>(arith::CmpIPredicate::uge, wrapped, extent);

  Value badLanes =
      given.isUniform() ? isOutOfRange : span.where(isOutOfRange).mask;
  Value anyOutOfRange =
      given.isUniform() ? isOutOfRange
                        : span.across(Combiner::Max, k.getI1Type(), badLanes);
  k.when(anyOutOfRange, [&] {
    Value badIndex = given.isUniform()
                         ? index
                         : span.across(Combiner::Max, k.getI64Type(),
                                       k.select(badLanes, index,
                                                shapedLikeIndex(k(INT64_MIN))));
    k.reject(op.getNode(), "index {0} is out of range for a dimension of {1}",
             k.wrap(badIndex), k(op.getExtent()));
  });
  return k.select(isOutOfRange, zero, wrapped);
}

/// If the lanes run along an axis of the result, each reduces its own elements.
/// Otherwise they are free to share the elements of one.
Lanes Evaluator::reduce(ReduceOp op) {
  Value input = op.getInput();
  Axes order =
      llvm::filter_to_vector(tensors.memoryOrder(input), [&](int64_t axis) {
        return llvm::is_contained(op.getAxes(), axis);
      });
  Tensors::Traversal axes = tensors.traverse(input, order);
  return span.width > 1
             ? tensors.reduce(op, point, axes, SingleLane(span))
             : tensors.reduce(op, point, axes, VectorTeam(tensors.vector));
}

Lanes Tensors::element(Value tensor, const Point &point, const Span &span) {
  return Evaluator(*this, point, span)(tensor);
}

Lanes Tensors::epilogue(Value anchorValue, const Point &point,
                        const Span &span) {
  Evaluator evaluate(*this, point, span);
  evaluate.define(plan::findAnchor(op.getBody())->getResult(0), anchorValue);
  return evaluate(op.getYielded());
}

} // namespace onnxc
