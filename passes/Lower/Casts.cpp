// Changes of element type, and choices between elements of any type.

#include "passes/Lower/Families.h"
#include "passes/Lower/Rounding.h"

namespace onnxc::lower {

static Expr bitsOf(Expr x) {
  Type type = x.elementType();
  return x.bitcast(
      IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth()));
}

Expr orderedKeys(graph::Builder &b, Expr x) {
  x = widened(x);
  Type type = x.elementType();
  if (type.isUnsignedInteger(64))
    return bitsOf(x) ^ INT64_MIN;
  if (!x.isFloat())
    return x.cast(b.getI64Type());
  // The bits of a negative float grow as it falls.
  int64_t greatest = llvm::maxIntN(type.getIntOrFloatBitWidth());
  Expr bits = bitsOf(x);
  return select(isNaN(x), greatest,
                select(x < 0, bits ^ greatest, select(x > 0, bits, 0)));
}

/// A float that has only an exponent, which is rounded `up`, `down` or to the
/// `nearest`.
static Expr castToExponent(Expr x, Type to, bool saturates,
                           StringRef rounding) {
  constexpr int64_t one = int64_t{1} << 52, nan = 255;
  MLIRContext *context = to.getContext();
  x = x.cast(Float64Type::get(context));
  int64_t carry = rounding == "up" ? one - 1 : rounding == "down" ? 0 : one / 2;
  Expr code = ((bitsOf(abs(x)) + carry) >> 52) - (1023 - 127);
  code = saturates ? min(max(code, 0), nan - 1)
                   : select(code < 0, nan, min(code, nan));
  return select(isNaN(x), nan, code)
      .cast(IntegerType::get(context, 8))
      .bitcast(to);
}

Expr castNumbers(Expr x, Type to, bool saturates) {
  if (x.elementType() == to)
    return x;
  if (isa<Float8E8M0FNUType>(to))
    return castToExponent(x, to, saturates, "up");
  auto real = dyn_cast<FloatType>(to);
  if (!real || real.getWidth() != 8 || !saturates)
    return x.cast(to);
  double largest =
      APFloat::getLargest(real.getFloatSemantics()).convertToDouble();
  x = x.isFloat() ? widened(x) : x.cast(Float32Type::get(to.getContext()));
  return min(max(x, -largest), largest).cast(to);
}

/// The widest of its kind, in which the runtime reads and writes text.
static Type textualType(graph::Builder &b, Type type) {
  if (type.isUnsignedInteger(64))
    return type;
  return isa<FloatType>(type) ? Type(b.getF64Type()) : b.getI64Type();
}

static Expr castAny(Node &n, Type to) {
  Expr x = n[0];
  auto convert = [&](StringRef routine, Expr from, Type result) {
    return n.b.call(Purity::Run, routine, from,
                    TensorType::get(x.shape(), result))[0];
  };
  if (x.elementType() == to)
    return x;
  if (isString(to))
    return convert("format",
                   x.isFloat() ? widened(x)
                               : x.cast(textualType(n.b, x.elementType())),
                   to);
  if (isString(x.elementType()))
    x = convert("parse", x,
                to.isInteger(1) ? n.b.getF64Type() : textualType(n.b, to));
  if (Expr wide = unrounded(n.b, x))
    x = wide;
  bool saturates = n.integer("saturate") != 0;
  return isa<Float8E8M0FNUType>(to)
             ? castToExponent(x, to, saturates, n.string("round_mode"))
             : castNumbers(x, to, saturates);
}

/// A bool has eight bits here.
static Results lowerBitCast(Node &n) {
  Type from = n[0].elementType(), to = n.type("to"), byte = n.b.getI8Type();
  if (isString(to) ||
      ElementType::find(from)->bits != ElementType::find(to)->bits)
    invalid("it cannot take the bits of {0} as {1}", describeType(from),
            describeType(to));
  Expr x = from.isInteger(1) ? n[0].cast(byte) : n[0];
  return to.isInteger(1) ? x.bitcast(byte).cast(to) : x.bitcast(to);
}

/// Models ask this to learn whether a result fits its type, so a half is
/// rounded first.
static Results lowerIsInf(Node &n) {
  Expr x = widened(n[0]),
       result =
           n.b.filled(TensorType::get(x.shape(), n.b.getI1Type()), Size(0));
  if (n.integer("detect_positive"))
    result = result | equal(x, HUGE_VAL);
  if (n.integer("detect_negative"))
    result = result | equal(x, -HUGE_VAL);
  return result;
}

static constexpr Rule castRules[] = {
    {"BitCast", "to", lowerBitCast},
    {"Cast", "to saturate round_mode=down|nearest",
     [](Node &n) -> Results { return castAny(n, n.type("to")); }},
    {"CastLike", "saturate round_mode=down|nearest",
     [](Node &n) -> Results { return castAny(n, n[1].elementType()); }},
    {"IsInf", "detect_negative detect_positive", lowerIsInf},
    {"Where", "", FORMULA(select(x, n[1], n[2]))},
};
constexpr Family castOps{"", Family::Moves, castRules};

} // namespace onnxc::lower
