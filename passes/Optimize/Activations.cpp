// GELU and SiLU, and the bias before or the gate after them.

#include "passes/Optimize/Rule.h"

#include <numbers>

namespace onnxc::optimize {

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

/// `value` as a polynomial in `x`, however its sums and products are arranged.
static std::optional<Cubic> asCubic(Value value, Value x, int depth = 8) {
  if (value == x)
    return Cubic{0, 1};
  if (std::optional<double> number = realLiteral(value))
    return Cubic{*number};
  Operation *op = value.getDefiningOp();
  if (depth == 0 || !isa_and_nonnull<AddOp, MulOp, DivOp>(op) ||
      (isa<DivOp>(op) && !realLiteral(op->getOperand(1))))
    return std::nullopt;
  std::optional<Cubic> a = asCubic(op->getOperand(0), x, depth - 1);
  std::optional<Cubic> b = a ? asCubic(op->getOperand(1), x, depth - 1) : a;
  if (!b)
    return std::nullopt;

  Cubic result{};
  for (size_t i = 0; i < 4; ++i) {
    if (!isa<MulOp>(op))
      result[i] = isa<AddOp>(op) ? (*a)[i] + (*b)[i] : (*a)[i] / (*b)[0];
    for (size_t j = 0; j < 4 && isa<MulOp>(op); ++j)
      if (double term = (*a)[i] * (*b)[j]; i + j < 4)
        result[i + j] += term;
      else if (term != 0)
        return std::nullopt;
  }
  return result;
}

/// 0.5 * x * (1 + erf(x / sqrt(2)))                           ->  gelu(x)
/// 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3)))    ->  gelu_tanh(x)
static bool fuseGelu(Rewriter &r, Operation *root) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (!isa<MulOp, DivOp>(root))
    return false;
  // Equal but for the rounding of constants.
  double tolerance =
      typeOf(root->getResult(0)).getElementType().isF64() ? 1e-15 : 1e-6;
  auto isClose = [&](double a, double b) {
    return std::abs(a - b) <= tolerance * std::abs(b);
  };
  double half = 1;
  auto both = withoutScaling(root->getResult(0), half).getDefiningOp<MulOp>();
  for (unsigned side = 0; both && side < 2; ++side) {
    double factor = half;
    auto sum =
        withoutScaling(both.getOperand(side), factor).getDefiningOp<AddOp>();
    LiteralOp one = sum ? producerAndOther<LiteralOp>(sum).first : nullptr;
    Operation *curve = one ? otherOperand(sum, one).getDefiningOp() : nullptr;
    if (!isa_and_nonnull<ErfOp, TanhOp>(curve))
      continue;

    // x may itself be a multiple of something, so strip one scaling at a time.
    Value x = both.getOperand(1 - side);
    for (; !asCubic(curve->getOperand(0), x) || !isClose(factor, 0.5);) {
      auto scaling = matchScaling(x);
      if (!scaling)
        break;
      x = scaling->first;
      factor *= scaling->second;
    }
    std::optional<Cubic> argument = asCubic(curve->getOperand(0), x);
    if (!argument)
      return r.refuse("the curve is of another value than it multiplies");
    if (!isClose(factor, 0.5) && root->hasOneUse() &&
        isa<MulOp, DivOp>(*root->user_begin()))
      return false; // The half may be still to come.
    double slope = sqrt2 * inv_sqrtpi;
    Cubic expected = isa<ErfOp>(curve) ? Cubic{0, 1 / sqrt2}
                                       : Cubic{0, slope, 0, slope * 0.044715};
    if (!isClose(factor, 0.5) || realLiteral(one) != 1 ||
        !std::ranges::equal(*argument, expected, isClose))
      return r.refuse("a constant is not GELU's");
    if (!curve->hasOneUse() || !sum->hasOneUse())
      return r.refuse("the curve has another user");
    return r.replace(root,
                     r(x).activate(isa<ErfOp>(curve) ? Activation::Gelu
                                                     : Activation::GeluTanh));
  }
  return false;
}

/// x * sigmoid(x)  ->  silu(x)
static bool fuseSilu(Rewriter &r, MulOp mul) {
  auto [gate, x] = producerAndOther<SigmoidOp>(mul);
  if (!gate)
    return false;
  if (gate.getInput() != x)
    return r.refuse("the sigmoid is of another value than it multiplies");
  if (!gate->hasOneUse())
    return r.refuse("the sigmoid has another user");
  return r.replace(mul, r(x).activate(Activation::Silu));
}

/// The input of `value = input x weights (+ bias)`, or null.
static Value projectedFrom(Value value) {
  auto product = value.getDefiningOp<MatMulOp>();
  if (auto sum = value.getDefiningOp<AddOp>())
    product = producerAndOther<MatMulOp>(sum).first;
  return product ? product.getLhs() : Value();
}

/// f(x * A) * (x * B)  ->  one op for f and the product
static bool fuseGate(Rewriter &r, MulOp mul) {
  auto [gate, factor] = producerAndOther<ActivateOp>(mul);
  if (!gate || gate.getFactor() || !projectedFrom(factor))
    return false;
  if (projectedFrom(gate.getInput()) != projectedFrom(factor))
    return r.refuse("the gate and the value are not projections of one input");
  if (!gate->hasOneUse())
    return r.refuse("the gate has another user");
  return r.replace(mul,
                   r.make<ActivateOp>(mul.getType(), gate.getFunction(),
                                      gate.getInput(), gate.getBias(), factor));
}

/// gelu(x + bias)  ->  one op
static bool fuseBias(Rewriter &r, ActivateOp op) {
  auto sum = op.getInput().getDefiningOp<AddOp>();
  if (!sum || op.getBias() || op.getFunction() == Activation::Silu ||
      shapeOf(op).empty())
    return false;
  for (Value bias : {sum.getRhs(), sum.getLhs()}) {
    if (!matchVectorAlong(bias, typeOf(bias).getRank() - 1))
      continue;
    if (!sum->hasOneUse())
      return r.refuse("the sum has another user");
    return r.replace(op, r.make<ActivateOp>(op.getType(), op.getFunction(),
                                            otherOperand(sum, bias), bias,
                                            op.getFactor()));
  }
  return r.refuse("what is added is not a vector along the last axis");
}

constexpr Rule gelu{"gelu", fuseGelu, needs<&Provider::activations>};
constexpr Rule silu{"silu", on<MulOp, fuseSilu>, needs<&Provider::activations>};
constexpr Rule gatedMlp{"gated-mlp", on<MulOp, fuseGate>,
                        needs<&Provider::activations>};
constexpr Rule biasGelu{"bias-gelu", on<ActivateOp, fuseBias>,
                        needs<&Provider::activations>};

} // namespace onnxc::optimize
