// Arithmetic, logic and activations.

#include "passes/Lower/Families.h"
#include <numbers>

namespace onnxc::lower {

using namespace graph;

template <typename Op>
static Results unary(Node &n) {
  return Expr::apply<Op>(n[0]);
}

/// Combines any number of inputs from left to right.
template <typename Op>
static Results chain(Node &n) {
  Expr result = n[0];
  for (Expr input : n.inputs.drop_front())
    result = Expr::apply<Op>(result, input);
  return result;
}

static Expr integerPower(Expr x, int64_t exponent) {
  if (exponent == 1)
    return x;
  Expr root = integerPower(x, exponent / 2);
  return exponent % 2 ? root * root * x : root * root;
}

/// By squaring. From an exponent of 64 on, only a base of 0 or ±1 does not
/// overflow, and for those only the parity counts.
static Expr powerOfIntegers(Expr x, Expr exponent) {
  Expr steps =
      select((exponent >= 0) & (exponent < 64), exponent, (exponent & 1) + 62);
  Expr result = select(equal(steps & 1, 0), 1, x), square = x;
  for (int bit = 2; bit < 64; bit *= 2) {
    square = square * square;
    result = select(equal(steps & bit, 0), result, result * square);
  }
  return select((exponent < 0) & (abs(x) > 1), 0, result);
}

static Results lowerPow(Node &n) {
  Expr x = n[0].broadcastTo(n.b.broadcastShapes(n[0].shape(), n[1].shape()));
  if (std::optional<Number> known = literalValue(n[1])) {
    const auto *size = std::get_if<Size>(&*known);
    double exponent = size ? size->bounds().lo : std::get<double>(*known);
    if (exponent >= 1 && exponent <= 8 && exponent == std::floor(exponent))
      return integerPower(x, static_cast<int64_t>(exponent));
  }
  if (x.isFloat()) {
    Expr power = pow(x, n[1].cast(x.elementType()));
    // As a float, a large exponent that is odd becomes even.
    return n[1].isFloat()
               ? power
               : select((x < 0) & equal(n[1] & 1, 1), -abs(power), power);
  }
  if (!n[1].isFloat())
    return powerOfIntegers(x, n[1].cast(n.b.getI64Type()));
  // A result that should be whole must not be truncated to the one below.
  Expr real = pow(x.cast(n.b.getF64Type()), n[1].cast(n.b.getF64Type()));
  return select(abs(real - round(real)) < abs(real) * 1e-13, round(real), real)
      .cast(x.elementType());
}

/// Whether an integer divisor is made of sizes that are not zero in any run
/// that gets this far.
static bool requireNonZero(Node &n, Expr divisor, const Size &divisions) {
  std::optional<Number> only = literalValue(divisor);
  std::optional<SmallVector<Number>> known =
      only ? SmallVector<Number>{*only} : evaluate(divisor);
  if (!known || llvm::is_contained(*known, Number(Size(0))))
    return false;
  for (const Number &number : *known)
    if (const Size &size = std::get<Size>(number); !size.isStatic())
      n.b.require(min(divisions, 1), Relation::AtMost, max(size, -size),
                  "it divides an integer by zero");
  return true;
}

/// A quotient or a remainder. An integer divisor of zero fails the run.
template <typename Op>
static Expr divide(Node &n) {
  Expr result = Expr::apply<Op>(n[0], n[1]);
  if (result.isFloat() || requireNonZero(n, n[1], product(result.shape())))
    return result;
  if (auto op = Value(result).getDefiningOp<Op>())
    op->setAttr(checkedDivisorAttr, n.b.getStringAttr(n.name()));
  return result;
}

/// With fmod the result has the sign of the dividend, and else of the divisor.
static Results lowerMod(Node &n) {
  Expr rest = divide<RemOp>(n);
  if (n.integer("fmod"))
    return rest;
  Expr signsDiffer = ((rest < 0) & (n[1] > 0)) | ((rest > 0) & (n[1] < 0));
  return select(signsDiffer, rest + n[1], rest);
}

static Results lowerClip(Node &n) {
  Expr x = n[1] ? max(n[0], n.scalar(1)) : n[0];
  return n[2] ? min(x, n.scalar(2)) : x;
}

static Results lowerGelu(Node &n) {
  return n[0].activate(n.string("approximate") == "tanh" ? Activation::GeluTanh
                                                         : Activation::Gelu);
}

static Expr hardSigmoid(Expr x, double alpha, double beta) {
  return min(max(x * alpha + beta, 0), 1);
}

/// log(1 + x), which does not lose a small x.
static Expr logOnePlus(Expr x) {
  Expr sum = x + 1;
  return select(equal(sum, 1) | equal(sum, HUGE_VAL), x,
                log(sum) * (x / (sum - 1)));
}

/// log(1 + exp(x)), which does not overflow.
static Expr softplus(Expr x) { return max(x, 0) + logOnePlus(exp(-abs(x))); }

/// exp(x) - 1, with no cancellation near zero.
static Expr expMinusOne(Expr x) { return tanh(x * 0.5) * (exp(x) + 1); }

/// In two factors, because exp(x) overflows before this does.
static Expr hyperbolicCosine(Expr x) {
  Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 / root / root;
}

/// log(x + sqrt(x^2 + d)), given what that has over log(1) where x is small.
static Expr inverseHyperbolic(Expr x, Expr excess) {
  return select(x > 1e9, log(x) + std::numbers::ln2, logOnePlus(excess));
}

static Results lowerAsinh(Node &n) {
  Expr x = abs(n[0]),
       y = inverseHyperbolic(x, x + x * x / (sqrt(x * x + 1) + 1));
  return select(n[0] < 0, -y, y);
}

static Results lowerAtanh(Node &n) {
  Expr x = abs(n[0]), y = logOnePlus(x * 2 / (1 - x)) * 0.5;
  return select(n[0] < 0, -y, y);
}

/// The standard allows integers where a function needs floats.
static Results lowerErf(Node &n) {
  return n[0].isFloat()
             ? erf(n[0])
             : erf(n[0].cast(n.b.getF64Type())).cast(n[0].elementType());
}

static Results lowerShrink(Node &n) {
  Expr x = n[0].isFloat() ? n[0] : n[0].cast(n.b.getF64Type());
  double limit = n.real("lambd"), bias = n.real("bias");
  return select(x < -limit, x + bias, select(x > limit, x - bias, 0))
      .cast(n[0].elementType());
}

static constexpr Rule pointwiseRules[] = {
    {"Abs", "", unary<AbsOp>},
    {"Acos", "", FORMULA(atan(sqrt((1 - x) / (1 + x))) * 2)},
    {"Acosh", "",
     FORMULA(select(x < 1, NAN,
                    inverseHyperbolic(x, x - 1 + sqrt((x - 1) * (x + 1)))))},
    {"Add", "", chain<AddOp>},
    {"Affine", "alpha beta", FORMULA(x * n.real("alpha") + n.real("beta"))},
    {"And", "", chain<AndOp>},
    {"Asin", "", FORMULA(atan(x / sqrt((1 - x) * (1 + x))))},
    {"Asinh", "", lowerAsinh},
    {"Atan", "", unary<AtanOp>},
    {"Atanh", "", lowerAtanh},
    {"BitShift", "direction=LEFT|RIGHT",
     FORMULA(n.string("direction") == "LEFT" ? x << n[1] : x >> n[1])},
    {"BitwiseAnd", "", chain<AndOp>},
    {"BitwiseNot", "", FORMULA(Expr::apply<XorOp>(x, -1))},
    {"BitwiseOr", "", chain<OrOp>},
    {"BitwiseXor", "", chain<XorOp>},
    {"Ceil", "", unary<CeilOp>},
    {"Celu", "alpha",
     FORMULA(
         select(x < 0, expMinusOne(x / n.real("alpha")) * n.real("alpha"), x))},
    {"Clip", "", lowerClip},
    {"Cos", "", unary<CosOp>},
    {"Cosh", "", FORMULA(hyperbolicCosine(x))},
    {"Div", "", [](Node &n) -> Results { return divide<DivOp>(n); }},
    {"Elu", "alpha",
     FORMULA(select(x < 0, expMinusOne(x) * n.real("alpha"), x))},
    {"Equal", "", chain<EqualOp>},
    {"Erf", "", lowerErf},
    {"Exp", "", unary<ExpOp>},
    {"Floor", "", unary<FloorOp>},
    {"Gelu", "approximate=tanh", lowerGelu},
    {"Greater", "", FORMULA(x > n[1])},
    {"GreaterOrEqual", "", FORMULA(x >= n[1])},
    {"HardSigmoid", "alpha beta",
     FORMULA(hardSigmoid(x, n.real("alpha"), n.real("beta")))},
    {"HardSwish", "", FORMULA(x * hardSigmoid(x, 1.0 / 6, 0.5))},
    {"IsNaN", "", FORMULA(isNaN(x))},
    {"LeakyRelu", "alpha", FORMULA(select(x < 0, x *n.real("alpha"), x))},
    {"Less", "", chain<LessOp>},
    {"LessOrEqual", "", chain<AtMostOp>},
    {"Log", "", unary<LogOp>},
    {"Max", "", chain<MaxOp>},
    {"Mean", "",
     [](Node &n) -> Results { return chain<AddOp>(n)[0] / n.inputs.size(); }},
    {"Min", "", chain<MinOp>},
    {"Mish", "", FORMULA(x * tanh(softplus(x)))},
    {"Mod", "fmod", lowerMod},
    {"Mul", "", chain<MulOp>},
    {"Neg", "", unary<NegOp>},
    {"Not", "", FORMULA(logicalNot(x))},
    {"Or", "", chain<OrOp>},
    {"PRelu", "", FORMULA(select(x < 0, x *n[1].broadcastTo(x.shape()), x))},
    {"ParametricSoftplus", "alpha beta",
     FORMULA(softplus(x * n.real("beta")) * n.real("alpha"))},
    {"Pow", "", lowerPow},
    {"Reciprocal", "", FORMULA(1 / x)},
    {"Relu", "", FORMULA(max(x, 0))},
    {"Round", "", unary<RoundOp>},
    {"Scale", "scale", FORMULA(x * n.real("scale"))},
    {"ScaledTanh", "alpha beta",
     FORMULA(tanh(x * n.real("beta")) * n.real("alpha"))},
    {"Selu", "alpha gamma",
     FORMULA(select(x > 0, x, expMinusOne(x) * n.real("alpha")) *
             n.real("gamma"))},
    {"Shrink", "bias lambd", lowerShrink},
    {"Sigmoid", "", unary<SigmoidOp>},
    {"Sign", "", FORMULA(select(x > 0, 1, select(x < 0, -1, x)))},
    {"Sin", "", unary<SinOp>},
    {"Sinh", "", FORMULA(tanh(x) * hyperbolicCosine(x))},
    {"Softplus", "", FORMULA(softplus(x))},
    {"Softsign", "", FORMULA(x / (abs(x) + 1))},
    {"Sqrt", "", unary<SqrtOp>},
    {"Sub", "", chain<SubOp>},
    {"Sum", "", chain<AddOp>},
    {"Swish", "alpha", FORMULA(x * sigmoid(x * n.real("alpha")))},
    {"Tan", "", FORMULA(sin(x) / cos(x))},
    {"Tanh", "", unary<TanhOp>},
    {"ThresholdedRelu", "alpha", FORMULA(select(x > n.real("alpha"), x, 0))},

    {"Xor", "", chain<XorOp>},
};
constexpr Family pointwiseOps{"", Family::Computes, pointwiseRules};

} // namespace onnxc::lower
