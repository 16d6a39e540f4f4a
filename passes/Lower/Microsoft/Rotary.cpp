// Rotary embeddings, whose angles are rows of a table.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

Expr checkedFor(Node &n, StringRef op, Expr index, const Size &extent) {
  index = index.cast(n.b.getI64Type());
  return n.b.make<graph::CheckedIndexOp>(
      select(index < 0, index - extent, index), extent, op);
}

Angles::Angles(Node &n, StringRef op, Expr positions, ArrayRef<Expr> tables,
               const Size &pairs, bool interleaves, double scale)
    : b(n.b), pairs(pairs), interleaves(interleaves) {
  Size batch = positions.dim(0), length = positions.dim(1);
  for (Expr table : tables) {
    expectRank(table, 2);
    b.require(pairs, Relation::AtMost, table.dim(1),
              "it turns {0} pairs, and has angles for {1}");
    Expr twice = b.map({batch, length, 2, pairs}, [&](Indices i) {
      Expr position = positions.rank() == 2
                          ? positions.read({i[0], i[1]})
                          : positions.read({i[0], i[1], i[3]});
      Expr entry =
          table.read({checkedFor(n, op, position, table.dim(0)), i[3]});
      return scale == 1 ? entry : entry * scale;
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
  auto spread = [&](Expr all) {
    return all.slice(2, 0, shape[2]).broadcastTo(shape);
  };
  Expr turned = b.make<graph::RotaryOp>(typeOf(part), regrouped(part, pairs, 2),
                                        spread(rows[0]), spread(rows[1]));
  return b.concat(
      {regrouped(turned, 2, pairs), x.slice(3, 2 * pairs, size - 2 * pairs)},
      3);
}

Expr positionsFrom(Node &n, Expr given, const Size &batch, const Size &length) {
  if (given.rank() < 2)
    return (given.reshape({1, 1}) + n.b.iota(length))
        .broadcastTo({batch, length});
  expectRank(given, 2);
  return given.broadcastTo({batch, length});
}

static Size pairsOf(Node &n) {
  expectRank(n[2], 2);
  int64_t features = n.count("rotary_embedding_dim", 0);
  return features ? features / 2 : n[2].dim(1);
}

/// The first input as `[batch, heads, length, size]`.
static Expr headsToTurn(Node &n) {
  expectRankAtLeast(n[0], 3);
  int64_t heads = n.count("num_heads", 0);
  if (n[0].rank() == 4)
    return n[0];
  return splitHeads(n[0],
                    heads ? heads : floorDiv(n[0].dim(2), 2 * pairsOf(n)));
}

static Expr turnHeads(Node &n, StringRef op, Expr x, Expr positions,
                      double scale) {
  Expr y = Angles(n, op, positions, {n[2], n[3]}, pairsOf(n),
                  n.integer("interleaved") != 0, scale)
               .turn(x);
  return n[0].rank() == 4 ? y : joinHeads(y);
}

/// Its `scale` and `is_packed_batching` change no result in ONNX Runtime.
static Results lowerRotaryEmbedding(Node &n) {
  Expr x = headsToTurn(n);
  return turnHeads(n, "RotaryEmbedding", x,
                   positionsFrom(n, n[1], x.dim(0), x.dim(2)), /*scale=*/1);
}

/// A token has a position in time, in height and in width. Each pair uses one
/// of them: the sections follow each other, or else take turns.
static Results lowerMRotaryEmbedding(Node &n) {
  Expr x = headsToTurn(n);
  Size batch = x.dim(0), length = x.dim(2), pairs = pairsOf(n);
  SmallVector<int64_t> sections = boundedList(n, "mrope_section", 3, 0);
  n.b.require(sections[0] + sections[1] + sections[2], Relation::Equal, pairs,
              "its sections have {0} pairs, and it turns {1}");
  Expr all = n[1].reshape({3, batch, length});
  Expr positions = n.b.map({batch, length, pairs}, [&](Indices i) {
    Expr pair = i[2], section = n.b.index(0);
    for (int64_t k : {1, 2}) {
      Expr isOwn = n.integer("mrope_layout") == 1
                       ? equal(pair % 3, k) & (pair < 3 * sections[k])
                       : pair >= sections[0] + (k - 1) * sections[1];
      section = select(isOwn, k, section);
    }
    return all.read({section, i[0], i[1]});
  });
  return turnHeads(n, "MRotaryEmbedding", x, positions, n.real("scale"));
}

static constexpr Rule rotaryRules[] = {
    {"MRotaryEmbedding", "mrope_layout=1 *", lowerMRotaryEmbedding},
    {"RotaryEmbedding", "*", lowerRotaryEmbedding},
};
constexpr Family rotaryOps{onnx::microsoftDomain, Family::Computes,
                           rotaryRules};

} // namespace onnxc::lower
