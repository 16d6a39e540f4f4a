// ONNX Runtime's attention and embedding layers.

#include "passes/Lower/Microsoft/Microsoft.h"

#include <cfloat>

namespace onnxc::lower {

Expr splitHeads(Expr x, const Size &heads) {
  expectRank(x, 3);
  return x.reshape({x.dim(0), x.dim(1), heads, floorDiv(x.dim(2), heads)})
      .transpose({0, 2, 1, 3});
}

static Expr splitHeads(Node &n, Expr x) {
  return splitHeads(x, n.count("num_heads"));
}

Expr joinHeads(Expr x) {
  return x.transpose({0, 2, 1, 3})
      .reshape({x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

void setQuery(Node &n, Attention &attention, Expr query) {
  if (n.real("scale") != 0)
    attention.scale = n.real("scale");
  else if (query.dim(3).isStatic())
    attention.scale = 1 / std::sqrt(query.dim(3).bounds().hi);
  else
    query = query / sqrt(n.number(query.elementType(), query.dim(3)));
  attention.query = query;
}

Expr scoresOf(graph::Builder &b, const Attention &attention) {
  Expr query = b(attention.query), key = b(attention.key);
  Size batch = query.dim(0), heads = query.dim(1), length = query.dim(2);
  // The heads that share a key are rows of one product.
  Expr scores = query
                    .reshape({batch, key.dim(1),
                              floorDiv(heads, key.dim(1)) * length, key.dim(3)})
                    .matmul(key.transposeMatrices())
                    .reshape({batch, heads, length, key.dim(2)}) *
                attention.scale;
  if (attention.softcap != 0)
    scores = tanh(scores / attention.softcap) * attention.softcap;
  return attention.bias ? scores + b(attention.bias) : scores;
}

/// Whether each key counts, in a form that broadcasts to the scores. A mask has
/// flags, or begins with each row's end. If it is twice as long as the batch,
/// the starts follow.
static Expr keysThatCount(Node &n, Expr mask, ArrayRef<Size> scores) {
  const Size &batch = scores[0], &keys = scores[3];
  if (mask.rank() == 2 || mask.rank() == 3)
    return mask.rank() == 2 ? (mask > 0).unsqueeze(1).unsqueeze(1)
                            : (mask > 0).unsqueeze(1);
  if (mask.rank() != 1)
    unsupported("a mask of shape {0} is not implemented",
                toString(mask.shape()));
  Size length = mask.dim(0), hasStarts = isEqual(length, 2 * batch);
  n.b.require(
      length, Relation::Equal,
      choose(isEqual(length, 3 * batch + 2), length, batch + hasStarts * batch),
      "its mask has {0} entries, and needs {1}");
  Expr limits = mask.cast(n.b.getI64Type());
  return n.b.map({batch, 1, 1, keys}, [&](Indices i) {
    return (i[3] < limits.read(i[0])) &
           (i[3] >= limits.read(i[0] + batch, n.b.index(hasStarts) > 0));
  });
}

/// The operands are `[batch, heads, length, size]`, the key and the value with
/// any past before their `fresh` rows.
static Attention attentionOf(Node &n, Expr query, Expr key, Expr value,
                             const Size &fresh, Expr mask, Expr bias) {
  graph::Builder &b = n.b;
  Shape scores{query.dim(0), query.dim(1), query.dim(2), key.dim(2)};
  Attention attention;
  attention.key = key.reshape({scores[0], scores[1], scores[3], query.dim(3)});
  attention.value =
      value.reshape({scores[0], scores[1], scores[3], value.dim(3)});
  setQuery(n, attention, query);

  if (mask) {
    Expr penalty =
        select(keysThatCount(n, mask, scores),
               n.number(query.elementType(), 0.0), n.real("mask_filter_value"));
    bias = bias ? bias + penalty : penalty;
  }
  if (bias)
    attention.bias = bias.broadcastTo(scores);
  if (n.attribute("unidirectional") && n.integer("unidirectional")) {
    // The queries line up with the first new keys, but the last one sees all.
    Expr each = b.iota(scores[2]), lasts = each + (scores[3] - fresh);
    if (fresh != scores[2])
      lasts = select(equal(each, scores[2] - 1), scores[3], lasts);
    attention.keep =
        (b.iota(scores[3]) <= lasts.unsqueeze(1)).broadcastTo(scores);
    attention.fill = -HUGE_VAL;
  }
  return attention;
}

Expr attend(graph::Builder &b, const Attention &attention) {
  return joinHeads(b(attention.build(b).front()));
}

static Expr afterPast(Node &n, Expr past, Expr x) {
  if (!past)
    return x;
  expectRank(past, 4);
  return n.b.concat({past, x}, 2);
}

/// From the three projections side by side.
static Results attendToSelf(Node &n, Expr all, Expr mask, Expr past,
                            Expr bias) {
  expectRank(all, 3);
  Shape widths = n.attribute("qkv_hidden_sizes")
                     ? Shape(ArrayRef(boundedList(n, "qkv_hidden_sizes", 3, 1)))
                     : Shape(3, floorDiv(all.dim(2), 3));
  n.b.require(widths[0] + widths[1] + widths[2], Relation::Equal, all.dim(2),
              "it needs {0} columns of weights, and has {1}");
  if (past) {
    expectRank(past, 5);
    n.b.require(past.dim(0), Relation::Equal, 2,
                "its past has {0} parts, and needs 2");
  }
  Expr key = afterPast(n, past ? past.take(0, 0) : past,
                       splitHeads(n, all.slice(2, widths[0], widths[1])));
  Expr value =
      afterPast(n, past ? past.take(0, 1) : past,
                splitHeads(n, all.slice(2, widths[0] + widths[1], widths[2])));
  return {attend(n.b, attentionOf(n, splitHeads(n, all.slice(2, 0, widths[0])),
                                  key, value, all.dim(1), mask, bias)),
          n.wants(1) ? n.b.concat({key.unsqueeze(0), value.unsqueeze(0)}, 0)
                     : Expr()};
}

static Results lowerSelfAttention(Node &n) {
  refuseInputs(n, 6, 7, "a past that shares its buffer with the present");
  Expr all = n.as("MatMul", {n[0], n[1]})[0];
  return attendToSelf(n, n[2] ? all + n[2].broadcastTo(all.shape()) : all, n[3],
                      n[4], n[5]);
}

static Results lowerQAttention(Node &n) {
  Expr sums =
      multiplyQuantized(n, n[0], n[6], n[1], n[7]).cast(n[2].elementType());
  Expr all = sums * (n.scalar(3) * alongAxis(n[4], sums.rank(), -1))
                        .broadcastTo(sums.shape()) +
             n[2].broadcastTo(sums.shape());
  return attendToSelf(n, all, n[5], n[8], {});
}

/// The query may hold all three operands as `[batch, length, heads, 3, size]`,
/// and the key two likewise. A key and a value that have their heads get no
/// bias.
static SmallVector<Expr, 3> headsOf(Node &n, ArrayRef<Expr> given) {
  SmallVector<Expr, 3> operands;
  for (size_t position = 0; position < 3 && operands.size() < 3; ++position) {
    Expr x = given[position];
    if (!x)
      invalid("it lacks its key or its value");
    if (x.rank() != 5) {
      operands.push_back(x);
      continue;
    }
    n.b.require(x.dim(3), Relation::Equal, 3 - std::ssize(operands),
                "an input packs {0} operands, and should pack {1}");
    for (int64_t k = 0; operands.size() < 3; ++k)
      operands.push_back(
          x.take(3, k).reshape({x.dim(0), x.dim(1), x.dim(2) * x.dim(4)}));
  }
  Size start;
  for (Expr &x : operands) {
    if (x.rank() == 4 && &x != operands.data())
      continue;
    expectRank(x, 3);
    if (n[3]) {
      n.b.require(start + x.dim(2), Relation::AtMost, product(n[3].shape()),
                  "it needs {0} biases, and has {1}");
      x = x + n[3].flatten().slice(0, start, x.dim(2));
    }
    start += x.dim(2);
    x = splitHeads(n, x);
  }
  return operands;
}

/// The rows of a cache as a beam search sees them. `sources` is `[batch, beams,
/// capacity]`, and says in which beam each of the first `past` rows lies.
static Expr followBeams(Node &n, Expr cache, Expr sources, const Size &past) {
  expectRank(sources, 3);
  Size beams = sources.dim(1);
  sources = sources.reshape({cache.dim(0), sources.dim(2)});
  n.b.require(past, Relation::AtMost, sources.dim(1),
              "it has a past of {0}, and knows the beams of {1}");
  return n.b.map(cache.shape(), [&](Indices i) {
    Expr isPast = i[2] < past;
    Expr beam = n.checked(sources.read({i[0], i[2]}, isPast), beams);
    return cache.read(joined<Expr>(
        select(isPast, i[0] - i[0] % beams + beam, i[0]), i.drop_front()));
  });
}

/// The present, and the part of it that is attended to. With a
/// `past_sequence_length`, the past is a buffer of which that much is in use.
static std::pair<Expr, Expr> extendCache(Node &n, Expr past, Expr fresh) {
  if (!past || !n[8]) {
    Expr present = afterPast(n, past, fresh);
    return {present, present};
  }
  expectRank(past, 4);
  Size used = n.b.asShape(n.size(8)).front(), total = used + fresh.dim(2);
  n.b.require(total, Relation::AtMost, past.dim(2),
              "it has {0} keys, and a buffer for {1}");
  Expr starts =
      n.b.filled(TensorType::get({fresh.dim(0), 1}, n.b.getI64Type()), used);
  Expr present = writeCache(n.b, past, fresh, past.dim(2), starts),
       filled = present.slice(2, 0, total);
  return {present, n[9] ? followBeams(n, filled, n[9], used) : filled};
}

static Results lowerMultiHeadAttention(Node &n) {
  if (n[9] && n[6] && !n[8])
    invalid("it has a cache_indirection, and no past_sequence_length");
  SmallVector<Expr, 3> operands = headsOf(n, {n[0], n[1], n[2]});
  auto [presentKey, key] = extendCache(n, n[6], operands[1]);
  auto [presentValue, value] = extendCache(n, n[7], operands[2]);
  Attention attention =
      attentionOf(n, operands[0], key, value, operands[1].dim(2), n[4], n[5]);
  Results results{attend(n.b, attention), presentKey, presentValue};
  if (n.wants(3)) {
    Expr scores = scoresOf(n.b, attention);
    results.emplace_back(attention.keep
                             ? select(n.b(attention.keep), scores, -FLT_MAX)
                             : scores);
  }
  return results;
}

/// MultiHeadAttention for one token, with its inputs in another order. The
/// `cache_indirection` tells the number of beams too.
static Results lowerDecoderMaskedMultiHeadAttention(Node &n) {
  if (n[5] && !n[7])
    invalid("it has a past, and no past_sequence_length");
  auto inputs = llvm::map_to_vector(std::array{0, 1, 2, 10, 3, 4, 5, 6, 7, 9},
                                    [&](size_t k) { return Item(n[k]); });
  std::array wanted{true, true, true, n.wants(3)};
  std::optional<onnx::Schema> schema =
      onnx::Schema::find(onnx::microsoftDomain, "MultiHeadAttention", 1);
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is in the table.
  Node general(*schema, n.options, n.b, n.strings, inputs, wanted);
  return lowerMultiHeadAttention(general);
}

/// The tokens of a padded batch that `offsets` lists first.
static Expr withoutPadding(Node &n, Expr x, Expr offsets, const Size &count) {
  n.b.require(count, Relation::AtMost, product(offsets.shape()),
              "it has {0} tokens, and {1} offsets");
  Expr rows = x.reshape({x.dim(0) * x.dim(1), x.dim(2)});
  return n.as("Gather", {rows, offsets.flatten().slice(0, 0, count)})[0];
}

/// `[tokens, ...]` as `[batch, length, ...]`, with zeros for the padding.
static Expr withPadding(Node &n, Expr x, Expr offsets) {
  expectRankAtLeast(x, 2);
  expectRank(offsets, 2);
  Size capacity = product(offsets.shape());
  n.b.require(x.dim(0), Relation::AtMost, capacity,
              "it has {0} tokens, and {1} offsets");
  Expr all = offsets.flatten();
  Expr rows = n.b.map(
      x.dim(0), [&](Indices i) { return n.checked(all.read(i), capacity); });
  return n.b.zeros({capacity, product(x.shape().drop_front())}, x.elementType())
      .scatter(rows, x)
      .reshape(joined(offsets.shape(), x.shape().drop_front()));
}

static Results lowerPackedMultiHeadAttention(Node &n) {
  auto padded = [&](Expr x) { return x ? withPadding(n, x, n[4]) : x; };
  SmallVector<Expr, 3> operands =
      headsOf(n, {padded(n[0]), padded(n[1]), padded(n[2])});
  Size batch = n[4].dim(0);
  Expr starts = n[5].reshape(batch + 1);
  Expr lengths = starts.slice(0, 1, batch) - starts.slice(0, 0, batch);
  return withoutPadding(
      n,
      attend(n.b, attentionOf(n, operands[0], operands[1], operands[2],
                              operands[1].dim(2), lengths, n[6])),
      n[4], n[0].dim(0));
}

static Results lowerRemovePadding(Node &n) {
  expectRank(n[0], 3);
  Size batch = n[0].dim(0), length = n[0].dim(1);
  Expr counts = n[1].reshape({batch, 1});
  Expr isReal = (n.b.iota(length) < counts.cast(n.b.getI64Type())).flatten();
  Expr real = positionsOfSet(n.b, isReal),
       all = n.b.concat({real, positionsOfSet(n.b, logicalNot(isReal))}, 0);
  Expr sums = counts.reshape({1, batch, 1}).scan(Combiner::Sum).flatten();
  return {withoutPadding(n, n[0], real, real.dim(0)),
          all.cast(n.b.getI32Type()).reshape({batch, length}),
          n.b.concat({n.b.zeros(Size(1), n.b.getI32Type()), sums}, 0),
          counts.reduce(Combiner::Max, 0).flatten()};
}

/// `real` gives the rows that were gathered from the table at an input's
/// position.
static Results embed(Node &n, Expr positions,
                     function_ref<Expr(Expr rows, size_t table)> real) {
  Expr ids = n[0];
  expectRank(ids, 2);
  auto rowsOf = [&](size_t table, Expr indices) {
    return real(n.as("Gather", {n[table], indices})[0], table);
  };
  Expr sum =
      rowsOf(2, ids) + rowsOf(3, positions ? positions : n.b.iota(ids.dim(1)));
  if (n[1] && n[4])
    sum = sum + rowsOf(4, n[1]);
  Expr y = n.as("LayerNormalization", {sum, real(n[5], 5), real(n[6], 6)},
                {{"epsilon", n.attribute("epsilon")}})[0];
  Expr mask = n[7] ? n[7].reshape(ids.shape())
                   : n.b.zeros(ids.shape(), n.b.getI32Type());
  return {
      y,
      equal(mask, 1).cast(n.b.getI32Type()).reduce(Combiner::Sum, 1).flatten(),
      sum};
}

static Results lowerEmbedLayerNormalization(Node &n) {
  return embed(n, n[8], [](Expr rows, size_t) { return rows; });
}

static Results lowerQEmbedLayerNormalization(Node &n) {
  return embed(n, {}, [&](Expr rows, size_t table) {
    if (!n[table + 6])
      invalid("a table has no scale");
    return centered(rows, n.scalar(table + 11), 0).cast(n.b.getF32Type()) *
           n.scalar(table + 6);
  });
}

static constexpr Rule transformerRules[] = {
    {"Attention",
     "num_heads unidirectional scale mask_filter_value qkv_hidden_sizes",
     lowerSelfAttention,
     "No `do_rotary`, shared past buffer, or mask of rank 4"},
    {"DecoderMaskedMultiHeadAttention", "*",
     lowerDecoderMaskedMultiHeadAttention,
     "The query cannot pack the key and the value"},
    {"EmbedLayerNormalization", "epsilon mask_index_type",
     lowerEmbedLayerNormalization},
    {"MultiHeadAttention", "num_heads unidirectional scale mask_filter_value",
     lowerMultiHeadAttention},
    {"PackedMultiHeadAttention", "*", lowerPackedMultiHeadAttention,
     "It is computed on the padded batch"},
    {"QAttention", "num_heads unidirectional scale mask_filter_value",
     lowerQAttention, "As Attention"},
    {"QEmbedLayerNormalization", "epsilon mask_index_type",
     lowerQEmbedLayerNormalization},
    {"RemovePadding", "", lowerRemovePadding},
    {"RestorePadding", "", FORMULA(withPadding(n, x, n[1]))},
};
constexpr Family transformerOps{onnx::microsoftDomain, Family::Computes,
                                transformerRules};

} // namespace onnxc::lower
