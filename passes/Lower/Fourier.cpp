// The fast Fourier transform, as maps. A batch of complex signals is `[real and
// imaginary, length, batch]`, so that each lane of a vector has its own signal,
// and all lanes share their twiddle factors.

#include "passes/Lower/Families.h"

#include <numbers>

namespace onnxc::lower {

/// A longer stage is slower than Bluestein's algorithm.
constexpr int64_t maxRadix = 61;

/// The length of the first stage: a small factor, or else the least one.
static Size radixOf(const Size &length) {
  int64_t known = length.asStatic().value_or(0);
  for (int64_t radix : {4, 3, 2})
    if (known > radix && known % radix == 0)
      return radix;
  for (int64_t radix = 5; radix * radix <= known; ++radix)
    if (known % radix == 0)
      return radix;
  return length;
}

/// The points `exp(sign * 2 pi i * steps / length)`, as `[2, steps]`.
static Expr rootsOfUnity(graph::Builder &b, Expr steps, const Size &length,
                         double sign, Type type) {
  Expr angles = steps.cast(b.getF64Type()).unsqueeze(0) *
                (sign * 2 * std::numbers::pi) / length;
  return b.concat({cos(angles).cast(type), sin(angles).cast(type)}, 0);
}

/// In the body of a map: the real or the imaginary `part` of a product. The
/// factors give their parts.
static Expr complexProduct(graph::Builder &b, Expr part,
                           function_ref<Expr(Expr)> x,
                           function_ref<Expr(Expr)> factor) {
  Expr imaginary = factor(b.index(1));
  return x(part) * factor(b.index(0)) +
         x(1 - part) * select(equal(part, 0), -imaginary, imaginary);
}

/// Multiplies each signal by `factors`, which are `[2, length]`, and then pads
/// it with zeros, or cuts it.
static Expr modulate(graph::Builder &b, Expr x, Expr factors,
                     const Size &length) {
  return b.map({2, length, x.dim(2)}, [&](Indices i) {
    Expr exists = i[1] < factors.dim(1);
    return complexProduct(
        b, i[0], [&](Expr part) { return x.read({part, i[1], i[2]}, exists); },
        [&](Expr part) { return factors.read({part, i[1]}, exists); });
  });
}

static Expr transformComplex(graph::Builder &b, Expr x, double sign);

/// Bluestein's algorithm. With jk = (j^2 + k^2 - (k - j)^2) / 2, a transform of
/// any length is a convolution with a chirp, which two longer transforms do.
static Expr transformByChirp(graph::Builder &b, Expr x, double sign) {
  int64_t length = x.dim(1).constantTerm();
  auto padded = static_cast<int64_t>(llvm::PowerOf2Ceil(2 * length - 1));
  auto chirp = [&](Expr j, double direction) {
    return rootsOfUnity(b, j * j % (2 * length), 2 * length, direction,
                        x.elementType());
  };
  Expr distances = min(b.iota(padded), padded - b.iota(padded));
  Expr filter = select(distances < length, chirp(distances, -sign), 0) / padded;
  Expr response = transformComplex(b, filter.unsqueeze(2), -1).take(2, 0),
       factors = chirp(b.iota(length), sign);
  Expr spectrum = transformComplex(b, modulate(b, x, factors, padded), -1);
  return modulate(
      b, transformComplex(b, modulate(b, spectrum, response, padded), 1),
      factors, length);
}

/// Stockham's algorithm. With j = j1 q + j2 and k = k2 p + k1, a stage sums
/// over the p values of j1, and leaves transforms of length q for a batch of p
/// times the size. The batch stays innermost, and the result comes out in
/// order.
static Expr transformComplex(graph::Builder &b, Expr x, double sign) {
  Size length = x.dim(1), batch = x.dim(2);
  if (length == 1)
    return x;
  Size p = radixOf(length), q = p == length ? 1 : floorDiv(length, p);
  if (p.isStatic() && provedLess(maxRadix, p) &&
      provedAtMost(length, maxDimension / 4))
    return transformByChirp(b, x, sign);
  Expr twiddles =
      rootsOfUnity(b, b.iota(length), length, sign, x.elementType());
  Expr stage = b.map({q, 2, p, batch}, [&](Indices i) {
    return sumOver(b, p, [&](Expr j1) {
      Expr j = j1 * q + i[0], turn = j * i[2] % length;
      return complexProduct(
          b, i[1], [&](Expr part) { return x.read({part, j, i[3]}); },
          [&](Expr part) { return twiddles.read({part, turn}); });
    });
  });
  return transformComplex(
             b, stage.reshape({q, 2, p * batch}).transpose({1, 0, 2}), sign)
      .reshape(x.shape());
}

/// A real signal of even length, as a complex one of half the length: the even
/// samples are its real parts, and the odd ones its imaginary parts. If that
/// has the transform Z, and Z' is the conjugate of Z backwards, the result is
///
///   (Z + Z') / 2 + twiddle * (Z - Z') / 2i
///
/// It is `[bins, 2, batch]`.
static Expr transformReal(graph::Builder &b, Expr x, const Size &bins,
                          double sign) {
  Size length = x.dim(1), half = floorDiv(length, 2), batch = x.dim(2);
  Expr z = transformComplex(b, x.reshape({half, 2, batch}).transpose({1, 0, 2}),
                            sign);
  Expr twiddles = rootsOfUnity(b, b.iota(bins), length, sign, x.elementType());
  return b.map({bins, 2, batch}, [&](Indices i) {
    auto own = [&](Expr part) { return z.read({part, i[0] % half, i[2]}); };
    auto opposite = [&](Expr part) {
      return z.read({part, (length - i[0]) % half, i[2]});
    };
    // Negates an imaginary part.
    auto conjugated = [&](Expr part, Expr value) {
      return value * (1 - part * 2).cast(x.elementType());
    };
    auto odd = [&](Expr part) {
      return conjugated(part, own(1 - part)) + opposite(1 - part);
    };
    return (own(i[1]) + conjugated(i[1], opposite(i[1])) +
            complexProduct(
                b, i[1], odd,
                [&](Expr part) { return twiddles.read({part, i[0]}); })) *
           0.5;
  });
}

Expr fourier(graph::Builder &b, Expr x, const Size &bins, bool isInverse) {
  // A short transform costs little in f64, where what should cancel does. One
  // of unknown length is a single long sum, which needs the digits.
  constexpr int64_t longestInF64 = 64;
  Size length = x.dim(1), batch = x.dim(2);
  Type given = x.elementType();
  if (length.asStatic().value_or(0) <= longestInF64)
    x = x.cast(b.getF64Type());
  double sign = isInverse ? 1 : -1;
  bool isReal = x.dim(0) == 1;

  Expr y;
  if (isReal && length.isStatic() && provedMultiple(length, 2))
    y = transformReal(b, x, bins, sign);
  else
    y = transformComplex(
            b, isReal ? b.pad(x, Shape(3, 0), {2, length, batch}) : x, sign)
            .slice(1, 0, bins)
            .transpose({1, 0, 2});
  if (isReal) // Its first bin and its middle one are real.
    y = select(b.map(y.shape(),
                     [&](Indices i) {
                       return equal(i[1], 1) & equal(i[0] * 2 % length, 0);
                     }),
               0, y);
  return (isInverse ? y / length : y).cast(given);
}

} // namespace onnxc::lower
