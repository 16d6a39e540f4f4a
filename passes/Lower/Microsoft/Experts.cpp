// Mixtures of experts. Each of a few tokens reads the weights of the experts
// that it picks, where they lie. The many tokens of a prompt are grouped by
// expert instead, and each group is multiplied as one matrix.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

using graph::Activation;

namespace {

/// One layer of all the experts. The weights are `[experts, columns, depth]`,
/// and codes if there are scales.
struct ExpertLayer {
  Expr weights, bias, scales = {}, zeros = {};
  int64_t bits = 0;
  /// The axis of the zero points along which several share a byte.
  int64_t packedAxis = 2;
};

class Mixture {
public:
  explicit Mixture(Node &n);
  Expr compute(const ExpertLayer &up, const ExpertLayer &down,
               const ExpertLayer &gate, Expr shares);

private:
  /// Multiplies `[a, b, depth]` by one layer.
  using Projection = function_ref<Expr(Expr x, const ExpertLayer &)>;
  ExpertLayer checked(ExpertLayer layer);
  Expr zeroOf(const ExpertLayer &layer, ArrayRef<Expr> block);
  Expr project(Expr x, const ExpertLayer &layer);
  Expr multiplyByCodes(Expr x, const ExpertLayer &layer);
  Expr projectGroup(Expr x, const ExpertLayer &layer, const Size &expert);
  Expr computeByExpert(Expr x, Expr shares,
                       function_ref<Expr(Expr, Projection)> run);
  Expr activate(Expr x, Expr gate);
  /// `[tokens, experts]` as `[tokens, picks]`.
  Expr ofPicks(Expr all) {
    return b.map(picks.shape(),
                 [&](Indices i) { return all.read({i[0], picks.read(i)}); });
  }

  Node &n;
  graph::Builder &b;
  Size tokens, experts;
  Expr scores, picks;
};

} // namespace

/// How many scores of its row come before each. Of equal ones the first does.
static Expr ranksOf(graph::Builder &b, Expr scores) {
  return b.map(scores.shape(), [&](Indices i) {
    return b.fold(Combiner::Sum, scores.dim(-1), [&](Indices other) {
      Expr own = scores.read(i),
           rival = scores.read(joined(i.drop_back(), other));
      return ((rival > own) | (equal(rival, own) & (other[0] < i.back())))
          .cast(b.getI64Type());
    });
  });
}

Mixture::Mixture(Node &n) : n(n), b(n.b) {
  expectRankAtLeast(n[0], 2);
  expectRankAtLeast(n[1], 2);
  tokens = product(n[0].shape().drop_back());
  experts = n[1].dim(-1);
  b.require(n.count("k"), Relation::AtMost, experts,
            "it picks {0} experts of {1}");
  scores = n[1].reshape({tokens, experts});
  Expr ranks = ranksOf(b, scores);
  picks = b.map({tokens, n.count("k")}, [&](Indices i) {
    return b.fold(Combiner::Max, experts, [&](Indices expert) {
      return select(equal(ranks.read({i[0], expert[0]}), i[1]), expert[0], 0);
    });
  });
}

/// Gives codes the shape `[experts, columns, blocks, bytes]`, and their scales
/// and zero points the first three of those axes.
ExpertLayer Mixture::checked(ExpertLayer layer) {
  if (!layer.weights)
    return layer;
  expectRank(layer.weights, 3);
  b.require(layer.weights.dim(0), Relation::Equal, experts,
            "it has weights for {0} experts, and scores for {1}");
  Size columns = layer.weights.dim(1);
  if (layer.bias)
    layer.bias = layer.bias.reshape({experts, columns});
  if (!layer.scales)
    return layer;
  Size blocks = layer.scales.rank() == 3 ? layer.scales.dim(2) : 1;
  layer.weights = layer.weights.reshape(
      {experts, columns, blocks, floorDiv(layer.weights.dim(2), blocks)});
  layer.scales = layer.scales.reshape({experts, columns, blocks});
  if (layer.zeros) {
    // With one zero point for each column, those of several share a byte.
    layer.packedAxis = layer.zeros.rank() == 2 ? 1 : 2;
    Shape packed(layer.scales.shape());
    packed[layer.packedAxis] =
        ceilDiv(packed[layer.packedAxis], 8 / layer.bits);
    layer.zeros = layer.zeros.reshape(packed);
  }
  return layer;
}

/// In the body of a map. A block is given by its expert, its column and its
/// place.
Expr Mixture::zeroOf(const ExpertLayer &layer, ArrayRef<Expr> block) {
  return layer.zeros
             ? readCode(layer.zeros, block, layer.packedAxis, layer.bits)
             : b.filled(b.getI32Type(), Size(1 << (layer.bits - 1)));
}

/// The inputs are first put in the order of the bytes: `[block, place in its
/// byte, byte]`.
Expr Mixture::multiplyByCodes(Expr x, const ExpertLayer &layer) {
  int64_t bits = layer.bits, perByte = 8 / bits;
  Expr codes = layer.weights, scales = layer.scales;
  Size columns = codes.dim(1), blocks = codes.dim(2), bytes = codes.dim(3),
       depth = x.dim(2);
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
             Expr zero = zeroOf(layer, block);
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
  return y + b.map(shape, [&](Indices i) {
    return layer.bias.read({picks.read(i.take_front(2)), i[2]});
  });
}

/// From `[1, tokens, depth]` to `[1, tokens, columns]`, by one expert.
Expr Mixture::projectGroup(Expr x, const ExpertLayer &layer,
                           const Size &expert) {
  Expr weights = layer.weights.take(0, expert);
  if (Expr codes = weights; layer.scales) {
    Shape shape(codes.shape());
    shape.back() *= 8 / layer.bits;
    weights = b.map(shape, [&](Indices i) {
      SmallVector<Expr> block{b.index(expert), i[0], i[1]};
      return (readCode(codes, i, 2, layer.bits) - zeroOf(layer, block))
                 .cast(x.elementType()) *
             layer.scales.read(block).cast(x.elementType());
    });
  }
  Size depth = product(weights.shape().drop_front());
  b.require(depth, Relation::Equal, x.dim(2),
            "its experts take {0} features, and get {1}");
  Expr y =
      x.matmul(weights.reshape({weights.dim(0), x.dim(2)}).transposeMatrices());
  return layer.bias ? y + layer.bias.take(0, expert) : y;
}

/// Each trip adds one expert's share to the tokens that have picked it.
Expr Mixture::computeByExpert(Expr x, Expr shares,
                              function_ref<Expr(Expr, Projection)> run) {
  auto addExpert = [&](const Size &expert, ArrayRef<Expr> total) {
    Expr pairs = positionsOfSet(b, equal(picks.flatten(), expert)),
         members = pairs / picks.dim(1), flatShares = shares.flatten();
    Expr rows = b.map({1, pairs.dim(0), x.dim(1)}, [&](Indices i) {
      return x.read({members.read(i[1]), i[2]});
    });
    Expr y = run(rows, [&](Expr from, const ExpertLayer &layer) {
      return projectGroup(from, layer, expert);
    });
    y = y * b.map(y.shape(),
                  [&](Indices i) { return flatShares.read(pairs.read(i[1])); });
    return graph::Builder::Trip{{total[0].scatter(members, y, Combiner::Sum)}};
  };
  return b.loop(experts, {}, b.zeros(x.shape(), x.elementType()), addExpert)
      .front();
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
  ExpertLayer first = checked(up), last = checked(down), third = checked(gate);
  auto run = [&](Expr x, Projection by) {
    return by(activate(by(x, first), third.weights ? by(x, third) : Expr()),
              last);
  };
  Expr x = n[0].reshape({tokens, n[0].dim(-1)});
  auto byToken = [&] {
    Expr y = run(x.unsqueeze(1), [&](Expr from, const ExpertLayer &layer) {
      return project(from, layer);
    });
    return (y * shares.unsqueeze(2))
        .reduce(Combiner::Sum, 1)
        .reshape(x.shape());
  };
  // Packing an expert's weights costs as much as a few tokens' reading them.
  constexpr int64_t tokensPerExpert = 4;
  return b
      .ifBelow(tokens * picks.dim(1), experts * tokensPerExpert, byToken,
               [&] { return computeByExpert(x, shares, run); })
      .reshape(n[0].shape());
}

static Results lowerMoE(Node &n) {
  return Mixture(n).compute({n[2], n[3]}, {n[4], n[5]}, {n[6], n[7]}, {});
}

static Results lowerQMoE(Node &n) {
  refuseInputs(n, 15, 21, "a global scale, or one for activations,");
  auto layer = [&](size_t index) {
    size_t first = 2 + 3 * index;
    if (!n[first] != !n[first + 1])
      invalid("its layer {0} needs both weights and scales", index + 1);
    std::string bits = formatv("fc{0}_expert_weight_bits", index + 1);
    return ExpertLayer{
        .weights = n[first],
        .bias = n[first + 2],
        .scales = n[first + 1],
        .zeros = n[11 + index],
        .bits = codeBits(n, n.attribute(bits) ? bits : "expert_weight_bits")};
  };
  return Mixture(n).compute(layer(0), layer(1), layer(2), n[14]);
}

/// Picks the groups whose best experts score most, and then their best experts.
static Results lowerMoEGroupRouter(Node &n) {
  expectRankAtLeast(n[0], 1);
  Expr logits = n[0].reshape({product(n[0].shape().drop_back()), n[0].dim(-1)});
  if (n[2]) {
    expectRank(n[2], 2);
    logits = n.as("MatMul", {logits, n[2].transposeMatrices()})[0];
  }
  Size tokens = logits.dim(0), experts = logits.dim(1),
       groups = n.count("n_group");
  Expr shares = sigmoid(logits), scores = shares + n[1].reshape(experts);
  Expr grouped = scores.reshape({tokens, groups, floorDiv(experts, groups)});
  Expr totals =
      select(ranksOf(n.b, grouped) < n.count("group_topk"), grouped, 0)
          .reduce(Combiner::Sum, 2)
          .reshape({tokens, groups});
  Expr isOpen = (ranksOf(n.b, totals) < n.count("topk_group")).unsqueeze(2);
  Expr open = select(isOpen, grouped, -HUGE_VAL).reshape(scores.shape());
  return {select(ranksOf(n.b, open) < n.count("top_k"), log(max(shares, 1e-20)),
                 n.real("router_sentinel")),
          scores, shares};
}

#define EXPERT_ATTRIBUTES                                                      \
  "k activation_type=gelu|silu|swiglu|identity activation_alpha "              \
  "activation_beta swiglu_fusion=1|2 swiglu_limit normalize_routing_weights"
static constexpr Rule expertRules[] = {
    {"MoE", EXPERT_ATTRIBUTES, lowerMoE,
     "No `use_sparse_mixer`, `swiglu_limit_after_activation`, `geglu` or "
     "`relu2`"},
    {"MoEGroupRouter", "top_k n_group topk_group group_topk router_sentinel",
     lowerMoEGroupRouter},
    {"QMoE",
     EXPERT_ATTRIBUTES
     " expert_weight_bits fc1_expert_weight_bits "
     "fc2_expert_weight_bits fc3_expert_weight_bits block_size "
     "weights_prepacked=0 accuracy_level",
     lowerQMoE,
     "As MoE. Integers of 2, 4 or 8 bits, not prepacked. It computes in f32 at "
     "each `accuracy_level`"},
};
#undef EXPERT_ATTRIBUTES
constexpr Family expertOps{onnx::microsoftDomain, Family::Computes,
                           expertRules};

} // namespace onnxc::lower
