// Mixtures of experts. Each token reads only the weights of the experts that it
// picks, where they lie, so no size depends on data.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

using graph::Activation;

namespace {

/// One layer of all the experts. The weights are `[experts, columns, depth]`,
/// and codes if there are scales.
struct ExpertLayer {
  Expr weights, bias, scales = {}, zeros = {};
};

class Mixture {
public:
  Mixture(Node &n, int64_t bits);
  Expr compute(const ExpertLayer &up, const ExpertLayer &down,
               const ExpertLayer &gate, Expr shares);

private:
  Expr project(Expr x, const ExpertLayer &layer);
  Expr multiplyByCodes(Expr x, const ExpertLayer &layer);
  Expr activate(Expr x, Expr gate);
  /// `[tokens, experts]` as `[tokens, picks]`.
  Expr ofPicks(Expr all) {
    return b.map(picks.shape(),
                 [&](Indices i) { return all.read({i[0], picks.read(i)}); });
  }

  Node &n;
  graph::Builder &b;
  int64_t bits;
  Size tokens, experts;
  Expr scores, picks;
};

} // namespace

/// Of equal scores the first is picked first.
Mixture::Mixture(Node &n, int64_t bits) : n(n), b(n.b), bits(bits) {
  expectRankAtLeast(n[0], 2);
  expectRankAtLeast(n[1], 2);
  tokens = product(n[0].shape().drop_back());
  experts = n[1].dim(-1);
  b.require(n.count("k"), Relation::AtMost, experts,
            "it picks {0} experts of {1}");
  scores = n[1].reshape({tokens, experts});
  Expr ranks = b.map(scores.shape(), [&](Indices i) {
    return b.fold(Combiner::Sum, experts, [&](Indices other) {
      Expr own = scores.read(i), rival = scores.read({i[0], other[0]});
      return ((rival > own) | (equal(rival, own) & (other[0] < i[1])))
          .cast(b.getI64Type());
    });
  });
  picks = b.map({tokens, n.count("k")}, [&](Indices i) {
    return b.fold(Combiner::Max, experts, [&](Indices expert) {
      return select(equal(ranks.read({i[0], expert[0]}), i[1]), expert[0], 0);
    });
  });
}

/// The inputs are first put in the order of the bytes: `[block, place in its
/// byte, byte]`.
Expr Mixture::multiplyByCodes(Expr x, const ExpertLayer &layer) {
  int64_t perByte = 8 / bits;
  Size columns = layer.weights.dim(1), depth = x.dim(2);
  Size blocks = layer.scales.rank() == 3 ? layer.scales.dim(2) : 1,
       bytes = floorDiv(layer.weights.dim(2), blocks);
  Expr codes = layer.weights.reshape({experts, columns, blocks, bytes}),
       scales = layer.scales.reshape({experts, columns, blocks}),
       zeros = layer.zeros ? layer.zeros.reshape(
                                 {experts, columns, ceilDiv(blocks, perByte)})
                           : Expr();
  b.require(blocks * bytes * perByte, Relation::Equal, depth,
            "its experts take {0} features, and get {1}");
  Expr sorted =
      b.map({tokens, x.dim(1), blocks, perByte, bytes}, [&](Indices i) {
         return x.read({i[0], i[1], (i[2] * bytes + i[4]) * perByte + i[3]});
       }).broadcastTo({tokens, picks.dim(1), blocks, perByte, bytes});
  return b
      .map({tokens, picks.dim(1), columns, blocks, bytes},
           [&](Indices i) {
             SmallVector<Expr> block{picks.read(i.take_front(2)), i[2], i[3]};
             Expr byte =
                 codes.read(joined<Expr>(block, i[4])).cast(b.getI32Type());
             Expr zero = zeros
                             ? readCode(zeros, block, 2, bits)
                             : b.filled(b.getI32Type(), Size(1 << (bits - 1)));
             Expr sum;
             for (int64_t place = 0; place < perByte; ++place) {
               Expr code = ((byte >> place * bits) & ((1 << bits) - 1)) - zero;
               Expr term =
                   code.cast(x.elementType()) *
                   sorted.read({i[0], i[1], i[3], b.index(place), i[4]});
               sum = sum ? sum + term : term;
             }
             return sum * scales.read(block).cast(x.elementType());
           })
      .reduce(Combiner::Sum, {3, 4});
}

/// From `[tokens, picks or 1, depth]` to `[tokens, picks, columns]`.
Expr Mixture::project(Expr x, const ExpertLayer &layer) {
  expectRank(layer.weights, 3);
  b.require(layer.weights.dim(0), Relation::Equal, experts,
            "it has weights for {0} experts, and scores for {1}");
  Size columns = layer.weights.dim(1);
  Shape shape{tokens, picks.dim(1), columns};
  Expr y;
  if (layer.scales) {
    y = multiplyByCodes(x, layer);
  } else {
    b.require(layer.weights.dim(2), Relation::Equal, x.dim(2),
              "its experts take {0} features, and get {1}");
    x = x.broadcastTo({tokens, picks.dim(1), x.dim(2)});
    y = b.map(joined<Size>(shape, x.dim(2)), [&](Indices i) {
           return x.read({i[0], i[1], i[3]}) *
                  layer.weights.read({picks.read(i.take_front(2)), i[2], i[3]});
         }).reduce(Combiner::Sum, 3);
  }
  y = y.reshape(shape);
  if (!layer.bias)
    return y;
  Expr bias = layer.bias.reshape({experts, columns});
  return y + b.map(shape, [&](Indices i) {
    return bias.read({picks.read(i.take_front(2)), i[2]});
  });
}

/// `gate` is what a third layer gives, or null.
Expr Mixture::activate(Expr x, Expr gate) {
  StringRef function = n.string("activation_type");
  if (function != "swiglu") {
    x = function == "relu"   ? max(x, 0)
        : function == "gelu" ? x.activate(Activation::GeluTanh)
        : function == "silu" ? x.activate(Activation::Silu)
                             : x;
    return gate ? x * gate : x;
  }
  if (!gate) {
    Size half = floorDiv(x.dim(2), 2);
    bool isInterleaved = n.integer("swiglu_fusion") != 2;
    gate = isInterleaved ? x.slice(2, 1, half, 2) : x.slice(2, half, half);
    x = x.slice(2, 0, half, isInterleaved ? 2 : 1);
  }
  if (n.attribute("swiglu_limit")) {
    double limit = n.real("swiglu_limit");
    x = min(x, limit);
    gate = max(min(gate, limit), -limit);
  }
  return x * sigmoid(x * n.real("activation_alpha")) *
         (gate + n.real("activation_beta"));
}

/// Without `shares`, those of the experts are the softmax of their scores.
Expr Mixture::compute(const ExpertLayer &up, const ExpertLayer &down,
                      const ExpertLayer &gate, Expr shares) {
  shares = ofPicks(shares ? shares.reshape(scores.shape())
                          : n.as("Softmax", scores)[0]);
  if (n.integer("normalize_routing_weights"))
    shares = shares / shares.reduce(Combiner::Sum, 1);
  Expr x = n[0].reshape({tokens, 1, n[0].dim(-1)});
  Expr inner =
      activate(project(x, up), gate.weights ? project(x, gate) : Expr());
  return (project(inner, down) * shares.unsqueeze(2))
      .reduce(Combiner::Sum, 1)
      .reshape(n[0].shape());
}

static Results lowerMoE(Node &n) {
  return Mixture(n, 0).compute({n[2], n[3]}, {n[4], n[5]}, {n[6], n[7]}, {});
}

static Results lowerQMoE(Node &n) {
  if (!n[8] != !n[9])
    invalid("its third layer needs both weights and scales");
  return Mixture(n, codeBits(n, "expert_weight_bits"))
      .compute({n[2], n[4], n[3], n[11]}, {n[5], n[7], n[6], n[12]},
               {n[8], n[10], n[9], n[13]}, n[14]);
}

static constexpr StringLiteral
    expertAttributes = "activation_type=gelu|silu|swiglu|identity "
                       "swiglu_fusion=1|2 use_sparse_mixer=0 *",
    expertLimits = "No `use_sparse_mixer`. Each token reads its experts' "
                   "weights anew, so a long prompt is slow";
static constexpr Rule expertRules[] = {
    {"MoE", expertAttributes, lowerMoE, expertLimits},
    {"QMoE", expertAttributes, lowerQMoE, "As MoE"},
};
constexpr Family expertOps{onnx::microsoftDomain, Family::Computes,
                           expertRules};

} // namespace onnxc::lower
