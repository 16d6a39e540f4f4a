// What ONNX Runtime's optimizer has fused, taken apart for the passes to fuse
// anew.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

using graph::Activation;

static Expr plusIfGiven(Expr x, Expr bias) {
  return bias ? x + bias.broadcastTo(x.shape()) : x;
}

/// Applies the op that the attribute `activation` names, with these parameters.
static Expr activated(Node &n, Expr x, ArrayRef<float> parameters) {
  if (!n.attribute("activation"))
    return x;
  StringRef op = n.string("activation");
  if (op == "Clip" && parameters.size() == 2)
    return min(max(x, parameters[0]), parameters[1]);
  if (op == "ScaledTanh" && parameters.size() == 2)
    return tanh(x * parameters[1]) * parameters[0];
  if (op == "ParametricSoftplus" && parameters.size() == 2)
    return n.as("Softplus", x * parameters[1])[0] * parameters[0];
  if (!llvm::is_contained({"Elu", "HardSigmoid", "HardSwish", "LeakyRelu",
                           "Relu", "Selu", "Sigmoid", "Softplus", "Softsign",
                           "Tanh", "ThresholdedRelu"},
                          op))
    unsupported("its activation '{0}' is not implemented", op);
  SmallVector<NamedAttribute> attributes;
  for (auto [name, value] : llvm::zip(
           std::array{"alpha", op == "Selu" ? "gamma" : "beta"}, parameters))
    attributes.emplace_back(name, n.b.getF32FloatAttr(value));
  return n.as(op, x, attributes)[0];
}

static Results lowerFusedConv(Node &n) {
  Expr y = n.as("Conv", {n[0], n[1], n[2]}, n.options.getValue())[0];
  return activated(n, plusIfGiven(y, n[3]), n.reals("activation_params"));
}

static Results lowerFusedGemm(Node &n) {
  SmallVector<float> parameters;
  for (StringRef name :
       {"activation_alpha", "activation_beta", "activation_gamma"})
    if (n.attribute(name))
      parameters.push_back(static_cast<float>(n.real(name)));
  if (!parameters.empty() && !n.attribute("activation_alpha"))
    invalid("it lacks the attribute 'activation_alpha'");
  return activated(n, n.as("Gemm", {n[0], n[1], n[2]}, n.options.getValue())[0],
                   parameters);
}

/// `transBatch` moves the first axis to just before the last.
static Results lowerFusedMatMul(Node &n) {
  auto arranged = [&](Expr x, StringRef side) {
    Axes order = axesBetween(0, x.rank());
    std::string movesBatch = ("transBatch" + side).str();
    if (x.rank() > 2 && n.attribute(movesBatch) && n.integer(movesBatch))
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    x = x.transpose(order);
    return x.rank() > 1 && n.integer(("trans" + side).str())
               ? x.transposeMatrices()
               : x;
  };
  Expr y = n.as("MatMul", {arranged(n[0], "A"), arranged(n[1], "B")})[0];
  return n.real("alpha") == 1 ? y : y * n.real("alpha");
}

static Results lowerBiasSplitGelu(Node &n) {
  expectRankAtLeast(n[0], 1);
  Expr x = plusIfGiven(n[0], n[1]);
  Size half = floorDiv(x.dim(-1), 2);
  n.b.require(half * 2, Relation::Equal, x.dim(-1),
              "it cannot halve a dimension of {1}");
  return x.slice(x.rank() - 1, 0, half) *
         x.slice(x.rank() - 1, half, half).activate(Activation::Gelu);
}

static Results lowerSkipLayerNormalization(Node &n) {
  Expr sum = plusIfGiven(plusIfGiven(n[0], n[4]), n[1]);
  Results results = n.as("LayerNormalization", {sum, n[2], n[3]},
                         {{"epsilon", n.attribute("epsilon")}}, 3);
  results.emplace_back(sum);
  return results;
}

static Results lowerSkipSimplifiedLayerNormalization(Node &n) {
  Expr sum = plusIfGiven(plusIfGiven(n[0], n[3]), n[1]);
  Results results = n.as("SimplifiedLayerNormalization", {sum, n[2]},
                         {{"epsilon", n.attribute("epsilon")}}, 2);
  return {results[0], n.b.zeros(results[1].shape(), n.b.getF32Type()),
          results[1], sum};
}

static constexpr Rule fusedRules[] = {
    {"BiasAdd", "", FORMULA(plusIfGiven(plusIfGiven(x, n[1]), n[2]))},
    {"BiasGelu", "", FORMULA(plusIfGiven(x, n[1]).activate(Activation::Gelu))},
    {"BiasSplitGelu", "", lowerBiasSplitGelu},
    {"FastGelu", "",
     FORMULA(plusIfGiven(x, n[1]).activate(Activation::GeluTanh))},
    {"FusedConv", "auto_pad=SAME_LOWER|SAME_UPPER|VALID *", lowerFusedConv},
    {"FusedGemm", "*", lowerFusedGemm},
    {"FusedMatMul", "*", lowerFusedMatMul},
    {"Gelu", "", FORMULA(x.activate(Activation::Gelu))},
    {"QuickGelu", "alpha", FORMULA(x * sigmoid(x * n.real("alpha")))},
    {"SkipLayerNormalization", "epsilon", lowerSkipLayerNormalization},
    {"SkipSimplifiedLayerNormalization", "epsilon",
     lowerSkipSimplifiedLayerNormalization},
    {"TransposeMatMul", "alpha transA transB", lowerFusedMatMul},
};
constexpr Family fusedOps{onnx::microsoftDomain, Family::Computes, fusedRules};

} // namespace onnxc::lower
