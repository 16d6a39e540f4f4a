// Conversions of the floats that have fewer than 32 bits. Registers hold those
// as integers, and one pair of functions serves all their formats.

#include "lib/Support/ElementType.h"
#include "targets/Common/Formula.h"

#include <cmath>

namespace onnxc {

namespace {
struct Format {
  explicit Format(FloatType type)
      : semantics(type.getFloatSemantics()), width(type.getWidth()),
        mantissa(static_cast<int>(APFloat::semanticsPrecision(semantics)) - 1),
        bias(1 - APFloat::semanticsMinExponent(semantics)),
        sign(uint64_t{1} << (width - 1)),
        largest(code(APFloat::getLargest(semantics))),
        nan(APFloat::semanticsHasNaN(semantics)
                ? code(APFloat::getQNaN(semantics))
                : largest),
        overflow(APFloat::semanticsHasInf(semantics)
                     ? code(APFloat::getInf(semantics))
                     : nan) {}

  static uint64_t code(const APFloat &value) {
    return value.bitcastToAPInt().getZExtValue();
  }
  /// Such a format has its only NaN where -0 would be.
  bool lacksNegativeZero() const { return nan == sign; }

  const llvm::fltSemantics &semantics;
  unsigned width;
  int mantissa, bias;
  uint64_t sign, largest, nan, overflow;
};
} // namespace

Formula widenFloat(Formula bits, FloatType from) {
  Emitter &e = bits.emitter();
  Format narrow(from), single(e.getF32Type());
  auto asFloat = [&](Formula x) {
    return x.to<arith::BitcastOp>(e.getF32Type());
  };
  if (from.isF16() && e.convertsF16)
    return bits.to<arith::BitcastOp>(from).to<arith::ExtFOp>(e.getF32Type());
  bits = bits.to<arith::ExtUIOp>(e.getI32Type());
  if (from.isBF16())
    return asFloat(bits << 16);
  if (isa<Float8E8M0FNUType>(from))
    return asFloat(bits << single.mantissa)
        .unless(bits.equals(0), 0x1p-127)
        .unless(bits.equals(0xff), NAN);

  Formula magnitude = bits & (narrow.sign - 1);
  Formula normal = asFloat((magnitude << (single.mantissa - narrow.mantissa)) +
                           ((single.bias - narrow.bias) << single.mantissa));
  Formula denormal = magnitude.to<arith::SIToFPOp>(e.getF32Type()) *
                     std::ldexp(1.0, 1 - narrow.bias - narrow.mantissa);
  Formula result =
      normal.unless(magnitude < (1 << narrow.mantissa), denormal)
          .unless(narrow.lacksNegativeZero() ? bits.equals(narrow.nan)
                                             : magnitude > narrow.largest,
                  NAN);
  if (narrow.overflow != narrow.nan)
    result = result.unless(magnitude.equals(narrow.overflow), HUGE_VAL);
  return asFloat(result.bits() | ((bits & narrow.sign) << (32 - narrow.width)));
}

Formula narrowFloat(Formula x, FloatType to) {
  if (to.isF16() && x.element().isF32() && x.emitter().convertsF16)
    return x.to<arith::TruncFOp>(to).bits();
  Format narrow(to), wide(cast<FloatType>(x.element()));
  Formula bits = x.bits(), magnitude = bits & (wide.sign - 1);

  // A carry out of the mantissa goes into the exponent, as it should.
  int droppedBits = wide.mantissa - narrow.mantissa;
  Formula roundingBias =
      ((magnitude >> droppedBits) & 1) + llvm::maxUIntN(droppedBits - 1);
  Formula code = ((magnitude + roundingBias) >> droppedBits) -
                 (int64_t{wide.bias - narrow.bias} << narrow.mantissa);
  if (wide.bias != narrow.bias) {
    // Adding a number whose last place is the smallest denormal rounds x to a
    // multiple of that denormal.
    Formula magic = x.like(std::ldexp(1.0, 1 - narrow.bias + droppedBits));
    code = code.unless(x.abs() < std::ldexp(1.0, 1 - narrow.bias),
                       (x.abs() + magic).bits() - magic.bits());
  }
  // For a format without NaN, the standard's tests expect -0.
  code = code.unless(code > narrow.largest, narrow.overflow)
             .unless(x.isNaN(),
                     narrow.nan == narrow.largest ? narrow.sign : narrow.nan);

  Formula sign = (bits >> (wide.width - narrow.width)) & narrow.sign;
  if (narrow.lacksNegativeZero())
    sign = sign.unless(code.equals(0), 0);
  return (code | sign)
      .to<arith::TruncIOp>(x.emitter().getIntegerType(narrow.width));
}

Value Ptr::fromRaw(Value bits) const {
  return isHalf(element)
             ? widenFloat({*emitter, bits}, cast<FloatType>(element))
             : bits;
}

Value Ptr::toRaw(Value value) const {
  return isHalf(element)
             ? narrowFloat({*emitter, value}, cast<FloatType>(element))
             : value;
}

} // namespace onnxc
