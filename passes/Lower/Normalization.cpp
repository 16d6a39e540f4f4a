// Softmax, and the normalization layers.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

template <bool logarithm>
static Results lowerSoftmax(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  return n.b.make<graph::SoftmaxOp>(typeOf(n[0]), n[0], axis, logarithm);
}

/// `x` with the axes from `first` on merged into one.
static Expr mergeFrom(Expr x, int64_t first) {
  Shape shape(x.shape().take_front(first));
  shape.push_back(product(x.shape().drop_front(first)));
  return x.reshape(shape);
}

static Expr normalizeRows(Node &n, Expr x) {
  return x.normalize(x.rank() - 1, n.real("epsilon"));
}

static Results lowerLayerNormalization(Node &n) {
  Expr x = n[0];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  Expr y = normalizeRows(n, mergeFrom(x, axis)).reshape(x.shape());
  y = y * n[1].broadcastTo(x.shape());
  if (n[2])
    y = y + n[2].broadcastTo(x.shape());
  if (!n.wants(1) && !n.wants(2))
    return y;

  Axes axes = axesBetween(axis, x.rank());
  Expr mean = x.mean(axes), centered = x - mean;
  Expr inverse = 1 / sqrt((centered * centered).mean(axes) + n.real("epsilon"));
  Type stash = n.type("stash_type", n.b.getF32Type());
  if (!isa<FloatType>(stash))
    invalid("its stash_type is not a float");
  return {y, mean.cast(stash), inverse.cast(stash)};
}

/// One value for each channel of `x`, in its shape and type.
static Expr perChannel(Expr values, Expr x) {
  return alongChannels(values.cast(x.elementType()), x.rank())
      .broadcastTo(x.shape());
}

static Results lowerInstanceNormalization(Node &n) {
  expectRankAtLeast(n[0], 2);
  Expr y = normalizeRows(n, mergeFrom(n[0], 2));
  return (y * perChannel(n[1], y) + perChannel(n[2], y)).reshape(n[0].shape());
}

static Results lowerImageScaler(Node &n) {
  expectRank(n[0], 4);
  Expr y = n[0] * n.real("scale");
  return n.reals("bias").empty()
             ? y
             : y + perChannel(n.constant(n.attribute("bias")), y);
}

static Results lowerBatchNormalization(Node &n) {
  expectRankAtLeast(n[0], 1);
  Expr x = n[0].rank() == 1 ? n[0].reshape({n[0].dim(0), 1}) : n[0];
  Type type = x.elementType();
  Expr mean = n[3].cast(type), variance = n[4].cast(type);
  Results results(1);
  if (n.integer("training_mode")) {
    Axes others = axesBetween(0, x.rank());
    others.erase(others.begin() + 1);
    Expr centered = x - x.mean(others);
    mean = x.mean(others).reshape(x.dim(1));
    variance = (centered * centered).mean(others).reshape(x.dim(1));
    double momentum = n.real("momentum");
    for (auto [running, now] :
         {std::pair(n[3], mean), std::pair(n[4], variance)})
      results.emplace_back(running * momentum +
                           now.cast(running.elementType()) * (1 - momentum));
  }
  Expr gain = n[1].cast(type) / sqrt(variance + n.real("epsilon"));
  Expr y =
      (x - perChannel(mean, x)) * perChannel(gain, x) + perChannel(n[2], x);
  results.front() = y.reshape(n[0].shape());
  return results;
}

static Results lowerRMSNormalization(Node &n) {
  Expr x = n[0];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  Expr y = mergeFrom(x, axis)
               .normalize(axis, n.real("epsilon"), /*rms=*/true)
               .reshape(x.shape());
  Expr inverse =
      1 / sqrt((x * x).mean(axesBetween(axis, x.rank())) + n.real("epsilon"));
  return {y.cast(n[1].elementType()) * n[1].broadcastTo(x.shape()),
          inverse.cast(n.b.getF32Type())};
}

static Results lowerLpNormalization(Node &n) {
  Expr x = n[0];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  Expr norm = n.integer("p") == 1 ? abs(x).reduce(Combiner::Sum, axis)
                                  : sqrt((x * x).reduce(Combiner::Sum, axis));
  return select(equal(norm, 0), 0, x / norm);
}

/// The standard's function for this has constants that are always f32.
static Results lowerMeanVarianceNormalization(Node &n) {
  Axes axes = resolveAxes(n.integers("axes"), n[0].rank());
  if (axes.empty())
    axes = axesBetween(0, n[0].rank());
  llvm::sort(axes);
  Expr centered = n[0] - n[0].mean(axes);
  return centered / (sqrt((centered * centered).mean(axes)) + 1e-9);
}

static Results lowerLRN(Node &n) {
  Expr x = n[0];
  expectRankAtLeast(x, 2);
  int64_t size = n.count("size");
  Expr squares = n.b.map(x.shape(), [&](Indices i) {
    return n.b.fold(Combiner::Sum, Size(size), [&](Indices k) {
      SmallVector<Expr> at(i);
      at[1] = i[1] + k[0] - (size - 1) / 2;
      Expr neighbour = x.read(at, (at[1] >= 0) & (at[1] < x.dim(1)));
      return neighbour * neighbour;
    });
  });
  return x * pow(squares * (n.real("alpha") / static_cast<double>(size)) +
                     n.real("bias"),
                 -n.real("beta"));
}

static constexpr Rule normalizationRules[] = {
    {"BatchNormalization", "epsilon momentum training_mode",
     lowerBatchNormalization, "Training mode only from opset 14"},
    {"ImageScaler", "bias scale", lowerImageScaler},
    {"InstanceNormalization", "epsilon", lowerInstanceNormalization},
    {"LRN", "alpha beta bias size", lowerLRN},
    {"LayerNormalization", "axis epsilon stash_type", lowerLayerNormalization},
    {"LogSoftmax", "axis", lowerSoftmax<true>},
    {"LpNormalization", "axis p=1", lowerLpNormalization},
    {"MeanVarianceNormalization", "axes", lowerMeanVarianceNormalization},
    {"RMSNormalization", "axis epsilon stash_type", lowerRMSNormalization},
    {"SimplifiedLayerNormalization", "axis epsilon stash_type",
     lowerRMSNormalization},
    {"Softmax", "axis", lowerSoftmax<false>},
};
constexpr Family normalizationOps{"", Family::Computes, normalizationRules};

} // namespace onnxc::lower
