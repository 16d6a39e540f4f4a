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

/// Normalizes `[N, C, spatial...]` over groups of consecutive channels, and
/// applies a scale and a bias, which are `[groups, 1 or its channels]`. This is
/// two reductions over the spatial axes and a pointwise op, so it works in any
/// layout, and the next ops join it.
static Expr normalizeGroups(Node &n, Expr x, Expr scale, Expr bias) {
  Size groups = scale.dim(0);
  Shape grouped{x.dim(0), groups,
                groups == x.dim(1) ? 1 : floorDiv(x.dim(1), groups)},
      statistics(x.rank(), 1);
  llvm::copy(x.shape().take_front(2), statistics.begin());
  auto spread = [&](Expr ofGroups) {
    return ofGroups.broadcastTo(grouped).reshape(statistics);
  };
  auto meanOf = [&](Expr all) {
    return all.mean(axesBetween(2, x.rank())).reshape(grouped).mean(2);
  };
  // Subtracting any one element keeps the digits that a large mean would take
  // from the sum. `residual` is what rounding the mean then loses.
  Expr first = n.b.pad(x, Shape(x.rank(), 0), statistics)
                   .reshape(grouped)
                   .slice(2, 0, min(grouped[2], 1));
  Expr offset = meanOf(x - spread(first)), mean = first + offset,
       residual = first - mean + offset;
  // With the opposite sign, this is not merged with the result's, and stored.
  Expr deviation = spread(mean) - x;
  Expr variance = max(meanOf(deviation * deviation) - residual * residual, 0);
  Expr gain = scale / sqrt(variance + n.real("epsilon"));
  return (x - spread(mean)) * spread(gain) + spread(bias - residual * gain);
}

static Results lowerInstanceNormalization(Node &n) {
  expectRankAtLeast(n[0], 2);
  Expr x = n[0];
  // Exporters write a group normalization as this op on [N, groups, the rest].
  if (auto merge = Value(x).getDefiningOp<graph::ReshapeOp>()) {
    Expr image = n.b(merge.getInput());
    if (int64_t groups = x.dim(1).asStatic().value_or(0);
        groups > 0 && image.rank() > 2 && image.dim(0) == x.dim(0) &&
        provedMultiple(image.dim(1), groups))
      x = image;
  }
  auto perGroup = [&](Expr values) {
    return alongChannels(values.cast(x.elementType()), 3)
        .broadcastTo({n[0].dim(1), 1});
  };
  return normalizeGroups(n, x, perGroup(n[1]), perGroup(n[2]))
      .reshape(n[0].shape());
}

static Results lowerGroupNormalization(Node &n) {
  expectRankAtLeast(n[0], 2);
  int64_t groups = n.count("num_groups");
  Shape grouped{groups, floorDiv(n[0].dim(1), groups)};
  n.b.require(product(grouped), Relation::Equal, n[0].dim(1),
              "its {1} channels do not divide into its groups");
  return normalizeGroups(n, n[0], n[1].reshape(grouped), n[2].reshape(grouped));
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
    {"GroupNormalization", "epsilon num_groups stash_type",
     lowerGroupNormalization},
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
