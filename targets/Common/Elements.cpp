// Implements fusion: computes the elements of a kernel's tensors on demand,
// from the result back to the loads, and stores no intermediate tensor.

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "targets/Common/Math.h"
#include "targets/Common/Tensors.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

using namespace graph;

namespace {

/// The values of tensors at one point, and of the scalars in their maps.
class Evaluator {
public:
  Evaluator(Tensors &tensors, Point point, Span span,
            RowFacts facts = RowFacts())
      : tensors(tensors), k(tensors.emitter), point(std::move(point)),
        span(span), facts(std::move(facts)) {}

  void define(Value value, Lanes lanes) { known[value] = lanes; }
  Lanes operator()(Value value);
  /// Computes all in the body of a map that does not depend on these axes.
  RowFacts hoistInvariants(ArrayRef<MapOp> maps, ArrayRef<int64_t> varying);

private:
  Lanes pointwise(Operation *op);
  void checkDivisor(Lanes divisor, StringRef node);
  Lanes sizes(SizesOp op);
  Lanes map(MapOp op);
  Lanes fold(FoldOp op);
  Lanes iterate(IterateOp op);
  Lanes fixpoint(FixpointOp op);
  Lanes fixpointOfEachLane(FixpointOp op);
  Lanes read(ReadOp op);
  Lanes checkedIndex(CheckedIndexOp op);
  Lanes reduce(ReduceOp op);
  Lanes emitBlock(Block &body);

  Tensors &tensors;
  Emitter &k;
  Point point;
  Span span;
  RowFacts facts;
  DenseMap<Value, Lanes> &known = facts.invariants;
};

} // namespace

Lanes Evaluator::operator()(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Lanes result;
  if (Value same = facts.aliases.lookup(value))
    result = (*this)(same);
  else if (facts.truths.contains(value))
    result = k.trueValue();
  else if (isa<BlockArgument>(value))
    result = span.load(tensors.memoryOf(value), point);
  else if (std::optional<Number> number = literalValue(value))
    result = emitNumber(k, *number, elementTypeOf(value.getType()));
  else
    result = TypeSwitch<Operation *, Lanes>(value.getDefiningOp())
                 .Case([&](SizesOp op) { return sizes(op); })
                 .Case([&](MapOp op) { return map(op); })
                 .Case([&](FoldOp op) { return fold(op); })
                 .Case([&](IterateOp op) { return iterate(op); })
                 .Case([&](FixpointOp op) { return fixpoint(op); })
                 .Case([&](ReadOp op) { return read(op); })
                 .Case([&](CheckedIndexOp op) { return checkedIndex(op); })
                 .Case([&](ReduceOp op) { return reduce(op); })
                 .Default([&](Operation *op) { return pointwise(op); });
  return known[value] = result;
}

std::optional<std::pair<Value, int64_t>> matchIndexDivision(Operation *op) {
  auto literal = [](Value value) {
    Number number = literalValue(value).value_or(Size(-1));
    return std::get<Size>(number).constantTerm();
  };
  if (!isa<DivOp, RemOp>(op) ||
      !op->getResult(0).getType().isSignlessInteger(64))
    return std::nullopt;
  Value index = op->getOperand(0);
  if (auto sum = index.getDefiningOp<AddOp>();
      sum && literal(sum.getRhs()) >= 0 &&
      literal(sum.getRhs()) <= maxDimension)
    index = sum.getLhs();
  int64_t divisor = literal(op->getOperand(1));
  if (divisor < 1 || !isa<BlockArgument>(index) ||
      !isa<MapOp>(index.getParentBlock()->getParentOp()))
    return std::nullopt;
  return std::pair(index, divisor);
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
    if (auto division = matchIndexDivision(op);
        division && !x[0].isVarying() && x[0].step % division->second == 0) {
      Int first = k.wrap(x[0].value);
      int64_t divisor = division->second;
      return isa<DivOp>(op) ? Lanes(first / divisor, x[0].step / divisor)
                            : Lanes(first % divisor);
    }
  }
  if (isa<LessOp, AtMostOp>(op) && k.hasSimd &&
      elementTypeOf(op->getOperand(0).getType()).isSignlessInteger(64) &&
      !x[0].isVarying() && !x[1].isVarying() &&
      std::abs(x[0].step - x[1].step) == 1)
    return span.compareLinear(x[0], x[1], /*orEqual=*/isa<AtMostOp>(op));
  if (isa<SelectOp>(op) && facts.truths.contains(op->getOperand(0)))
    return x[1];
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

Lanes Evaluator::iterate(IterateOp op) {
  Block &body = op.getBody().front();
  State current{span.fill((*this)(op.getInitial()))};
  k.loop(0, op.getCount(), 1, current, [&](Int step) {
    define(body.getArgument(0), step);
    define(body.getArgument(1), current[0]);
    current[0] = span.fill(emitBlock(body));
  });
  return current[0];
}

/// A walk is a chain of loads, each from an address that the last one gave. In
/// general registers the lanes' chains overlap, and no index has to be moved
/// out of a vector.
Lanes Evaluator::fixpointOfEachLane(FixpointOp op) {
  Block &body = op.getBody().front();
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op.getBody(), captured);
  captured.remove_if(
      [](Value value) { return isa<TensorType>(value.getType()); });
  State current;
  std::vector<RowFacts> ofLanes(span.width);
  for (int64_t lane : llvm::seq(span.width)) {
    current.push_back(span.lane((*this)(op.getInitial()), lane));
    for (Value value : captured)
      ofLanes[lane].invariants[value] = span.lane((*this)(value), lane);
  }
  k.repeat(current, [&] {
    Value changed = k.integer(k.getI1Type(), 0);
    for (auto [position, own] : llvm::zip(current, ofLanes)) {
      Evaluator step(tensors, {}, Span(k, 1), own);
      step.define(body.getArgument(0), position);
      Value old = std::exchange(position, step.emitBlock(body).value);
      changed =
          k.make<arith::OrIOp>(changed, unequal(k.wrap(old), k.wrap(position)));
    }
    return changed;
  });
  Value all = span.spread(current.front());
  for (int64_t lane : llvm::seq<int64_t>(1, span.width))
    all = vector::InsertOp::create(k, current[lane], all, lane);
  return all;
}

/// All lanes iterate until none of them changes.
Lanes Evaluator::fixpoint(FixpointOp op) {
  if (k.hasSimd && span.width > 1)
    return fixpointOfEachLane(op);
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
  k.when(k.anyOf(badLanes), [&] {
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

RowFacts Evaluator::hoistInvariants(ArrayRef<MapOp> maps,
                                    ArrayRef<int64_t> varying) {
  auto isKnown = [&](Value value) {
    return known.contains(value) || isa<TensorType>(value.getType());
  };
  for (MapOp map : maps) {
    for (auto [axis, index] : llvm::enumerate(map.getIndices()))
      if (!llvm::is_contained(varying, static_cast<int64_t>(axis)))
        define(index, span.index(point, shapeOf(map), axis));
    for (Operation &op : map.getBody().front().without_terminator())
      if (op.getNumRegions() == 0 && llvm::all_of(op.getOperands(), isKnown))
        (*this)(op.getResult(0));
  }
  return facts;
}

Lanes Tensors::element(Value tensor, const Point &point, const Span &span,
                       const RowFacts &facts) {
  return Evaluator(*this, point, span, facts)(tensor);
}

RowFacts Tensors::hoistInvariants(Value tensor, const Point &row,
                                  ArrayRef<int64_t> varying) {
  return Evaluator(*this, row, Span(emitter, 1))
      .hoistInvariants(mapsOf(tensor), varying);
}

Lanes Tensors::epilogue(Value anchorValue, const Point &point,
                        const Span &span) {
  Evaluator evaluate(*this, point, span);
  evaluate.define(plan::findAnchor(op.getBody())->getResult(0), anchorValue);
  return evaluate(op.getYielded());
}

} // namespace onnxc
