// Ops that make a tensor from attributes or from a shape.

#include "passes/Lower/Families.h"
#include <cmath>

namespace onnxc::lower {

static Results lowerConstant(Node &n) {
  if (n.options.size() != 1)
    invalid("it has {0} values, and needs exactly one", n.options.size());
  return n.constant(n.options.begin()->getValue());
}

static Results lowerConstantOfShape(Node &n) {
  Attribute value = n.attribute("value");
  return (value ? n.constant(value).reshape({})
                : n.number(n.b.getF32Type(), 0.0))
      .broadcastTo(n.b.asShape(n.sizes(0)));
}

static Results lowerEyeLike(Node &n) {
  expectRank(n[0], 2);
  Type type = n.numberType("dtype", n[0].elementType());
  return n.b.map(n[0].shape(), [&](Indices i) {
    return equal(i[1] - i[0], n.integer("k")).cast(type);
  });
}

static Expr sizesTensor(Node &n, ArrayRef<Size> shape, ArrayRef<Size> sizes) {
  return n.b.tensorOf(TensorType::get(shape, n.b.getI64Type()),
                      llvm::to_vector_of<graph::Number>(sizes));
}

static Results lowerShape(Node &n) {
  int64_t rank = n[0].rank();
  auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t end = n.attribute("end") ? position(n.integer("end")) : rank;
  Shape sizes =
      pick(n[0].shape(), axesBetween(position(n.integer("start")), end));
  return sizesTensor(n, Size(std::ssize(sizes)), sizes);
}

static Results lowerSize(Node &n) {
  return sizesTensor(n, {}, product(n[0].shape()));
}

/// A scalar as an integer tensor, if it is one or was made from one. The length
/// of a range that counts up to a dimension in floats then stays a formula.
static Expr asWholeNumber(Node &n, Expr x) {
  if (!x.isFloat())
    return x;
  std::optional<graph::Number> known = graph::evaluateAt(x, 0);
  if (double real = known ? std::get<double>(*known) : NAN;
      std::abs(real) < 0x1p24 && real == std::floor(real))
    return n.number(n.b.getI64Type(), Size(static_cast<int64_t>(real)));
  Value origin = graph::originOf(x, 0).first;
  auto cast = origin.getDefiningOp<graph::CastOp>();
  if (!cast || isNarrowFloat(x.elementType()) ||
      typeOf(origin).getNumElements() != 1 ||
      !graph::elementTypeOf(cast.getInput().getType()).isSignlessInteger(64))
    return {};
  return n.b(cast.getInput());
}

/// For integers of any size: the distance between two fits 64 unsigned bits.
static Size countSteps(Node &n, Expr start, Expr limit, Expr delta) {
  Type natural = n.b.getIntegerType(64, /*isSigned=*/false);
  n.requireAll(logicalNot(equal(delta, 0)), "its delta is zero");
  Expr ascends = delta > 0;
  Expr low = select(ascends, start, limit),
       high = select(ascends, limit, start);
  Expr stride = max(select(ascends, delta, -delta).cast(natural), 1);
  Expr steps = select(low < high, ((high - low).cast(natural) - 1) / stride + 1,
                      n.number(natural, Size(0)));
  constexpr auto most = static_cast<int64_t>(maxElements);
  n.requireAll(steps < most, "its length is too large");
  return n.b.countOf(steps, most);
}

static Size rangeLength(Node &n, ArrayRef<Expr> operands) {
  auto whole = llvm::map_to_vector(operands,
                                   [&](Expr x) { return asWholeNumber(n, x); });
  if (!llvm::all_of(whole, [](Expr x) { return static_cast<bool>(x); })) {
    Expr steps = ceil((widened(operands[1]) - widened(operands[0])) /
                      widened(operands[2]));
    n.requireAll(abs(steps) < maxElements,
                 "its length is not a number, or too large");
    return n.b.countOf(max(steps, 0), static_cast<int64_t>(maxElements));
  }
  for (Expr &x : whole)
    x = x.cast(n.b.getI64Type()).reshape({});
  auto moderate = llvm::map_to_vector(whole, [](Expr x) -> std::optional<Size> {
    std::optional<graph::Number> known = graph::evaluateAt(x, 0);
    if (!known)
      return std::nullopt;
    auto [lo, hi] = std::get<Size>(*known).bounds();
    // A product of dimensions is below its bound, or the run fails anyway.
    bool isSafe = std::max(-lo, hi) <= maxElements || lo != hi;
    return isSafe ? std::optional(std::get<Size>(*known)) : std::nullopt;
  });
  // Counting up to a number from data, the length is the symbol that other
  // nodes have for it. If that saturates, the result is too large.
  if (!moderate[1] && moderate[0] == Size(0) && moderate[2] == Size(1))
    return n.b.asShape(max(n.b.sizesOf(whole[1])[0], 0))[0];
  if (llvm::is_contained(moderate, std::nullopt))
    return countSteps(n, whole[0], whole[1], whole[2]);

  Size span = moderate[1].value_or(0) - moderate[0].value_or(0),
       delta = moderate[2].value_or(0), magnitude = max(delta, -delta);
  n.b.require(1, Relation::AtMost, magnitude, "its delta is zero");
  Size length =
      max(0, ceilDiv(choose(isBelow(delta, 0), -span, span), magnitude));
  return delta.isStatic() ? length : n.b.name(length);
}

static Results lowerRange(Node &n) {
  Size length = rangeLength(n, {n.scalar(0), n.scalar(1), n.scalar(2)});
  Expr start = widened(n.scalar(0)), delta = widened(n.scalar(2));
  return n.b.map(length, [&](Indices i) {
    return (start.read({}) + i[0].cast(start.elementType()) * delta.read({}))
        .cast(n[0].elementType());
  });
}

static constexpr Rule constantRules[] = {
    {"Constant", "*", lowerConstant},
    {"ConstantOfShape", "value", lowerConstantOfShape},
    {"EyeLike", "dtype k", lowerEyeLike},
    {"Range", "stash_type", lowerRange},
    {"Shape", "start end", lowerShape},
    {"Size", "", lowerSize},
};
constexpr Family constantOps{"", Family::Moves, constantRules};

} // namespace onnxc::lower
