// The ops on signals. Fourier.cpp has the transforms.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// Half of a real signal's spectrum is the conjugate of the other.
static Expr mirrorSpectrum(graph::Builder &b, Expr half, const Size &length) {
  return b.map({2, length, half.dim(2)}, [&](Indices i) {
    Expr isMirrored = i[1] * 2 > length,
         j = select(isMirrored, length - i[1], i[1]);
    Expr value =
        half.read({i[0], j, i[2]}, (j < half.dim(1)) & (i[0] < half.dim(0)));
    return select(isMirrored & equal(i[0], 1), -value, value);
  });
}

/// Transforms axis 1 of `[outer, samples, inner, 1 or 2]`, cut or padded to
/// `length`.
static Expr transformSamples(Node &n, Expr x, const Size &length,
                             bool isInverse, bool isOneSided) {
  graph::Builder &b = n.b;
  Size outer = x.dim(0), inner = x.dim(2), batch = outer * inner;
  b.require(1, Relation::AtMost, length, "its length cannot be {1}");
  b.require(x.dim(3), Relation::AtMost, 2,
            "its last dimension is {0}, and must be 1 or 2");
  Expr signal = x.transpose({3, 1, 0, 2}).reshape({x.dim(3), x.dim(1), batch});
  if (isInverse && isOneSided)
    signal = mirrorSpectrum(b, signal, length);
  else if (Shape shape{x.dim(3) == 1 ? 1 : 2, length, batch};
           shape != signal.shape())
    signal = b.pad(signal, Shape(3, 0), shape);

  Size bins = isOneSided && !isInverse ? floorDiv(length, 2) + 1 : length;
  Expr y = fourier(b, signal, bins, isInverse);
  if (isOneSided && isInverse)
    y = y.slice(1, 0, 1);
  return y.reshape({bins, y.dim(1), outer, inner}).transpose({2, 0, 3, 1});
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
  Expr y = transformSamples(n, x.reshape(joined<Size>(around, x.dim(-1))),
                            length, isInverse, isOneSided);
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
  Expr frames = n.b.map({x.dim(0), count, length, x.dim(2)}, [&](Indices i) {
    Expr sample = x.read({i[0], i[1] * step + i[2], i[3]});
    return window ? sample * window.read(i[2]) : sample;
  });
  Expr y = transformSamples(
      n, frames.reshape({x.dim(0) * count, length, 1, x.dim(2)}), length,
      /*isInverse=*/false, n.integer("onesided") != 0);
  return y.reshape({x.dim(0), count, y.dim(1), 2});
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
    "Time is quadratic in a length that is not known at compile time";
static constexpr Rule signalRules[] = {
    {"DFT", "inverse onesided", lowerDFT, quadratic},
    {"MelWeightMatrix", "output_datatype", lowerMelWeightMatrix},
    {"STFT", "onesided", lowerSTFT, quadratic},
};
constexpr Family signalOps{"", Family::Computes, signalRules};

} // namespace onnxc::lower
