// Operators for a scalar or a vector, so that `x * 2 + y` emits that formula.

#pragma once

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "targets/Common/Emitter.h"

namespace onnxc {

/// A float or an unsigned integer, or a vector of them. A C++ number that is
/// the other operand becomes a constant of the same type.
class Formula {
public:
  Formula(Emitter &e, Value value) : e(&e), value(value) {}
  operator Value() const { return value; }

  Emitter &emitter() const { return *e; }
  Type element() const { return getElementTypeOrSelf(value); }
  unsigned width() const { return element().getIntOrFloatBitWidth(); }

  /// A constant of this type. A Formula is returned unchanged.
  Formula like(Formula same) const { return same; }
  Formula like(double real) const {
    return {*e, e->real(value.getType(), real)};
  }
  Formula like(std::integral auto integer) const {
    return isa<FloatType>(element())
               ? like(static_cast<double>(integer))
               : Formula(*e, e->integer(value.getType(), integer));
  }

  /// Emits `Op` with this as its first operand.
  template <typename Op, typename... Rest>
  Formula with(const Rest &...rest) const {
    return {*e, e->make<Op>(value, like(rest).value...)};
  }
  /// Applies a cast to the type with these elements.
  template <typename Op>
  Formula to(Type scalar) const {
    if (scalar == element())
      return *this;
    return {*e, e->make<Op>(shapedLike(scalar, value), value)};
  }
  Formula bits() const {
    return to<arith::BitcastOp>(e->getIntegerType(width()));
  }

  Formula operator+(auto b) const {
    return floatOrInteger<arith::AddFOp, arith::AddIOp>(b);
  }
  Formula operator-(auto b) const {
    return floatOrInteger<arith::SubFOp, arith::SubIOp>(b);
  }
  Formula operator*(auto b) const {
    return floatOrInteger<arith::MulFOp, arith::MulIOp>(b);
  }
  Formula operator/(auto b) const { return with<arith::DivFOp>(b); }
  Formula operator&(auto b) const { return with<arith::AndIOp>(b); }
  Formula operator|(auto b) const { return with<arith::OrIOp>(b); }
  Formula operator^(auto b) const { return with<arith::XOrIOp>(b); }
  Formula operator<<(auto b) const { return with<arith::ShLIOp>(b); }
  Formula operator>>(auto b) const { return with<arith::ShRUIOp>(b); }
  Formula operator-() const { return with<arith::NegFOp>(); }
  Formula abs() const { return with<math::AbsFOp>(); }
  Formula floor() const { return with<math::FloorOp>(); }
  Formula round() const { return with<math::RoundEvenOp>(); }
  Formula sqrt() const { return with<math::SqrtOp>(); }
  Formula reciprocal() const { return like(1.0) / *this; }
  /// gain * exp(this); see Emitter::fastExp.
  Formula fastExp(Formula gain) const { return {*e, e->fastExp(value, gain)}; }
  Formula withSignOf(Formula b) const { return with<math::CopySignOp>(b); }
  /// this * b + c
  Formula fma(auto b, auto c) const {
    return {*e, e->fma(value, like(b), like(c))};
  }

  /// Comparisons are false for NaN.
  Formula operator<(auto b) const {
    return compare(FloatPredicate::OLT, IntPredicate::ult, b);
  }
  Formula operator>(auto b) const {
    return compare(FloatPredicate::OGT, IntPredicate::ugt, b);
  }
  Formula operator>=(auto b) const {
    return compare(FloatPredicate::OGE, IntPredicate::uge, b);
  }
  Formula equals(auto b) const {
    return compare(FloatPredicate::OEQ, IntPredicate::eq, b);
  }
  Formula isNaN() const {
    return compare(FloatPredicate::UNO, IntPredicate::ne, *this);
  }
  /// condition ? other : this
  Formula unless(Formula condition, auto other) const {
    return {*e, e->select(condition, like(other), value)};
  }
  /// NaN is passed through.
  Formula clamp(double lo, double hi) const {
    return unless(*this < lo, lo).unless(*this > hi, hi);
  }

private:
  using FloatPredicate = arith::CmpFPredicate;
  using IntPredicate = arith::CmpIPredicate;

  template <typename FloatOp, typename IntOp>
  Formula floatOrInteger(auto b) const {
    return isa<FloatType>(element()) ? with<FloatOp>(b) : with<IntOp>(b);
  }
  Formula compare(FloatPredicate floats, IntPredicate integers, auto b) const {
    Value other = like(b);
    return {*e, isa<FloatType>(element())
                    ? e->make<arith::CmpFOp>(floats, value, other)
                    : e->make<arith::CmpIOp>(integers, value, other)};
  }

  Emitter *e;
  Value value;
};

//===--- Elementary.cpp: of f32 and f64 -----------------------------------===//

Formula exponential(Formula x);
/// gain * exp(x) for an f32 x <= 0, in fewer steps than `exponential` takes.
Formula exponentialOfNegative(Formula x, Formula gain);
/// x * Phi(x) in f32, where Phi is the normal distribution function.
Formula fastGelu(Formula x);
/// 1 / (1 + exp(-x)), and x times that.
Formula logistic(Formula x);
Formula swish(Formula x);
Formula logarithm(Formula x);
Formula sine(Formula x);
Formula cosine(Formula x);
Formula arctangent(Formula x);
Formula hyperbolicTangent(Formula x);
Formula errorFunction(Formula x);
/// As C's pow and fmod.
Formula power(Formula x, Formula y);
Formula exactRemainder(Formula x, Formula y);

//===--- NarrowFloats.cpp -------------------------------------------------===//

/// From the bits of a narrow float to f32, and from f32 or f64 to such bits.
Formula widenFloat(Formula bits, FloatType from);
Formula narrowFloat(Formula x, FloatType to);

} // namespace onnxc
