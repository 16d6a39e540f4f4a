// Random numbers. Each time that a node runs it draws one key from the context,
// and an element is a hash of that and its position. So no thread shares a
// state, and the numbers do not depend on how the work is dealt out.

#include "passes/Lower/Families.h"

#include <numbers>

namespace onnxc::lower {

/// From zero up to, but never, one; in f64 if `like` is, and else in f32.
static Expr uniform(Node &n, ArrayRef<Size> shape, Type like) {
  // A seed is a float for some ops and an integer for others.
  auto real = dyn_cast_or_null<FloatAttr>(n.attribute("seed"));
  int64_t seed = real ? llvm::bit_cast<int64_t>(real.getValueAsDouble())
                 : n.attribute("seed") ? n.integer("seed")
                                       : 0;
  int64_t hasSeed = n.attribute("seed") ? 1 : 0;
  Expr key =
      n.b.call(Purity::Call, "draw", {}, TensorType::get({}, n.b.getI64Type()),
               Shape{seed, hasSeed})[0];
  FloatType type = like.isF64() ? n.b.getF64Type() : n.b.getF32Type();
  int digits = static_cast<int>(type.getFPMantissaWidth());
  Expr all = n.b.map(product(shape), [&](Indices i) {
    // SplitMix64
    Expr x = key.read({}) + i[0] * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return ((x ^ (x >> 31)) >> (64 - digits)).cast(type) *
           std::ldexp(1, -digits);
  });
  return all.reshape(shape);
}

static Expr drawUniform(Node &n, ArrayRef<Size> shape, Type type) {
  return uniform(n, shape, type) * (n.real("high") - n.real("low")) +
         n.real("low");
}

/// Box and Muller's transform.
static Expr drawNormal(Node &n, ArrayRef<Size> shape, Type type) {
  Expr radius = sqrt(log(1 - uniform(n, shape, type)) * -2);
  return radius * cos(uniform(n, shape, type) * (2 * std::numbers::pi)) *
             n.real("scale") +
         n.real("mean");
}

/// With an input it takes that one's shape, and by default its type.
template <Expr (*draw)(Node &, ArrayRef<Size>, Type)>
static Results lowerDraw(Node &n) {
  Type type = n.type("dtype", n[0] ? n[0].elementType() : n.b.getF32Type());
  if (!isa<FloatType>(type) || type.getIntOrFloatBitWidth() < 16)
    invalid("it cannot give {0}", describeType(type));
  Shape shape =
      n[0] ? Shape(n[0].shape()) : n.b.asShape(Shape(n.integers("shape")));
  if (isAbsurd(shape))
    invalid("a tensor of shape {0} is too large", toString(shape));
  return draw(n, shape, type).cast(type);
}

static Results lowerBernoulli(Node &n) {
  Expr chance = widened(n[0]);
  Type type = n.numberType("dtype", n[0].elementType());
  return castNumbers(uniform(n, chance.shape(), chance.elementType()) < chance,
                     type, /*saturates=*/true);
}

/// A class is the number of running totals that a point on the whole has
/// passed.
static Results lowerMultinomial(Node &n) {
  expectRank(n[0], 2);
  Type type = n.type("dtype");
  if (!type.isSignlessInteger(32) && !type.isSignlessInteger(64))
    invalid("it cannot give {0}", describeType(type));
  Expr logits = n[0].cast(n.b.getF64Type());
  Size batch = logits.dim(0), classes = logits.dim(1);
  n.b.require(1, Relation::AtMost, classes, "it has no classes");
  Expr totals = exp(logits - logits.reduce(Combiner::Max, 1))
                    .unsqueeze(2)
                    .scan(Combiner::Sum)
                    .take(2, 0);
  Expr points =
      uniform(n, {batch, n.count("sample_size", 0)}, logits.elementType()) *
      totals.slice(1, classes - 1, 1);
  return n.b.map(points.shape(), [&](Indices i) {
    return n.b.fold(Combiner::Sum, classes - 1, [&](Indices k) {
      return (totals.read({i[0], k[0]}) <= points.read(i)).cast(type);
    });
  });
}

static Results lowerDropout(Node &n) {
  Expr trains = n.scalar(2);
  if (!trains || graph::evaluateAt(trains, 0) == graph::Number(Size(0)))
    return {n[0], n.b.filled(TensorType::get(n[0].shape(), n.b.getI1Type()),
                             Size(1))};
  Expr x = widened(n[0]);
  Expr ratio = select(trains,
                      n[1] ? n.scalar(1).cast(x.elementType())
                           : n.number(x.elementType(), 0.5),
                      0);
  n.requireAll((ratio >= 0) & (ratio < 1), "its ratio is not from 0 up to 1");
  Expr keeps = uniform(n, x.shape(), x.elementType()) >= ratio;
  return {select(keeps, x / (1 - ratio), 0).cast(n[0].elementType()), keeps};
}

static constexpr Rule randomRules[] = {
    {"Bernoulli", "*", lowerBernoulli},
    {"Dropout", "seed", lowerDropout, "Training mode only from opset 12"},
    {"Multinomial", "*", lowerMultinomial},
    {"RandomNormal", "*", lowerDraw<drawNormal>},
    {"RandomNormalLike", "*", lowerDraw<drawNormal>},
    {"RandomUniform", "*", lowerDraw<drawUniform>},
    {"RandomUniformLike", "*", lowerDraw<drawUniform>},
};
constexpr Family randomOps{"", Family::Moves, randomRules};

} // namespace onnxc::lower
