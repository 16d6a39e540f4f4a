// Quantized numbers: `real = (stored - zero) * scale`.

#include "passes/Lower/Families.h"
#include "passes/Lower/Rounding.h"

namespace onnxc::lower {

static Type singleType(Expr like) {
  return Float32Type::get(like.elementType().getContext());
}

Expr alongAxis(Expr parameter, int64_t rank, int64_t axis) {
  // With no such axis, a list can only be of one.
  if (product(parameter.shape()) == 1 || axis >= rank || axis < -rank)
    return parameter.reshape({});
  if (parameter.rank() > 1)
    return parameter;
  Shape shape(rank - resolveAxis(axis, rank), 1);
  shape.front() = parameter.dim(0);
  return parameter.reshape(shape);
}

Expr centered(Expr x, Expr zero, int64_t axis) {
  Type type = x.isFloat() ? singleType(x)
                          : IntegerType::get(x.elementType().getContext(), 32);
  if (!zero)
    return x.cast(type);
  return x.cast(type) -
         alongAxis(zero.cast(type), x.rank(), axis).broadcastTo(x.shape());
}

Expr quantize(Expr scaled, Expr zero, Type to, bool saturates) {
  bool isInteger = isa<IntegerType>(to);
  Expr x = isInteger ? round(scaled) : scaled;
  if (zero)
    x = x + zero.cast(x.elementType());
  if (!isInteger)
    return castNumbers(x, to, saturates);
  int bits = static_cast<int>(to.getIntOrFloatBitWidth()) -
             (to.isUnsignedInteger() ? 0 : 1);
  double limit = std::ldexp(1, bits);
  // NaN becomes the least value, as in ONNX Runtime. Its quantizer relies on
  // that for a mask of -inf, to which it gives an infinite scale.
  double least = to.isUnsignedInteger() ? 0 : -limit;
  x = select(x > least, x, least);
  if (bits <= 16)
    return min(x, limit - 1).cast(to);
  // The widest integers have a greatest value that no float holds.
  return select(x >= limit,
                std::get<Size>(graph::identityOf(Combiner::Min, to)),
                x.cast(to));
}

/// The scale or the zero point for each element of `x`.
static Expr forEachElement(Node &n, Expr parameter, Expr x) {
  int64_t block = n.count("block_size", 0);
  if (!parameter)
    return parameter;
  if (block == 0 || product(parameter.shape()) == 1)
    return alongAxis(parameter, x.rank(), n.integer("axis"))
        .broadcastTo(x.shape());
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  expectRank(parameter, x.rank());
  for (int64_t k : llvm::seq(x.rank()))
    n.b.require(parameter.dim(k), Relation::Equal,
                ceilDiv(x.dim(k), k == axis ? block : 1),
                "its blocks have a dimension of {0}, and need {1}");
  return n.b.map(x.shape(), [&](Indices i) {
    SmallVector<Expr> at(i);
    at[axis] = at[axis] / block;
    return parameter.read(at);
  });
}

static Results lowerQuantizeLinear(Node &n) {
  Type to =
      n.type("output_dtype", n[2] ? n[2].elementType()
                                  : n.b.getIntegerType(8, /*isSigned=*/false));
  if ((n[2] && n[2].elementType() != to) || isString(to) || to.isInteger(1))
    invalid("it cannot give {0}", describeType(to));
  Type precision = n.type("precision", n[1].elementType());
  Type wide = precision.isF64() ? precision : n.b.getF32Type();
  Expr scaled = n[0].cast(wide) / forEachElement(n, n[1].cast(wide), n[0]);
  if (precision.isF16() || precision.isBF16())
    scaled = scaled.cast(precision).cast(wide);
  return quantize(scaled, forEachElement(n, n[2], n[0]), to,
                  n.integer("saturate") != 0);
}

static Results lowerDequantizeLinear(Node &n) {
  Type to = n.type("output_dtype", isa<Float8E8M0FNUType>(n[1].elementType())
                                       ? n.b.getF32Type()
                                       : n[1].elementType());
  if (!isa<FloatType>(to) || to.getIntOrFloatBitWidth() < 16)
    invalid("it cannot give {0}", describeType(to));
  Expr scale = widened(n[1]);
  Expr x = centered(n[0], forEachElement(n, n[2], n[0]), 0)
               .cast(scale.elementType());
  return rounded(n.b, x * forEachElement(n, scale, n[0]), to);
}

static Results lowerDynamicQuantizeLinear(Node &n) {
  Expr x = n[0];
  Axes all = axesBetween(0, x.rank());
  // The rows come first, since threads can share those.
  auto extreme = [&](Combiner combiner) {
    return x.reduce(combiner, ArrayRef(all).take_back())
        .reduce(combiner, all)
        .reshape({});
  };
  Expr least = min(extreme(Combiner::Min), 0);
  Expr span = max(extreme(Combiner::Max), 0) - least;
  Expr scale = select(equal(span, 0), 1, span / 255);
  Type byte = n.b.getIntegerType(8, /*isSigned=*/false);
  Expr zero = quantize(-least / scale, {}, byte);
  return {quantize(x / scale, zero, byte), scale, zero};
}

Expr multiplyQuantized(const Node &n, Expr a, Expr aZero, Expr b, Expr bZero) {
  Expr lhs = centered(a, aZero, -2), rhs = centered(b, bZero, -1);
  Type type = lhs.isFloat() ? lhs.elementType() : rhs.elementType();
  return n.as("MatMul", {lhs.cast(type), rhs.cast(type)})[0];
}

static Results lowerQLinearMatMul(Node &n) {
  Expr sums =
      multiplyQuantized(n, n[0], n[2], n[3], n[5]).cast(n.b.getF32Type());
  auto scale = [&](size_t position, int64_t axis) {
    return alongAxis(widened(n[position]), sums.rank(), axis);
  };
  return quantize(sums * (scale(1, -2) * scale(4, -1) / scale(6, -2)),
                  alongAxis(n[7], sums.rank(), -2), n[7].elementType());
}

static Results lowerConvInteger(Node &n) {
  return n.as("Conv", {centered(n[0], n.scalar(2), 0), centered(n[1], n[3], 0)},
              n.options.getValue());
}

static Results lowerQLinearConv(Node &n) {
  Expr sums = n.as(
      "Conv", {centered(n[0], n.scalar(2), 0), centered(n[3], n[5], 0), n[8]},
      n.options.getValue())[0];
  Expr scale = n.scalar(1) * alongAxis(n[4], sums.rank(), 1) / n.scalar(6);
  return quantize(sums.cast(n.b.getF32Type()) * scale.broadcastTo(sums.shape()),
                  n.scalar(7), n[7].elementType());
}

static constexpr StringLiteral convolutionAttributes =
    "auto_pad=SAME_LOWER|SAME_UPPER|VALID *";
static constexpr Rule quantizationRules[] = {
    {"ConvInteger", convolutionAttributes, lowerConvInteger},
    {"DequantizeLinear", "axis block_size output_dtype", lowerDequantizeLinear},
    {"DynamicQuantizeLinear", "", lowerDynamicQuantizeLinear},
    {"MatMulInteger", "", FORMULA(multiplyQuantized(n, x, n[2], n[1], n[3]))},
    {"QLinearConv", convolutionAttributes, lowerQLinearConv},
    {"QLinearMatMul", "", lowerQLinearMatMul},
    {"QuantizeLinear", "axis block_size output_dtype precision saturate",
     lowerQuantizeLinear},
};
constexpr Family quantizationOps{"", Family::Moves, quantizationRules};

} // namespace onnxc::lower
