// Rotary embedding, in its two common spellings.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

/// Whether `value` is the first or the second half of the last axis of `x`.
static bool isHalfOf(Value value, Value x, int64_t which) {
  auto slice = value.getDefiningOp<SliceOp>();
  if (!slice || slice.getInput() != x)
    return false;
  Shape shape(shapeOf(x)), starts(shape.size(), 0);
  shape.back() = floorDiv(shape.back(), 2);
  starts.back() = shape.back() * which;
  return shape == shapeOf(value) && shape.back() * 2 == shapeOf(x).back() &&
         starts == slice.getStarts() && hasUnitSteps(slice);
}

/// x * cos + concat(-second half of x, first half) * sin  ->  rotary(x, cos,
/// sin)
static bool fuseRotary(Rewriter &r, AddOp sum) {
  for (unsigned side : {0, 1}) {
    auto straight = sum.getOperand(side).getDefiningOp<MulOp>();
    auto crossed = sum.getOperand(1 - side).getDefiningOp<MulOp>();
    if (!straight || !crossed)
      return false;
    for (Value operand : crossed.getOperands()) {
      auto turned = operand.getDefiningOp<ConcatOp>();
      auto negated =
          turned ? turned.getInputs()[0].getDefiningOp<NegOp>() : nullptr;
      auto slice =
          negated ? negated.getInput().getDefiningOp<SliceOp>() : nullptr;
      if (!slice ||
          !llvm::is_contained(straight.getOperands(), slice.getInput()))
        continue;
      Value x = slice.getInput();
      if (turned.getInputs().size() != 2 ||
          turned.getAxis() != turned.getType().getRank() - 1 ||
          !isHalfOf(slice, x, 1) || !isHalfOf(turned.getInputs()[1], x, 0))
        return r.refuse("what is swapped is not the halves of the last axis");
      if (!turned->hasOneUse() || !straight->hasOneUse() ||
          !crossed->hasOneUse())
        return r.refuse("an inner value has another user");
      return r.replace(sum, r.make<RotaryOp>(sum.getType(), x,
                                             otherOperand(straight, x),
                                             otherOperand(crossed, operand)));
    }
  }
  return false;
}

/// If `value` is a half of `x` times something: that something.
static Value factorOfHalf(Value value, Value x, int64_t which) {
  auto product = value.getDefiningOp<MulOp>();
  for (unsigned side = 0; product && product->hasOneUse() && side < 2; ++side)
    if (isHalfOf(product.getOperand(side), x, which))
      return product.getOperand(1 - side);
  return {};
}

/// concat(a * cos - b * sin, a * sin + b * cos), for the halves a and b of x
///   ->  rotary(x, concat(cos, cos), concat(sin, sin))
static bool fuseRotaryOfHalves(Rewriter &r, ConcatOp joined) {
  int64_t last = joined.getType().getRank() - 1;
  auto first = joined.getInputs().front().getDefiningOp<SubOp>();
  auto second = joined.getInputs().back().getDefiningOp<AddOp>();
  auto term = first ? first.getLhs().getDefiningOp<MulOp>() : nullptr;
  if (!term || !second || joined.getInputs().size() != 2 ||
      joined.getAxis() != last)
    return false;
  for (Value operand : term.getOperands()) {
    auto slice = operand.getDefiningOp<SliceOp>();
    Value x = slice ? slice.getInput() : Value();
    Value cos = x ? factorOfHalf(term, x, 0) : x,
          sin = x ? factorOfHalf(first.getRhs(), x, 1) : x;
    if (!cos || !sin)
      continue;
    auto completes = [&](Value a, Value b) {
      return factorOfHalf(a, x, 0) == sin && factorOfHalf(b, x, 1) == cos;
    };
    if (!completes(second.getLhs(), second.getRhs()) &&
        !completes(second.getRhs(), second.getLhs()))
      return r.refuse("the two halves are not turned by one angle");
    if (!first->hasOneUse() || !second->hasOneUse())
      return r.refuse("an inner value has another user");
    auto twice = [&](Value half) {
      Expr stored = r(withoutBroadcast(half));
      Shape shape(stored.shape());
      shape.back() = shapeOf(half).back();
      stored = stored.broadcastTo(shape);
      return r.concat({stored, stored}, last).broadcastTo(shapeOf(x));
    };
    return r.replace(joined,
                     r.make<RotaryOp>(x.getType(), x, twice(cos), twice(sin)));
  }
  return false;
}

static bool fuseEitherRotary(Rewriter &r, Operation *op) {
  return on<AddOp, fuseRotary>(r, op) ||
         on<ConcatOp, fuseRotaryOfHalves>(r, op);
}

constexpr Rule rotary{"rotary", fuseEitherRotary,
                      needs<&Provider::rotaryEmbedding>};

} // namespace onnxc::optimize
