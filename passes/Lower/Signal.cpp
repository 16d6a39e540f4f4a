// Fourier transforms. They sum in f64, where what should cancel does.

#include "passes/Lower/Families.h"

#include <numbers>

namespace onnxc::lower {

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

/// Transforms the middle axis of `[real and imaginary, length, batch]`, by
/// Stockham's algorithm. With j = j1 q + j2 and k = k2 p + k1, a stage sums
/// over the p values of j1, and leaves transforms of length q for a batch of p
/// times the size. The batch stays innermost, and the result comes out in
/// order.
static Expr transform(graph::Builder &b, Expr x, double sign) {
  Size length = x.dim(1), batch = x.dim(2);
  if (length == 1)
    return x;
  Size p = radixOf(length), q = p == length ? 1 : floorDiv(length, p);
  Expr angles = b.iota(length).cast(x.elementType()) *
                (sign * 2 * std::numbers::pi) / length;
  Expr cosines = cos(angles), sines = sin(angles);
  Expr stage = b.map({2, q, p, batch}, [&](Indices i) {
    Expr flip = (i[0] * 2 - 1).cast(x.elementType());
    return b.fold(Combiner::Sum, p, [&](Indices j1) {
      Expr j = j1[0] * q + i[1], turn = j * i[2] % length;
      return x.read({i[0], j, i[3]}) * cosines.read(turn) +
             x.read({1 - i[0], j, i[3]}) * (flip * sines.read(turn));
    });
  });
  return transform(b, stage.reshape({2, q, p * batch}), sign)
      .reshape(x.shape());
}

/// Transforms axis 1 of `[outer, samples, inner, 1 or 2]`, cut or padded to
/// `length`.
static Expr fourier(Node &n, Expr x, const Size &length, bool isInverse,
                    bool isOneSided) {
  graph::Builder &b = n.b;
  Size outer = x.dim(0), inner = x.dim(2);
  b.require(1, Relation::AtMost, length, "its length cannot be {1}");
  b.require(x.dim(3), Relation::AtMost, 2,
            "its last dimension is {0}, and must be 1 or 2");
  Expr signal = b.map({2, length, outer, inner}, [&](Indices i) {
    // Half of a real signal's spectrum is the conjugate of the other.
    Expr isMirrored = isInverse && isOneSided
                          ? i[1] * 2 > length
                          : b.filled(b.getI1Type(), Size(0));
    Expr j = isInverse && isOneSided ? select(isMirrored, length - i[1], i[1])
                                     : i[1];
    Expr value =
        x.read({i[2], j, i[3], i[0]}, (j < x.dim(1)) & (i[0] < x.dim(3)))
            .cast(b.getF64Type());
    return select(isMirrored & equal(i[0], 1), -value, value);
  });
  Expr y = transform(b, signal.reshape({2, length, outer * inner}),
                     isInverse ? 1 : -1)
               .reshape(signal.shape());
  if (isOneSided)
    y = isInverse ? y.slice(0, 0, 1) : y.slice(1, 0, floorDiv(length, 2) + 1);
  return (isInverse ? y / length : y)
      .transpose({2, 1, 3, 0})
      .cast(x.elementType());
}

static Results lowerDFT(Node &n) {
  Expr x = n[0];
  expectRankAtLeast(x, 2);
  n.scalar(2);
  Size axis = n[2] ? n.axes(2, x.rank())[0] : x.rank() - 2;
  n.b.require(axis, Relation::AtMost, x.rank() - 2,
              "its axis cannot be the last");
  Shape shape(x.shape().drop_back()), around = aroundAxis(n.b, shape, axis);
  bool isInverse = n.integer("inverse") != 0,
       isOneSided = n.integer("onesided") != 0;
  Size length = n[1]                      ? n.b.asShape(n.size(1))[0]
                : isInverse && isOneSided ? 2 * (around[1] - 1)
                                          : around[1];
  Expr y = fourier(n, x.reshape(joined<Size>(around, x.dim(-1))), length,
                   isInverse, isOneSided);
  for (auto [k, size] : llvm::enumerate(shape))
    size = valueForAxis(n.b, axis, y.dim(1), static_cast<int64_t>(k), size);
  return y.reshape(joined<Size>(shape, y.dim(3)));
}

static Results lowerSTFT(Node &n) {
  // PyTorch leaves out the last axis of a real signal.
  Expr x = n[0].rank() == 2 ? n[0].unsqueeze(2) : n[0];
  expectRank(x, 3);
  if (n[2])
    expectRank(n[2], 1);
  Size step = n.size(1);
  Size length = n[3]   ? n.b.asShape(n.size(3))[0]
                : n[2] ? n[2].dim(0)
                       : x.dim(1);
  n.b.require(1, Relation::AtMost, step, "its frame_step cannot be {1}");
  n.b.require(length, Relation::AtMost, x.dim(1),
              "its frames of {0} are longer than its signal of {1}");
  Expr window = n[2] ? n[2].reshape(length) : Expr();
  Size count = max(floorDiv(x.dim(1) - length, step) + 1, 0);
  Expr frames = n.b.map({x.dim(0), length, count, x.dim(2)}, [&](Indices i) {
    Expr sample = x.read({i[0], i[2] * step + i[1], i[3]});
    return window ? sample * window.read(i[1]) : sample;
  });
  return fourier(n, frames, length, /*isInverse=*/false,
                 n.integer("onesided") != 0)
      .transpose({0, 2, 1, 3});
}

/// Triangles whose corners are evenly spaced in mel, each on a whole bin.
static Results lowerMelWeightMatrix(Node &n) {
  Type real = n.b.getF64Type(), to = n.numberType("output_datatype");
  Shape shape = n.b.asShape({floorDiv(n.size(1), 2) + 1, n.size(0)});
  auto given = [&](size_t position) { return n.scalar(position).cast(real); };
  Expr low = log(given(3) / 700 + 1),
       step = (log(given(4) / 700 + 1) - low) / (shape[1] + 2);
  Expr hertz = (exp(n.b.iota(shape[1] + 2).cast(real) * step + low) - 1) * 700;
  Expr corners = floor(hertz * (given(1) + 1) / given(2));
  Expr weights = n.b.map(shape, [&](Indices i) {
    Expr bin = i[0].cast(real), left = corners.read(i[1]),
         top = corners.read(i[1] + 1), right = corners.read(i[1] + 2);
    Expr slope = select(bin < top, (bin - left) / (top - left),
                        (right - bin) / (right - top));
    return select(equal(bin, top), 1, max(slope, 0));
  });
  return castNumbers(weights, to, /*saturates=*/true);
}

static constexpr StringLiteral quadratic =
    "Time is quadratic in a length that is prime, or not known at compile time";
static constexpr Rule signalRules[] = {
    {"DFT", "inverse onesided", lowerDFT, quadratic},
    {"MelWeightMatrix", "output_datatype", lowerMelWeightMatrix},
    {"STFT", "onesided", lowerSTFT, quadratic},
};
constexpr Family signalOps{"", Family::Computes, signalRules};

} // namespace onnxc::lower
