// Softmax, and the normalization layers.

#include "passes/Lower/Node.h"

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
  if (n.numOutputs() == 1)
    return y;

  Axes axes = axesBetween(axis, x.rank());
  Expr mean = x.mean(axes), centered = x - mean;
  Expr inverse = 1 / sqrt((centered * centered).mean(axes) + n.real("epsilon"));
  return {y, mean.cast(n.b.getF32Type()), inverse.cast(n.b.getF32Type())};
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

static Results lowerBatchNormalization(Node &n) {
  expectRankAtLeast(n[0], 1);
  Expr x = n[0].rank() == 1 ? n[0].reshape({n[0].dim(0), 1}) : n[0];
  Type type = x.elementType();
  Expr gain = n[1].cast(type) / sqrt(n[4].cast(type) + n.real("epsilon"));
  Expr y =
      (x - perChannel(n[3], x)) * perChannel(gain, x) + perChannel(n[2], x);
  return y.reshape(n[0].shape());
}

ArrayRef<Rule> normalizationRules() {
  static constexpr Rule rules[] = {
      // The momentum matters only in training mode, which is refused.
      {"BatchNormalization", "epsilon momentum", lowerBatchNormalization},
      {"InstanceNormalization", "epsilon", lowerInstanceNormalization},
      {"LayerNormalization", "axis epsilon", lowerLayerNormalization},
      {"LogSoftmax", "axis", lowerSoftmax<true>},
      {"Softmax", "axis", lowerSoftmax<false>},
  };
  return rules;
}

} // namespace onnxc::lower
