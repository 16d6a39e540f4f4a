// The gates of hybrid decoders, and the hyper-connections that mix their
// parallel residual streams.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

using graph::Activation;

/// `[..., groups * size]` as `[..., groups, size]`.
static Expr inGroups(Expr x, const Size &groups, const Size &size) {
  return x.reshape(joined<Size>(x.shape().drop_back(), {groups, size}));
}

static Expr rmsNormalized(Node &n, Expr x) {
  return x.normalize(x.rank() - 1, n.real("epsilon"), /*rms=*/true);
}

static Results lowerGatedRMSNorm(Node &n) {
  expectRankAtLeast(n[0], 1);
  expectRank(n[1], 1);
  Size size = n[1].dim(0), groups = floorDiv(n[0].dim(-1), size);
  Expr gate = inGroups(n[2].reshape(n[0].shape()), groups, size);
  gate = n.string("activation") == "sigmoid" ? sigmoid(gate)
                                             : gate.activate(Activation::Silu);
  return (rmsNormalized(n, inGroups(n[0], groups, size)) * n[1] * gate)
      .reshape(n[0].shape());
}

static Results lowerGatedAdd(Node &n) {
  refuseInputs(n, 3, 4, "a gate_weight");
  return n[0] + (n[1] * n[2]).broadcastTo(n[0].shape());
}

static Results lowerScaledSiLU(Node &n) {
  return (n[1] ? n[0] * n.scalar(1) : n[0] * n.real("alpha"))
      .activate(Activation::Silu);
}

/// Each stream takes a share of the value, by how well its key and query agree.
static Results lowerEngramGate(Node &n) {
  expectRank(n[0], 4);
  expectRank(n[2], 3);
  ArrayRef<Size> shape = n[0].shape();
  auto normalized = [&](Expr x, Expr scale) {
    return rmsNormalized(n, x.reshape(shape)) * scale.broadcastTo(shape);
  };
  Expr dot = (normalized(n[0], n[3]) * normalized(n[1], n[4]))
                 .reduce(Combiner::Sum, 3) /
             sqrt(n.number(n[0].elementType(), shape[3]));
  Expr root = sqrt(max(abs(dot), 1e-6));
  Expr y = sigmoid(n.as("Sign", dot)[0] * root) *
           n[2].unsqueeze(2).broadcastTo(shape);
  return {y, n[5] ? normalized(y, n[5]) : Expr()};
}

//===--- Hyper-connections ------------------------------------------------===//

/// The first input as `[..., streams, size]`.
static Expr streamsOf(Node &n) {
  int64_t count = n.count("num_branches", 0);
  expectRankAtLeast(n[0], count ? 1 : 2);
  return count ? inGroups(n[0], count, floorDiv(n[0].dim(-1), count)) : n[0];
}

/// A weight for each stream or for each of its features, in the shape of `x`.
static Expr streamWeights(Expr weights, Expr x) {
  int64_t leading = x.rank() - 2;
  expectRankAtLeast(weights, leading + 1);
  Size each = floorDiv(product(weights.shape().drop_front(leading)), x.dim(-2));
  return weights
      .reshape(
          joined<Size>(weights.shape().take_front(leading), {x.dim(-2), each}))
      .broadcastTo(x.shape());
}

static Results lowerBranchwiseRMSNorm(Node &n) {
  Expr y = rmsNormalized(n, streamsOf(n));
  if (n[1]) {
    Size size = y.dim(-1), rows = floorDiv(product(n[1].shape()), size);
    y = y * n[1].reshape({rows, size}).broadcastTo(y.shape());
  }
  return y.reshape(n[0].shape());
}

static Results lowerHyperConnectionPreMix(Node &n) {
  Expr x = streamsOf(n);
  int64_t axis = x.rank() - 2;
  return (x * streamWeights(n[1], x))
             .reduce(Combiner::Sum, axis)
             .take(axis, 0) *
         n.real("reduction_scale");
}

static Results lowerHyperConnectionPostMix(Node &n) {
  Expr x = streamsOf(n);
  ArrayRef<Size> leading = x.shape().drop_back(2);
  Expr update = n[1].reshape(joined<Size>(leading, {1, x.dim(-1)})) *
                streamWeights(n[2], x);
  if (n[3])
    x = n[3].broadcastTo(joined<Size>(leading, {x.dim(-2), x.dim(-2)}))
            .transposeMatrices()
            .matmul(x);
  return (x + update).reshape(n[0].shape());
}

static constexpr Rule gateRules[] = {
    {"BranchwiseRMSNorm", "num_branches epsilon", lowerBranchwiseRMSNorm},
    {"EngramGate", "epsilon", lowerEngramGate},
    {"GatedAdd", "", lowerGatedAdd, "No `gate_weight`"},
    {"GatedRMSNorm", "activation=swish|sigmoid epsilon", lowerGatedRMSNorm},
    {"HyperConnectionPostMix", "num_branches", lowerHyperConnectionPostMix},
    {"HyperConnectionPreMix", "num_branches reduction_scale",
     lowerHyperConnectionPreMix},
    {"ScaledSiLU", "alpha", lowerScaledSiLU},
};
constexpr Family gateOps{onnx::microsoftDomain, Family::Computes, gateRules};

} // namespace onnxc::lower
