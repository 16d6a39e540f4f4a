// The attention of decoders, with its cache and its rotary embedding.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// In the name of the op rather than the node, so that all layers can share the
/// tensor that it is for. Nothing counts from the end.
static Expr checkedFor(Node &n, StringRef op, Expr index, const Size &extent) {
  index = index.cast(n.b.getI64Type());
  return n.b.make<graph::CheckedIndexOp>(
      select(index < 0, index - extent, index), extent, op);
}

namespace {

/// The cosines and the sines of each token's angles.
class Angles {
public:
  /// The positions are `[batch, length]`, and the tables have `pairs` columns
  /// or more.
  Angles(Node &n, StringRef op, Expr positions, ArrayRef<Expr> tables,
         const Size &pairs, bool interleaves);

  /// Embeds the first `2 * pairs` features of `[batch, heads, length, size]`.
  Expr turn(Expr x) const;

private:
  graph::Builder &b;
  Size pairs;
  bool interleaves;
  SmallVector<Expr, 2> rows;
};

} // namespace

Angles::Angles(Node &n, StringRef op, Expr positions, ArrayRef<Expr> tables,
               const Size &pairs, bool interleaves)
    : b(n.b), pairs(pairs), interleaves(interleaves) {
  Size batch = positions.dim(0), length = positions.dim(1);
  for (Expr table : tables) {
    expectRank(table, 2);
    b.require(pairs, Relation::AtMost, table.dim(1),
              "it turns {0} pairs, and has angles for {1}");
    Expr twice = b.map({batch, length, 2, pairs}, [&](Indices i) {
      return table.read(
          {checkedFor(n, op, positions.read(i.take_front(2)), table.dim(0)),
           i[3]});
    });
    rows.push_back(twice.reshape({batch, 1, length, 2 * pairs}));
  }
}

Expr Angles::turn(Expr x) const {
  Size size = x.dim(3);
  b.require(2 * pairs, Relation::AtMost, size, "it turns {0} features of {1}");
  Expr part = x.slice(3, 0, 2 * pairs);
  Shape shape(part.shape());
  // Interleaved pairs are halves, transposed.
  auto regrouped = [&](Expr y, const Size &outer, const Size &inner) {
    return !interleaves
               ? y
               : y.reshape({shape[0], shape[1], shape[2], outer, inner})
                     .transposeMatrices()
                     .reshape(shape);
  };
  Expr turned = b.make<graph::RotaryOp>(typeOf(part), regrouped(part, pairs, 2),
                                        rows[0].broadcastTo(shape),
                                        rows[1].broadcastTo(shape));
  return b.concat(
      {regrouped(turned, 2, pairs), x.slice(3, 2 * pairs, size - 2 * pairs)},
      3);
}

/// One position is that of the first token.
static Expr positionsFrom(Node &n, Expr given, const Size &batch,
                          const Size &length) {
  if (given.rank() < 2)
    return (given.reshape({1, 1}) + n.b.iota(length))
        .broadcastTo({batch, length});
  expectRank(given, 2);
  return given.broadcastTo({batch, length});
}

static Results lowerRotaryEmbedding(Node &n) {
  expectRankAtLeast(n[0], 3);
  expectRank(n[2], 2);
  int64_t features = n.count("rotary_embedding_dim", 0),
          heads = n.count("num_heads", 0);
  Size pairs = features ? features / 2 : n[2].dim(1);
  bool hasHeads = n[0].rank() == 4;
  Expr x =
      hasHeads
          ? n[0]
          : splitHeads(n[0], heads ? heads : floorDiv(n[0].dim(2), 2 * pairs));
  Expr y =
      Angles(n, "RotaryEmbedding", positionsFrom(n, n[1], x.dim(0), x.dim(2)),
             {n[2], n[3]}, pairs, n.integer("interleaved") != 0)
          .turn(x);
  return hasHeads ? y : joinHeads(y);
}

//===--- GroupQueryAttention ----------------------------------------------===//

constexpr StringLiteral groupedAttention = "GroupQueryAttention";

/// A cache of halves was widened on its way here.
static bool isKeptAsState(Expr past) {
  auto widening = past ? Value(past).getDefiningOp<graph::CastOp>() : nullptr;
  return past && nextValueOf(widening ? widening.getInput() : Value(past));
}

/// Each sequence has its past, from `starts` on its new tokens, and then zeros.
static Expr placeInCache(Node &n, Expr past, Expr fresh, Expr starts,
                         const Size &total) {
  Shape shape(fresh.shape());
  shape[2] = past ? max(total, past.dim(2)) : total;
  return n.b.map(shape, [&](Indices i) {
    SmallVector<Expr> at(i);
    at[2] = i[2] - starts.read({i[0], n.b.index(0)});
    Expr isOld = at[2] < 0;
    Expr element = fresh.read(at, (at[2] >= 0) & (at[2] < fresh.dim(2)));
    return past ? select(isOld, past.read(i, isOld & (i[2] < past.dim(2))),
                         element)
                : element;
  });
}

/// A sink is the score of one more key, whose value is zero.
static void addSinks(graph::Builder &b, Attention &attention, Expr sinks) {
  for (Value *cache : {&attention.key, &attention.value}) {
    Shape row(shapeOf(*cache));
    row[2] = 1;
    *cache = b.concat({b(*cache), b.zeros(row, sinks.elementType())}, 2);
  }
  Expr keep = b(attention.keep);
  Expr bias = attention.bias
                  ? b(attention.bias)
                  : b.zeros({1, 1, 1, keep.dim(3)}, sinks.elementType());
  bias = bias.broadcastTo(b.broadcastShapes(bias.shape(), sinks.shape()));
  auto column = [](Expr x) {
    return joined<Size>(x.shape().drop_back(), Size(1));
  };
  attention.bias = b.concat({bias, sinks.broadcastTo(column(bias))}, 3);
  attention.keep = b.concat(
      {keep, b.filled(TensorType::get(column(keep), b.getI1Type()), Size(1))},
      3);
}

/// The query may hold the keys and the values too, as further heads.
static std::array<Expr, 3> groupedHeads(Node &n) {
  int64_t heads = n.count("num_heads"), shared = n.count("kv_num_heads");
  if (heads % shared != 0)
    invalid("its {0} heads cannot share {1} evenly", heads, shared);
  if (!n[1] != !n[2] || !n[3] != !n[4])
    invalid("it has keys without values, or values without keys");
  Expr all = splitHeads(n[0], n[1] ? heads : heads + 2 * shared);
  if (!n[1])
    return {all.slice(1, 0, heads), all.slice(1, heads, shared),
            all.slice(1, heads + shared, shared)};
  auto alike = [&](Expr x) {
    return splitHeads(x.reshape({all.dim(0), all.dim(2), shared * all.dim(3)}),
                      shared);
  };
  return {all, alike(n[1]), alike(n[2])};
}

static Results lowerGroupQueryAttention(Node &n) {
  graph::Builder &b = n.b;
  if (n[12] || n[13])
    unsupported("a quantized cache is not implemented");
  auto [query, key, value] = groupedHeads(n);
  Size batch = query.dim(0), heads = query.dim(1), length = query.dim(2),
       total = b.asShape(n.size(6)).front();
  b.require(length, Relation::AtMost, total,
            "it has {0} new tokens, and a total of {1}");
  auto pastAt = [&, key = key](size_t position) {
    if (!n[position])
      return Expr();
    expectRank(n[position], 4);
    return n[position].reshape({batch, key.dim(1), n[3].dim(2), key.dim(3)});
  };
  if (n[3])
    expectRank(n[3], 4);

  // In the context's state all sequences have one length, and so the cache is
  // only appended to.
  Expr lasts = n[5].reshape({batch, 1}), starts;
  bool appends = isKeptAsState(n[3]) && isKeptAsState(n[4]);
  if (appends) {
    b.require(total, Relation::Equal, n[3].dim(2) + length,
              "its total length is {0}, and the state and the input make {1}");
    total = n[3].dim(2) + length;
    n.requireAll(equal(lasts.cast(b.getI64Type()), total - 1),
                 "{0} of its sequences are padded, which --state cannot keep");
    starts = b.filled(TensorType::get({batch, 1}, b.getI64Type()), n[3].dim(2));
  } else {
    starts = b.map({batch, 1}, [&](Indices i) {
      return max(checkedFor(n, groupedAttention, lasts.read(i), total) +
                     (1 - length),
                 0);
    });
  }
  Expr positions = starts + b.iota(length);

  if (n.integer("do_rotary")) {
    if (!n[7] || !n[8])
      invalid("it has do_rotary, and no cosines or sines");
    expectRank(n[7], 2);
    Angles angles(n, groupedAttention,
                  n[9] ? positionsFrom(n, n[9], batch, length) : positions,
                  {n[7], n[8]}, n[7].dim(1),
                  n.integer("rotary_interleaved") != 0);
    query = angles.turn(query);
    key = angles.turn(key);
  }
  auto present = [&](Expr past, Expr fresh) {
    return appends ? b.concat({past, fresh}, 2)
                   : placeInCache(n, past, fresh, starts, total);
  };
  key = present(pastAt(3), key);
  value = present(pastAt(4), value);

  Attention attention;
  setQuery(n, attention, query);
  attention.key = key.slice(2, 0, total);
  attention.value = value.slice(2, 0, total);
  attention.softcap = n.real("softcap");
  attention.fill = -HUGE_VAL;
  int64_t window = n.integer("local_window_size");
  attention.keep = b.map({batch, 1, length, total}, [&](Indices i) {
    Expr age = positions.read({i[0], i[2]}) - i[3];
    return window < 0 ? age >= 0 : (age >= 0) & (age < window);
  });
  if (n[10]) {
    expectRank(n[10], 4);
    b.require(total, Relation::AtMost, n[10].dim(3),
              "it has {0} keys, and a bias for {1}");
    attention.bias = n[10].slice(3, 0, total);
  }
  if (n[11] || n.integer("smooth_softmax") == 1)
    addSinks(b, attention,
             n[11] ? n[11].reshape({1, heads, 1, 1})
                   : b.zeros({1, 1, 1, 1}, query.elementType()));
  for (Value *mask : {&attention.keep, &attention.bias})
    if (*mask)
      *mask =
          b(*mask).broadcastTo({batch, heads, length, b(attention.key).dim(2)});
  return {joinHeads(b(attention.build(b).front())), key, value};
}

static constexpr Rule decoderRules[] = {
    {groupedAttention,
     "num_heads kv_num_heads scale softcap local_window_size do_rotary "
     "rotary_interleaved smooth_softmax",
     lowerGroupQueryAttention,
     "No quantized cache or `qk_output`. With `--state`, no padded sequences"},
    {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim",
     lowerRotaryEmbedding, "No `scale` or `is_packed_batching`"},
};
constexpr Family decoderOps{onnx::microsoftDomain, Family::Computes,
                            decoderRules};

} // namespace onnxc::lower
