// The elementary functions, by range reduction and a series. For f32, MLIR's
// shorter polynomials are used where they are accurate to a few units in the
// last place.

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/Common/Formula.h"

#include <cmath>
#include <numbers>

namespace onnxc {

using std::numbers::pi;

static bool isF32(Formula x) { return x.width() == 32; }

/// Horner's scheme. The constant term comes first.
static Formula polynomial(Formula x, ArrayRef<double> coefficients) {
  Formula sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = sum.fma(x, coefficient);
  return sum;
}

/// 1 + x * ratio(1) * (1 + x * ratio(2) * (...)), with this many terms.
static Formula series(Formula x, int terms,
                      function_ref<double(double)> ratio) {
  SmallVector<double> coefficients{1};
  for (int n = 1; n < terms; ++n)
    coefficients.push_back(coefficients.back() * ratio(n));
  return polynomial(x, coefficients);
}

/// 1 + x / 3 + x^2 / 5 + ...
static Formula oddSeries(Formula x, int terms) {
  return series(x, terms, [](double n) { return (2 * n - 1) / (2 * n + 1); });
}

/// ln 2 in two parts, the first of which is short enough to multiply exactly.
constexpr double ln2High = 0x1.62e42feep-1, ln2Low = 0x1.a39ef35793c76p-33;

/// exp(r) * 2^k, with Cephes' polynomial. Adding `shift` rounds k to an
/// integer, and leaves it in the low mantissa bits, plus twice the exponent
/// bias. 2^k is split into two factors so that the result can be denormal.
/// Below the denormals both factors are zero, which avoids a slow underflow.
static Formula exponentialF32(Formula x) {
  constexpr double shift = 0x1.8p23 + 2 * 127;
  x = x.unless(x > 89, 89).unless(x < -104, -176);
  Formula rounded = x.fma(std::numbers::log2e, shift), k = rounded - shift;
  Formula r = k.fma(2.12194440e-4, k.fma(-0.693359375, x));
  Formula half = rounded.bits() >> 1 << 23,
          rest = (rounded.bits() << 23) - half;
  Formula correction =
      polynomial(r, {5.0000001201e-1, 1.6666665459e-1, 4.1665795894e-2,
                     8.3334519073e-3, 1.3981999507e-3, 1.9875691500e-4});
  return (correction.fma(r * r, r) + 1) *
         half.to<arith::BitcastOp>(x.element()) *
         rest.to<arith::BitcastOp>(x.element());
}

Formula exponential(Formula x) {
  if (isF32(x))
    return exponentialF32(x);
  x = x.clamp(-750, 710);
  Formula k = (x * std::numbers::log2e).round();
  Formula rest = k.fma(-ln2Low, k.fma(-ln2High, x));
  auto powerOfTwo = [&](Formula n) {
    return ((n + (0x1p52 + 1023)).bits() << 52)
        .to<arith::BitcastOp>(x.element());
  };
  // In two factors, because 2^k itself may be out of range.
  Formula half = (k * 0.5).floor();
  return series(rest, 14, [](double n) { return 1 / n; }) * powerOfTwo(half) *
         powerOfTwo(k - half);
}

/// 2^(t + bias) for t from -127 - bias to zero, to 1e-7 by a minimax fit. At
/// the lower end it is zero. Adding `shift` rounds t to an integer, and leaves
/// the exponent of the result in the low mantissa bits.
static Formula exp2OfNegative(Formula t, int bias = 0) {
  double shift = 0x1.8p23 + 127 + bias;
  Formula rounded = t + shift;
  return polynomial(t - (rounded - shift),
                    {1, 0.693146978, 0.24022242, 0.0555073377, 0.00967151753,
                     0.00132647352}) *
         (rounded.bits() << 23).to<arith::BitcastOp>(t.element());
}

/// Scaling by 2^24 makes a normal number of any exp(x) that f32 can hold.
Formula exponentialOfNegative(Formula x, Formula gain) {
  constexpr int bias = 24;
  Formula t = x * std::numbers::log2e;
  return exp2OfNegative(t.unless(t < -127 - bias, -127 - bias), bias) *
         (gain * 0x1p-24);
}

/// 2^bias * (1 + exp(-x)). It is infinite rather than out of range, and never
/// goes through a denormal.
static Formula logisticDivisor(Formula x, int bias) {
  using std::numbers::ln2;
  double shift = 0x1.8p23 + 127 + bias;
  x = x.clamp((bias - 128) * ln2, 30);
  Formula rounded = x.fma(-std::numbers::log2e, shift), k = rounded - shift;
  Formula rest = k.fma(-2.12194440e-4, k.fma(0.693359375, x)); // Negated.
  return polynomial(rest, {1, -0.999999702, 0.499991506, -0.166676357,
                           0.0418979302, -0.00829031505})
      .fma((rounded.bits() << 23).to<arith::BitcastOp>(x.element()),
           std::ldexp(1.0, bias));
}

/// In f32, scaling both sides of the quotient lets the result be denormal. In
/// f64 the function equals exp(x) below -40, to the last place.
Formula logistic(Formula x) {
  if (isF32(x))
    return x.like(0x1p-24) / logisticDivisor(x, /*bias=*/-24);
  Formula isVeryNegative = x < -40,
          power = exponential((-x).unless(isVeryNegative, x));
  return (x.like(1.0) / (power + 1)).unless(isVeryNegative, power);
}

Formula swish(Formula x) {
  return x / (isF32(x) ? logisticDivisor(x, /*bias=*/0) : exponential(-x) + 1);
}

/// The polynomial is a minimax fit to the logarithm of the normal
/// distribution's tail, which it gives to 2e-8. Where that is negligible it
/// keeps falling, and reaches -127 at `end`.
Formula fastGelu(Formula x) {
  constexpr double end = 10.1845;
  Formula a = x.abs().unless(x.abs() > end, end);
  Formula tail = exp2OfNegative(polynomial(
      a, {-1, -1.151106, -0.459198296, -0.0525336154, 0.00712686637,
          -0.000191704341, -0.000161293516, 3.37377496e-05, -2.3349437e-06}));
  return (-a).fma(tail, x.unless(x < 0, 0));
}

/// log(m * 2^k) = k ln 2 + 2 atanh((m - 1) / (m + 1))
Formula logarithm(Formula x) {
  if (isF32(x)) { // MLIR's takes a denormal for the least normal number.
    Formula isTiny = x < 0x1p-126;
    return x.unless(isTiny, x * 0x1p23).with<math::LogOp>() -
           x.like(0.0).unless(isTiny, 23 * std::numbers::ln2);
  }
  Formula isDenormal = x < 0x1p-1022;
  Formula bits = x.unless(isDenormal, x * 0x1p54).bits();
  Formula m = ((bits & llvm::maxUIntN(52)) | x.like(1.0).bits())
                  .to<arith::BitcastOp>(x.element());
  Formula k =
      ((bits >> 52) | x.like(0x1p52).bits()).to<arith::BitcastOp>(x.element()) -
      (0x1p52 + 1023);
  Formula isLarge = m > std::numbers::sqrt2;
  k = k.unless(isDenormal, k - 54);
  k = k.unless(isLarge, k + 1);
  m = m.unless(isLarge, m * 0.5);
  Formula s = (m - 1) / (m + 1);
  return k.fma(ln2High, k.fma(ln2Low, s * 2 * oddSeries(s * s, 11)))
      .unless(x.equals(0), -HUGE_VAL)
      .unless(x < 0, NAN)
      .unless(x.isNaN() | x.equals(HUGE_VAL), x);
}

static Formula moduloFour(Formula whole) {
  return whole - (whole * 0.25).floor() * 4;
}

/// The fraction 2 / pi, in digits of 24 bits.
constexpr int32_t twoOverPi[] = {
    0xa2f983, 0x6e4e44, 0x1529fc, 0x2757d1, 0xf534dd, 0xc0db62, 0x95993c,
    0x439041, 0xfe5163, 0xabdebb, 0xc561b7, 0x246e3a, 0x424dd2, 0xe00649,
    0x2eea09, 0xd1921c, 0xfe1deb, 0x1cb129, 0xa73ee8, 0x8235f5, 0x2ebb44,
    0x84e99c, 0x7026b4, 0x5f7e41, 0x3991d6, 0x398353, 0x39f49c, 0x845f8b,
    0xbdf928, 0x3b1ff8, 0x97ffde, 0x05980f, 0xef2f11, 0x8b5a0a, 0x6d1f6d,
    0x367ecf, 0x27cb09, 0xb74f46, 0x3f669e, 0x5fea2d, 0x7527ba, 0xc7ebe5,
    0xf17b3d, 0x0739f7, 0x8a5292, 0xea6bfb, 0x5fb11f, 0x8d5d08};

/// Payne and Hanek's reduction of an f64 of any size: x = k * pi / 2 + rest.
/// x is split into a high and a low half. The product of a half and a digit of
/// 2 / pi is exact, and so is removing its whole quarter turns. The products
/// are added from the largest down, so the sum is exact while they can still
/// cancel.
static std::pair<Formula, Formula> reduceLargeAngle(Formula x,
                                                    ArrayRef<int32_t> digits) {
  Emitter &e = x.emitter();
  Value table = arith::ConstantOp::create(e, e.getI32VectorAttr(digits));
  Formula upper =
      (x.bits() & -(int64_t{1} << 27)).to<arith::BitcastOp>(x.element());
  Formula zero = x.like(0.0);
  enum : uint8_t { Turns, Fraction, High, Low, Deferred };
  State state{zero, zero, upper, x - upper, zero};
  auto get = [&](size_t part) { return Formula(e, state[part]); };
  e.loop(0, digits.size(), 1, state, [&](Int place) {
    auto removeQuarterTurns = [&](Formula sum) {
      state[Turns] = get(Turns) + moduloFour(sum.round());
      return sum - sum.round();
    };
    Value digit = e.make<arith::SIToFPOp>(
        x.element(), LLVM::ExtractElementOp::create(e, table, Value(place)));
    if (auto lanes = dyn_cast<VectorType>(Value(x).getType()))
      digit = e.make<vector::BroadcastOp>(lanes, digit);
    for (size_t half : {High, Low})
      state[half] = get(half) * 0x1p-24;
    // The product of the low half is smaller, and is added with the next digit.
    for (Formula product : {get(High) * Formula(e, digit), get(Deferred)})
      state[Fraction] =
          removeQuarterTurns(removeQuarterTurns(product) + get(Fraction));
    state[Deferred] = get(Low) * Formula(e, digit);
  });
  return {get(Turns), get(Fraction) * (pi / 2)};
}

/// sin(x + quarters * pi / 2). The reduction is in f64: f32 would be too coarse
/// for the angles of a rotary embedding. Up to 2^20 it takes pi in three parts,
/// whose multiples are exact.
static Formula shiftedSine(Formula x, int quarters) {
  Emitter &e = x.emitter();
  Formula angle = x.to<arith::ExtFOp>(e.getF64Type()), rest = angle;
  Formula k = (angle * (2 / pi)).round();
  for (double part : {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69})
    rest = k.fma(-part, rest);
  State reduced{k, rest};
  Formula isLarge = x.abs() > 0x1p20;
  e.when(e.anyOf(isLarge), reduced, [&] {
    auto [turns, remainder] = reduceLargeAngle(
        angle, ArrayRef(twoOverPi).take_front(isF32(x) ? 8 : 48));
    reduced = {k.unless(isLarge, turns), rest.unless(isLarge, remainder)};
  });
  Formula quadrant = moduloFour(Formula(e, reduced[0]) + quarters)
                         .to<arith::TruncFOp>(x.element());
  Formula r = Formula(e, reduced[1]).to<arith::TruncFOp>(x.element());

  int terms = isF32(x) ? 5 : 9;
  Formula odd = r * series(r * r, terms,
                           [](double n) { return -1 / (2 * n * (2 * n + 1)); });
  Formula even = series(r * r, terms + 1,
                        [](double n) { return -1 / (2 * n * (2 * n - 1)); });
  Formula result = odd.unless(quadrant.equals(1) | quadrant.equals(3), even);
  return result.unless(quadrant > 1, -result);
}

Formula sine(Formula x) { return shiftedSine(x, 0); }
Formula cosine(Formula x) { return shiftedSine(x, 1); }

/// atan(t) = pi / 2 - atan(1 / t)
///         = pi / 6 + atan((t sqrt 3 - 1) / (t + sqrt 3))
Formula arctangent(Formula x) {
  using std::numbers::sqrt3;
  Formula t = x.abs(), isSteep = t > 1;
  t = t.unless(isSteep, x.like(1.0) / t);
  Formula isFar = t > 2 - sqrt3;
  t = t.unless(isFar, t.fma(sqrt3, -1) / (t + sqrt3));
  Formula angle = t * oddSeries(-(t * t), isF32(x) ? 7 : 14);
  angle = angle.unless(isFar, angle + pi / 6);
  return angle.unless(isSteep, -angle + pi / 2).withSignOf(x);
}

/// In f32 a rational minimax fit up to 8.4. From there it grows in a straight
/// line, until it is cut off at one. In f64 g / (g + 2), with g = exp(2|x|)
/// - 1.
Formula hyperbolicTangent(Formula x) {
  if (isF32(x)) {
    Formula square = (x * x).unless(x * x > 70.56, 70.56);
    return (x *
            polynomial(square, {1, 0.134221256, 0.00354459765, 2.1427295e-05,
                                1.45212642e-08}) /
            polynomial(square, {1, 0.46755451, 0.0260628853, 0.000336623285,
                                8.24640495e-07}))
        .clamp(-1, 1);
  }
  Formula y = (x.abs() * 2).clamp(0, 50);
  Formula g =
      (exponential(y) - 1)
          .unless(y < 0.7,
                  y * series(y, 17, [](double n) { return 1 / (n + 1); }));
  return (g / (g + 2)).withSignOf(x);
}

/// Near zero, a series with no cancellation; further out, the continued
/// fraction of the complement.
Formula errorFunction(Formula x) {
  if (isF32(x))
    return x.with<math::ErfOp>();
  Formula a = x.abs().clamp(0, 6);
  Formula gaussian = exponential(-(a * a)) * std::numbers::inv_sqrtpi;
  Formula near = gaussian * a * 2 *
                 series(a * a, 46, [](double n) { return 2 / (2 * n + 1); });
  Formula fraction = a;
  for (int n = 24; n > 0; --n)
    fraction = a + a.like(n / 2.0) / fraction;
  return near.unless(a > 3, -(gaussian / fraction) + 1).withSignOf(x);
}

/// exp(y * log|x|), with the signs and the special cases.
Formula power(Formula x, Formula y) {
  auto isWhole = [](Formula v) { return v.floor().equals(v); };
  Formula base = x.abs();
  Formula result = exponential(y * logarithm(base))
                       .unless(x.equals(1) | (base.equals(1) & isWhole(y)), 1);
  return result.unless(isWhole(y) ^ isWhole(y * 0.5), result.withSignOf(x))
      .unless((isWhole(y) ^ 1) & (x < 0) & (x > -HUGE_VAL), NAN)
      .unless(y.equals(0), 1);
}

/// Long division. Each step takes off the largest |y| * 2^k that fits, which is
/// more than half of what is left, so that the difference is exact.
Formula exactRemainder(Formula x, Formula y) {
  Emitter &e = x.emitter();
  const llvm::fltSemantics &format =
      cast<FloatType>(x.element()).getFloatSemantics();
  double largest = APFloat::getLargest(format).convertToDouble();
  Formula divisor = y.abs();
  Formula isDefined = (x.abs() < HUGE_VAL) & (divisor > 0);
  State left{x.like(NAN).unless(isDefined, x.abs())};
  e.repeat(left, [&] {
    Formula rest(e, left[0]), part = divisor;
    // A quotient may overflow, so k is found in three parts.
    for (int round = 0; round < 3; ++round) {
      Formula quotient = (rest / part).clamp(1, largest);
      part = part * (quotient.bits() & x.like(HUGE_VAL).bits())
                        .to<arith::BitcastOp>(x.element());
    }
    part = part.unless(part > rest, part * 0.5);
    rest = rest.unless(rest >= divisor, rest - part);
    left[0] = rest;
    return e.anyOf(rest >= divisor);
  });
  return Formula(e, left[0]).withSignOf(x);
}

} // namespace onnxc
