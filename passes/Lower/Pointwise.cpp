// Arithmetic, logic, casts and activations.

#include "lib/Support/ElementType.h"
#include "passes/Lower/Node.h"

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

/// A rule that is one expression in the first input `x` and the node `n`.
#define FORMULA(expression)                                                    \
  [](Node &n) -> Results {                                                     \
    Expr x = n[0];                                                             \
    return (expression);                                                       \
  }

static Expr integerPower(Expr x, int64_t exponent) {
  if (exponent == 1)
    return x;
  Expr root = integerPower(x, exponent / 2);
  return exponent % 2 ? root * root * x : root * root;
}

static Results lowerPow(Node &n) {
  Expr x = n[0].broadcastTo(n.b.broadcastShapes(n[0].shape(), n[1].shape()));
  if (std::optional<Number> known = literalValue(n[1])) {
    const auto *size = std::get_if<Size>(&*known);
    double exponent = size ? size->bounds().lo : std::get<double>(*known);
    if (exponent >= 1 && exponent <= 8 && exponent == std::floor(exponent))
      return integerPower(x, static_cast<int64_t>(exponent));
  }
  return Expr::apply<PowOp>(x, n[1].cast(x.elementType()));
}

/// With fmod the result has the sign of the dividend, and else of the divisor.
static Results lowerMod(Node &n) {
  if (n[0].isFloat())
    unsupported("it is not implemented for floats");
  Expr rest = n[0] % n[1];
  if (n.integer("fmod"))
    return rest;
  Expr signsDiffer = ((rest < 0) & (n[1] > 0)) | ((rest > 0) & (n[1] < 0));
  return select(signsDiffer, rest + n[1], rest);
}

static Results lowerCast(Node &n) {
  const ElementType *to = ElementType::find(n.integer("to"));
  if (!to)
    invalid("it casts to the unknown type {0}", n.integer("to"));
  if (!to->isSupported())
    unsupported("the type {0} is not implemented", to->name);
  return n[0].cast(to->get(n.b.getContext()));
}

static Results lowerClip(Node &n) {
  Expr x = n[1] ? max(n[0], n.scalar(1)) : n[0];
  return n[2] ? min(x, n.scalar(2)) : x;
}

static Results lowerDropout(Node &n) {
  if (n[2] && literalValue(n[2]) != Number(Size(0)))
    unsupported("training mode is not implemented");
  return {n[0],
          n.b.filled(TensorType::get(n[0].shape(), n.b.getI1Type()), Size(1))};
}

static Results lowerGelu(Node &n) {
  return n[0].activate(n.string("approximate") == "tanh" ? Activation::GeluTanh
                                                         : Activation::Gelu);
}

static Results lowerIsInf(Node &n) {
  Expr result =
      n.b.filled(TensorType::get(n[0].shape(), n.b.getI1Type()), Size(0));
  if (n.integer("detect_positive"))
    result = result | equal(n[0], HUGE_VAL);
  if (n.integer("detect_negative"))
    result = result | equal(n[0], -HUGE_VAL);
  return result;
}

static Expr hardSigmoid(Expr x, double alpha, double beta) {
  return min(max(x * alpha + beta, 0), 1);
}

/// log(1 + exp(x)), which neither overflows nor loses a small exp(x).
static Expr softplus(Expr x) {
  Expr small = exp(-abs(x)), sum = small + 1;
  return max(x, 0) + select(equal(sum, 1), small, log(sum) * small / (sum - 1));
}

/// exp(x) - 1 for x <= 0, with no cancellation near zero.
static Expr expMinusOne(Expr x) { return tanh(x * 0.5) * (exp(x) + 1); }

ArrayRef<Rule> pointwiseRules() {
  static constexpr Rule rules[] = {
      {"Abs", "", unary<AbsOp>},
      {"Add", "", chain<AddOp>},
      {"And", "", chain<AndOp>},
      {"BitwiseAnd", "", chain<AndOp>},
      {"BitwiseNot", "", FORMULA(Expr::apply<XorOp>(x, -1))},
      {"BitwiseOr", "", chain<OrOp>},
      {"BitwiseXor", "", chain<XorOp>},
      // The last two attributes concern only casts to 8-bit floats.
      {"Cast", "to saturate round_mode", lowerCast},
      {"CastLike", "saturate round_mode", FORMULA(x.cast(n[1].elementType()))},
      {"Ceil", "", unary<CeilOp>},
      {"Celu", "alpha",
       FORMULA(select(x < 0, expMinusOne(x / n.real("alpha")) * n.real("alpha"),
                      x))},
      {"Clip", "", lowerClip},
      {"Cos", "", unary<CosOp>},
      {"Div", "", chain<DivOp>},
      {"Dropout", "seed", lowerDropout},
      {"Elu", "alpha",
       FORMULA(select(x < 0, expMinusOne(x) * n.real("alpha"), x))},
      {"Equal", "", chain<EqualOp>},
      {"Erf", "", unary<ErfOp>},
      {"Exp", "", unary<ExpOp>},
      {"Floor", "", unary<FloorOp>},
      {"Gelu", "approximate=tanh", lowerGelu},
      {"Greater", "", FORMULA(x > n[1])},
      {"GreaterOrEqual", "", FORMULA(x >= n[1])},
      {"HardSigmoid", "alpha beta",
       FORMULA(hardSigmoid(x, n.real("alpha"), n.real("beta")))},
      {"HardSwish", "", FORMULA(x * hardSigmoid(x, 1.0 / 6, 0.5))},
      {"Identity", "", FORMULA(x)},
      {"IsInf", "detect_negative detect_positive", lowerIsInf},
      {"IsNaN", "", FORMULA(logicalNot(equal(x, x)))},
      {"LeakyRelu", "alpha", FORMULA(select(x < 0, x * n.real("alpha"), x))},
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
      {"PRelu", "", FORMULA(select(x < 0, x * n[1].broadcastTo(x.shape()), x))},
      {"Pow", "", lowerPow},
      {"Reciprocal", "", FORMULA(1 / x)},
      {"Relu", "", FORMULA(max(x, 0))},
      {"Round", "", unary<RoundOp>},
      {"Selu", "alpha gamma",
       FORMULA(select(x > 0, x, expMinusOne(x) * n.real("alpha")) *
               n.real("gamma"))},
      {"Sigmoid", "", unary<SigmoidOp>},
      {"Sign", "", FORMULA(select(x > 0, 1, select(x < 0, -1, x)))},
      {"Sin", "", unary<SinOp>},
      {"Softplus", "", FORMULA(softplus(x))},
      {"Softsign", "", FORMULA(x / (abs(x) + 1))},
      {"Sqrt", "", unary<SqrtOp>},
      {"Sub", "", chain<SubOp>},
      {"Sum", "", chain<AddOp>},
      {"Swish", "alpha", FORMULA(x * sigmoid(x * n.real("alpha")))},
      {"Tanh", "", unary<TanhOp>},
      {"ThresholdedRelu", "alpha", FORMULA(select(x > n.real("alpha"), x, 0))},
      {"Where", "", FORMULA(select(x, n[1], n[2]))},
      {"Xor", "", chain<XorOp>},
  };
  return rules;
}

#undef FORMULA

} // namespace onnxc::lower
