// The layers of hybrid decoders that carry a state of fixed size in place of a
// cache: linear attention, and the short convolution before it.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

namespace {

/// Sequences of different lengths whose tokens lie end to end.
class RaggedBatch {
public:
  /// `offsets` has where each starts, and then the number of tokens.
  RaggedBatch(Node &n, Expr offsets, const Size &tokens);
  /// `[tokens, ...]` as `[batch, longest, ...]`, padded with zeros; and back.
  Expr pad(Expr x) const;
  Expr unpad(Expr x) const;

  Expr lengths;

private:
  Node &n;
  Expr starts;
  Size tokens, longest;
};

/// For each token and head, with a state `S` of `[key size, value size]`:
///
///   S = exp(decay) * S
///   S = S + outer(key, beta * (value - key x S)), or with no beta of `value`
///   y = query x S
///
/// The operands are `[batch, length, heads, size]`. The query and the key may
/// have fewer heads than the value, and the query may have more.
struct DeltaRule {
  /// Returns `y`, in that form too, and the last state.
  std::pair<Expr, Expr> run(Node &n) const;

  Expr query, key, value, decay, beta;
  /// `[batch, heads, key size, value size]`; null for zeros.
  Expr state;
};

} // namespace

RaggedBatch::RaggedBatch(Node &n, Expr offsets, const Size &tokens)
    : n(n), tokens(tokens) {
  expectRank(offsets, 1);
  offsets = offsets.cast(n.b.getI64Type());
  Size batch = offsets.dim(0) - 1;
  n.b.require(0, Relation::AtMost, batch, "its offsets describe {1} sequences");
  starts = offsets.slice(0, 0, batch);
  lengths = offsets.slice(0, 1, batch) - starts;
  n.requireAll(
      n.b.concat({equal(offsets.slice(0, 0, 1), 0), lengths >= 0,
                  equal(offsets.slice(0, batch, 1), tokens)},
                 0),
      "{0} of its offsets do not ascend from 0 to the number of tokens");
  longest = n.b.countOf(max(lengths.reduce(Combiner::Max, 0), 0), tokens);
}

Expr RaggedBatch::pad(Expr x) const {
  Shape shape = joined<Size>({starts.dim(0), longest}, x.shape().drop_front());
  return n.b.map(shape, [&](Indices i) {
    Expr token = starts.read(i[0]) + i[1];
    return x.read(joined<Expr>(token, i.drop_front(2)),
                  (i[1] < lengths.read(i[0])) & (token >= 0) &
                      (token < tokens));
  });
}

Expr RaggedBatch::unpad(Expr x) const {
  Expr sequences = n.b.map(tokens, [&](Indices i) {
    return n.b.fold(Combiner::Max, starts.dim(0), [&](Indices k) {
      return select(starts.read(k) <= i[0], k[0], 0);
    });
  });
  return n.b.map(joined<Size>(tokens, x.shape().drop_front(2)), [&](Indices i) {
    Expr sequence = n.checked(sequences.read(i[0]), starts.dim(0));
    Expr step = n.checked(i[0] - starts.read(sequence), longest);
    return x.read(joined<Expr>({sequence, step}, i.drop_front()));
  });
}

//===--- Linear attention -------------------------------------------------===//

/// With each head repeated in place, to make at least `heads` of them.
static Expr withHeads(Expr x, const Size &heads) {
  Size batch = x.dim(0), length = x.dim(1), all = max(heads, x.dim(2));
  return x.unsqueeze(3)
      .broadcastTo({batch, length, x.dim(2), floorDiv(all, x.dim(2)), x.dim(3)})
      .reshape({batch, length, all, x.dim(3)});
}

std::pair<Expr, Expr> DeltaRule::run(Node &n) const {
  graph::Builder &b = n.b;
  Size batch = value.dim(0), length = value.dim(1), heads = value.dim(2),
       keySize = query.dim(3), valueSize = value.dim(3);
  // A token's operands are matrices for each head, with a row for each query.
  Expr queries = withHeads(query, heads);
  Size rows = floorDiv(queries.dim(2), heads);
  queries = queries.reshape({batch, length, heads, rows, keySize});
  Expr keys = withHeads(key, heads).reshape({batch, length, heads, 1, keySize}),
       values = value.unsqueeze(3);
  Expr factors = decay ? exp(decay).unsqueeze(4) : decay;

  Shape shape{batch, heads, keySize, valueSize};
  SmallVector<Expr> results = b.loop(
      length, {},
      state ? state.reshape(shape) : b.zeros(shape, value.elementType()),
      [&](const Size &t, ArrayRef<Expr> carried) -> graph::Builder::Trip {
        Expr s = carried[0], k = keys.take(1, t), v = values.take(1, t);
        if (decay)
          s = s * factors.take(1, t).broadcastTo(shape);
        if (beta)
          v = (v - k.matmul(s)) *
              beta.take(1, t).unsqueeze(3).broadcastTo(v.shape());
        s = s + k.transposeMatrices() * v;
        return {{s}, {queries.take(1, t).matmul(s)}};
      });
  Expr y = results[1]
               .reshape({length, batch, heads * rows, valueSize})
               .transpose({1, 0, 2, 3});
  return {n.real("scale") != 0 ? y * n.real("scale")
                               : y / sqrt(n.number(y.elementType(), keySize)),
          results[0]};
}

/// An input that the `update_rule` needs if its name has this word; else null.
static Expr neededByRule(Node &n, StringRef word, size_t position,
                         StringRef name) {
  StringRef rule = n.string("update_rule");
  if (!rule.contains(word))
    return {};
  if (!n[position])
    invalid("its update_rule '{0}' needs the input '{1}'", rule, name);
  return n[position];
}

static Results lowerLinearAttention(Node &n) {
  expectRank(n[0], 3);
  Size batch = n[0].dim(0), length = n[0].dim(1);
  auto split = [&](Expr x, const Size &heads) {
    if (!x)
      return x;
    expectRank(x, 3);
    return x.reshape({batch, length, heads, floorDiv(x.dim(2), heads)});
  };
  int64_t heads = n.count("kv_num_heads");
  Expr query = split(n[0], n.count("q_num_heads")),
       beta = neededByRule(n, "delta", 5, "beta");
  expectRank(n[1], 3);
  auto [y, state] =
      DeltaRule{
          .query = query,
          .key = split(n[1], floorDiv(n[1].dim(2), query.dim(3))),
          .value = split(n[2], heads),
          .decay = split(neededByRule(n, "gated", 4, "decay"), heads),
          .beta = split(beta ? beta.broadcastTo({batch, length, heads}) : beta,
                        heads),
          .state = n[3]}
          .run(n);
  // With no past, the state has the type that the query has in the model.
  Type stored = graph::elementTypeOf(n.origin->getOperand(0).getType());
  return {y.reshape({batch, length, y.dim(2) * y.dim(3)}),
          n[3] ? state : state.cast(stored)};
}

static Expr softplusOf(Node &n, Expr x) { return n.as("Softplus", x)[0]; }

static Results lowerLinearAttentionGate(Node &n) {
  Expr bias = n[1].broadcastTo(n[0].shape()),
       scale = n[2].broadcastTo(n[0].shape());
  return {scale * softplusOf(n, n[0] + bias), n[3] ? sigmoid(n[3]) : Expr()};
}

/// The logarithm of the decay, from a projection of `[..., heads, size or 1]`.
static Expr activateDecay(Node &n, Expr x) {
  StringRef function = n.string("gate_activation");
  if (function == "none")
    return x;
  Size heads = x.dim(-2);
  auto perHead = [&](Expr all) {
    return all.reshape({heads, floorDiv(product(all.shape()), heads)});
  };
  if (n[8])
    x = x + perHead(n[8]);
  Expr rate = n[7] ? exp(perHead(n[7])) : n.number(x.elementType(), 1.0);
  return function == "softplus" || function == "qwen"
             ? -rate * softplusOf(n, x)
             : sigmoid(rate * x) * n.real("gate_lower_bound");
}

/// The query, the key and the value, each as `[tokens..., heads, size]`. If the
/// first input packs all three, the state tells their sizes.
static std::array<Expr, 3> deltaNetOperands(Node &n) {
  if (n[1] && n[2])
    return {n[0], n[1], n[2]};
  if (n[1] || n[2] || !n[6])
    invalid("it needs a key and a value, or neither and an initial_state");
  expectRankAtLeast(n[0], 2);
  Size heads = n[6].dim(1), valueSize = n[6].dim(2), keySize = n[6].dim(3);
  Size keyHeads = floorDiv(n[0].dim(-1) - heads * valueSize, 2 * keySize),
       width = keyHeads * keySize;
  n.b.require(1, Relation::AtMost, keyHeads, "its input packs {1} keys");
  n.b.require(n[0].dim(-1), Relation::Equal, 2 * width + heads * valueSize,
              "its input packs {0} features, and should pack {1}");
  auto part = [&](const Size &start, const Size &count, const Size &size) {
    return n[0]
        .slice(n[0].rank() - 1, start, count * size)
        .reshape(joined<Size>(n[0].shape().drop_back(), {count, size}));
  };
  return {part(0, keyHeads, keySize), part(width, keyHeads, keySize),
          part(2 * width, heads, valueSize)};
}

/// Its tokens are one axis or two, and its state is transposed.
static Results lowerGatedDeltaNet(Node &n) {
  refuseInputs(n, 9, 10, "capturing updates of the state");
  if (n[6])
    expectRank(n[6], 4);
  auto [query, key, value] = deltaNetOperands(n);
  if (n[3] || query.rank() != 4)
    expectRank(query, 3);
  expectRank(key, query.rank());
  expectRank(value, query.rank());
  if (query.rank() == 3 && !n[3] && !n[6])
    invalid("it needs cu_seqlens or an initial_state to tell its batch");

  ArrayRef<Size> leading = query.shape().drop_back(2);
  Size tokens = product(leading), heads = value.dim(-2);
  auto perToken = [&](Expr x, const Size &count) {
    expectRankAtLeast(x, std::ssize(leading) + 1);
    return x.reshape(
        {tokens, count,
         floorDiv(product(x.shape().drop_front(leading.size())), count)});
  };
  DeltaRule rule{.query = perToken(query, query.dim(-2)),
                 .key = perToken(key, key.dim(-2)),
                 .value = perToken(value, heads),
                 .decay = neededByRule(n, "gated", 4, "decay"),
                 .beta = neededByRule(n, "delta", 5, "beta"),
                 .state = n[6] ? n[6].transposeMatrices() : Expr()};
  if (n.integer("qk_l2_norm"))
    for (Expr *x : {&rule.query, &rule.key})
      *x = *x / sqrt((*x * *x).reduce(Combiner::Sum, 2) + 1e-12);
  if (rule.decay)
    rule.decay = activateDecay(n, perToken(rule.decay, heads));
  if (rule.beta)
    rule.beta =
        perToken(n.string("beta_activation") == "sigmoid" ? sigmoid(rule.beta)
                                                          : rule.beta,
                 heads);

  // A token of zeros leaves the state as it is.
  std::optional<RaggedBatch> ragged;
  Shape sequences(leading);
  if (n[3])
    ragged.emplace(n, n[3], tokens);
  else if (leading.size() == 1)
    sequences = {n[6].dim(0), floorDiv(tokens, max(n[6].dim(0), 1))};
  for (Expr *x : {&rule.query, &rule.key, &rule.value, &rule.decay, &rule.beta})
    if (*x)
      *x = ragged
               ? ragged->pad(*x)
               : x->reshape(joined<Size>(sequences, x->shape().drop_front()));
  auto [y, state] = rule.run(n);
  return {ragged ? ragged->unpad(y)
                 : y.reshape(joined(leading, y.shape().take_back(2))),
          state.transposeMatrices()};
}

//===--- Causal convolution -----------------------------------------------===//

/// Convolves each channel of `[batch, channels, length]` with its own filter,
/// after the `past` or zeros. Returns the result, and the input with its past.
static std::pair<Expr, Expr> convolveCausally(Node &n, Expr x, Expr bias,
                                              Expr past) {
  graph::Builder &b = n.b;
  expectRank(n[1], 3);
  Size channels = x.dim(1), taps = n[1].dim(2);
  int64_t dilation = n.count("dilation");
  b.require(1, Relation::AtMost, taps, "its filter has {1} taps");
  Shape history{x.dim(0), channels, (taps - 1) * dilation};
  Expr filter = n[1].reshape({channels, taps});
  Expr all = b.concat(
      {past ? past.reshape(history) : b.zeros(history, x.elementType()), x}, 2);
  Expr y = b.map(x.shape(), [&](Indices i) {
    return b.fold(Combiner::Sum, taps, [&](Indices tap) {
      return all.read({i[0], i[1], i[2] + tap[0] * dilation}) *
             filter.read({i[1], tap[0]});
    });
  });
  if (bias)
    y = y + bias.reshape({channels, 1});
  if (n.string("activation") != "none")
    y = y.activate(graph::Activation::Silu);
  return {y, all};
}

/// With `channels_last`, the channels may be several axes.
static Results lowerCausalConvWithState(Node &n) {
  bool areLast = n.integer("channels_last") != 0;
  auto channelsFirst = [&](Expr x) {
    if (!x)
      return x;
    areLast ? expectRankAtLeast(x, 3) : expectRank(x, 3);
    return areLast ? x.reshape({x.dim(0), x.dim(1),
                                product(x.shape().drop_front(2))})
                         .transposeMatrices()
                   : x;
  };
  auto asGiven = [&](Expr x) {
    return areLast ? x.transposeMatrices().reshape(joined<Size>(
                         {x.dim(0), x.dim(2)}, n[0].shape().drop_front(2)))
                   : x;
  };
  auto [y, all] =
      convolveCausally(n, channelsFirst(n[0]), n[2], channelsFirst(n[3]));
  return {asGiven(y), asGiven(all.slice(2, y.dim(2), all.dim(2) - y.dim(2)))};
}

static Results lowerVarlenCausalConvWithState(Node &n) {
  refuseInputs(n, 5, 6, "capturing updates of the state");
  refuseInputs(n, 6, 8, "a kernel_delta");
  expectRank(n[0], 2);
  RaggedBatch ragged(n, n[2], n[0].dim(0));
  auto [y, all] =
      convolveCausally(n, ragged.pad(n[0]).transposeMatrices(), n[3], n[4]);
  Shape history{y.dim(0), y.dim(1), all.dim(2) - y.dim(2)};
  Expr state = n.b.map(history, [&, all = all](Indices i) {
    return all.read(
        {i[0], i[1], n.checked(i[2] + ragged.lengths.read(i[0]), all.dim(2))});
  });
  return {ragged.unpad(y.transposeMatrices()), state};
}

static constexpr Rule linearAttentionRules[] = {
    {"CausalConvWithState", "activation=silu|swish dilation channels_last=1",
     lowerCausalConvWithState,
     "One spatial axis, and none of the attributes that ONNX Runtime has only "
     "on a GPU"},
    {"GatedDeltaNet",
     "update_rule=linear|gated|delta scale qk_l2_norm chunk_size "
     "gate_activation=softplus|qwen|sigmoid|kda gate_lower_bound "
     "beta_activation=sigmoid",
     lowerGatedDeltaNet,
     "No `state_update_capacity`. A prompt is taken one token at a time"},
    {"LinearAttention",
     "update_rule=linear|gated|delta q_num_heads kv_num_heads scale chunk_size",
     lowerLinearAttention,
     "No `state_window`. A prompt is taken one token at a time"},
    {"LinearAttentionGate", "", lowerLinearAttentionGate},
    {"VarlenCausalConvWithState", "activation=silu|swish dilation",
     lowerVarlenCausalConvWithState,
     "No `state_update_capacity` or `kernel_delta`"},
};
constexpr Family linearAttentionOps{onnx::microsoftDomain, Family::Computes,
                                    linearAttentionRules};

} // namespace onnxc::lower
