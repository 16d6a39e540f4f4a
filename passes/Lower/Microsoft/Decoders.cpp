// The attention of decoders, which keeps its keys and values in a cache.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

/// In the body of a map: a sequence's entry of a `[batch, 1]` tensor.
static Expr ofSequence(graph::Builder &b, Expr all, Indices i) {
  return all.read({i[0], b.index(0)});
}

Expr writeCache(graph::Builder &b, Expr past, Expr fresh, const Size &rows,
                Expr starts, Expr ends) {
  if (past) {
    expectRank(past, 4);
    past =
        past.reshape({fresh.dim(0), fresh.dim(1), past.dim(2), fresh.dim(3)});
  }
  return b.map(
      {fresh.dim(0), fresh.dim(1), rows, fresh.dim(3)}, [&](Indices i) {
        SmallVector<Expr> at(i);
        at[2] = i[2] - ofSequence(b, starts, i);
        Expr isUsed = i[2] < (ends ? ofSequence(b, ends, i) : b.index(rows)),
             isFresh = (at[2] >= 0) & (at[2] < fresh.dim(2));
        Expr element = fresh.read(at, isUsed & isFresh);
        return past ? select(isFresh, element,
                             past.read(i, isUsed & (i[2] < past.dim(2))))
                    : element;
      });
}

namespace {
/// The new tokens, each operand as `[batch, heads, length, size]`. A layer that
/// reads the cache of another has no new keys or values.
struct GroupedHeads {
  explicit GroupedHeads(Node &n);
  /// If the node has `do_rotary`. Its cosines and sines are the inputs from
  /// `tables` on.
  void rotate(Node &n, StringRef op, Expr positions, size_t tables);

  Expr query, key, value;
};
} // namespace

/// The query may hold the keys and the values too, as further heads.
GroupedHeads::GroupedHeads(Node &n) {
  int64_t heads = n.count("num_heads"), shared = n.count("kv_num_heads");
  if (heads % shared != 0)
    invalid("its {0} heads cannot share {1} evenly", heads, shared);
  if (!n[1] != !n[2] || !n[3] != !n[4])
    invalid("it has keys without values, or values without keys");
  Expr all = splitHeads(n[0], n[1] ? heads : heads + 2 * shared);
  query = all.slice(1, 0, heads);
  if (!n[1]) {
    key = all.slice(1, heads, shared);
    value = all.slice(1, heads + shared, shared);
    return;
  }
  expectRank(n[1], 3);
  Size length = all.dim(2), fresh = n[1].dim(1);
  if (fresh != length)
    n.b.require(fresh, Relation::Equal, length * min(fresh, 1),
                "it has {0} new keys for {1} queries");
  Shape shape{all.dim(0), fresh, shared * all.dim(3)};
  key = splitHeads(n[1].reshape(shape), shared);
  value = splitHeads(n[2].reshape(shape), shared);
}

void GroupedHeads::rotate(Node &n, StringRef op, Expr positions,
                          size_t tables) {
  if (!n.integer("do_rotary"))
    return;
  Expr cos = n[tables], sin = n[tables + 1];
  if (!cos || !sin)
    invalid("it has do_rotary, and no cosines or sines");
  expectRank(cos, 2);
  Angles angles(n, op, positions, {cos, sin}, cos.dim(1),
                n.integer("rotary_interleaved") != 0);
  query = angles.turn(query);
  key = angles.turn(key);
}

/// The length of each sequence, from the position of its last token.
static Expr endsAfter(Node &n, StringRef op, Expr lasts, const Size &total) {
  return n.b.map(lasts.shape(), [&](Indices i) {
    return checkedFor(n, op, lasts.read(i), total) + 1;
  });
}

//===--- GroupQueryAttention ----------------------------------------------===//

constexpr StringLiteral groupedAttention = "GroupQueryAttention";

namespace {

/// How keys or values are stored: as they are, or as codes that a scale
/// multiplies. Two codes of 4 bits share a byte, and have an offset of 8.
class CacheFormat {
public:
  CacheFormat(Node &n, StringRef attribute, Expr scale, Expr fresh);
  Expr encode(Expr x) const;
  Expr decode(Expr cache) const;

private:
  graph::Builder &b;
  Expr scale;
  int64_t bits;
};

class GroupQueryAttention {
public:
  explicit GroupQueryAttention(Node &n);
  Results lower();

private:
  void locateInState();
  void locate();
  Expr evictedFrom(Expr lengths) const;
  Expr rotaryPositions() const;
  /// The present, and the rows that are attended to.
  std::pair<Expr, Expr> extend(Expr past, Expr fresh,
                               const CacheFormat &format) const;
  Expr keptKeys() const;
  Expr bias() const;
  Expr outputScores(const Attention &attention) const;

  Node &n;
  graph::Builder &b;
  GroupedHeads heads;
  Size batch, length, total;
  int64_t window;
  /// Whether the cache holds only the latest tokens, or is the context's state.
  bool slides, appends;
  /// As `[batch, 1]`: where each sequence's new tokens start, how many they are
  /// without their padding, and how long the sequence is with them.
  Expr starts, counts, ends;
  /// The number of rows that are attended to, and the first one's position.
  Size rows;
  Expr offsets;
  /// Of the queries, as `[batch, length]`.
  Expr positions;
};

} // namespace

CacheFormat::CacheFormat(Node &n, StringRef attribute, Expr scale, Expr fresh)
    : b(n.b), bits(n.integer("kv_cache_bit_width")) {
  if (n.string(attribute) == "NONE")
    return;
  if (!scale || bits == 0)
    invalid("its {0} needs a scale and a kv_cache_bit_width", attribute);
  this->scale = scale.cast(fresh.elementType())
                    .reshape(n.string(attribute) == "PER_TENSOR"
                                 ? Shape()
                                 : Shape{fresh.dim(1), 1, fresh.dim(3)});
}

Expr CacheFormat::encode(Expr x) const {
  if (!scale)
    return x;
  if (bits == 8)
    return quantize(x / scale, {}, b.getIntegerType(8));
  Size half = floorDiv(x.dim(3), 2);
  b.require(2 * half, Relation::Equal, x.dim(3),
            "it cannot pack {1} codes in pairs");
  Expr codes = (min(max(round(x / scale), -8), 7) + 8).cast(b.getI32Type());
  return (codes.slice(3, 0, half, 2) | codes.slice(3, 1, half, 2) << 4)
      .cast(b.getIntegerType(8, /*isSigned=*/false));
}

Expr CacheFormat::decode(Expr cache) const {
  if (!scale)
    return cache;
  if (bits == 4)
    cache = b.map(joined<Size>(cache.shape().drop_back(), 2 * cache.dim(3)),
                  [&](Indices i) { return readCode(cache, i, 3, 4) - 8; });
  return cache.cast(scale.elementType()) * scale;
}

GroupQueryAttention::GroupQueryAttention(Node &n)
    : n(n), b(n.b), heads(n), batch(heads.query.dim(0)),
      length(heads.query.dim(2)), total(b.asShape(n.size(6)).front()),
      window(n.integer("local_window_size")),
      slides(n.integer("sliding_window_cache") != 0) {
  refuseInputs(n, 14, 16, "normalizing by q_norm_weight and k_norm_weight");
  if (!n.integer("causal") && window >= 0)
    invalid("it has a local_window_size, and is not causal");
  if (slides && (window < 1 || !n[3]))
    invalid("its sliding_window_cache needs a local_window_size and a past");
  if (slides && n.integer("qk_output"))
    unsupported("a qk_output with a sliding_window_cache is not implemented");
  if (!slides)
    b.require(length, Relation::AtMost, total,
              "it has {0} new tokens, and a total of {1}");
  if (n[3])
    expectRank(n[3], 4);

  auto isState = [&](Expr past) {
    return past && nextValueOf(beforeWidening(b, past));
  };
  appends = isState(n[3]) && isState(n[4]) && !slides;
  counts = n[16]
               ? n[16].reshape({batch, 1}).cast(b.getI64Type())
               : b.filled(TensorType::get({batch, 1}, b.getI64Type()), length);
  if (appends)
    locateInState();
  else
    locate();
  positions = starts + b.iota(length);
  rows = slides ? n[3].dim(2) + length : total;
  offsets = evictedFrom(starts);
}

/// In the context's state all sequences have one length, and so the cache is
/// only appended to.
void GroupQueryAttention::locateInState() {
  b.require(total, Relation::Equal, n[3].dim(2) + length,
            "its total length is {0}, and the state and the input make {1}");
  total = n[3].dim(2) + length;
  Expr lasts = n[5].reshape({batch, 1}).cast(b.getI64Type());
  n.requireAll(equal(lasts, total - 1) & equal(counts, length),
               "{0} of its sequences are padded, which --state cannot keep");
  starts = b.filled(typeOf(lasts), n[3].dim(2));
  ends = b.filled(typeOf(lasts), total);
  for (Expr *x : {&heads.key, &heads.value})
    *x = x->reshape({batch, x->dim(1), length, x->dim(3)});
}

void GroupQueryAttention::locate() {
  ends = endsAfter(n, groupedAttention, n[5].reshape({batch, 1}), total);
  if (n[16])
    n.requireAll((counts >= 0) & (counts <= min(ends, length)),
                 "{0} of its query_seqlens are out of range");
  starts = max(ends - counts, 0);
}

/// How many of its first tokens a cache has dropped at these lengths. A full
/// one drops as many as it can, which leaves it just the window.
Expr GroupQueryAttention::evictedFrom(Expr lengths) const {
  if (!slides)
    return b.zeros(lengths.shape(), b.getI64Type());
  Size capacity = n[3].dim(2);
  b.require(std::min(window, maxDimension), Relation::AtMost, capacity,
            "its window of {0} does not fit its cache of {1}");
  Size atOnce = capacity - std::min(window, maxDimension) + 1;
  return (max(lengths - capacity, 0) + (atOnce - 1)) / atOnce * atOnce;
}

/// A prompt with no past counts on from the first of the `position_ids`.
Expr GroupQueryAttention::rotaryPositions() const {
  if (!n[9])
    return n[16] ? min(positions, ends - 1) : positions;
  Expr given = positionsFrom(n, n[9], batch, length);
  if (n[16])
    return given;
  return b.map(given.shape(), [&](Indices i) {
    return select(equal(b.index(total), length),
                  given.read({b.index(0), b.index(0)}) + i[1], given.read(i));
  });
}

std::pair<Expr, Expr>
GroupQueryAttention::extend(Expr past, Expr fresh,
                            const CacheFormat &format) const {
  fresh = format.encode(fresh);
  if (past && past.elementType() != fresh.elementType())
    invalid("its past is {0}, and must be {1}",
            describeType(past.elementType()),
            describeType(fresh.elementType()));
  if (appends) {
    Expr present = b.concat(
        {past.reshape({batch, fresh.dim(1), n[3].dim(2), fresh.dim(3)}), fresh},
        2);
    return {present, format.decode(present)};
  }

  Expr added = fresh.dim(2) == length ? counts : min(counts, fresh.dim(2));
  Expr first = max(ends - added, 0) - offsets;
  Expr all = writeCache(b, past, fresh, past ? max(rows, past.dim(2)) : rows,
                        first, first + added);
  Expr attended = format.decode(all.slice(2, 0, rows));
  if (!slides)
    return {all, attended};
  // A step may still need the rows that it evicts.
  Expr shifts = evictedFrom(ends) - offsets;
  Expr present =
      b.map({batch, all.dim(1), n[3].dim(2), all.dim(3)}, [&](Indices i) {
        Expr row = i[2] + ofSequence(b, shifts, i);
        return all.read({i[0], i[1], row, i[3]}, row < rows);
      });
  return {present, attended};
}

Expr GroupQueryAttention::keptKeys() const {
  return b.map({batch, 1, length, rows}, [&](Indices i) {
    Expr at = slides ? i[3] + ofSequence(b, offsets, i) : i[3];
    Expr age = positions.read({i[0], i[2]}) - at,
         isKept = at < ofSequence(b, ends, i);
    if (n.integer("causal"))
      isKept = isKept & (age >= 0);
    return window < 0 ? isKept : isKept & (age < window);
  });
}

/// Its columns are positions, which the rows of a sliding cache are not.
Expr GroupQueryAttention::bias() const {
  Expr given = n[10];
  expectRank(given, 4);
  b.require(total, Relation::AtMost, given.dim(3),
            "it has {0} keys, and a bias for {1}");
  if (!slides)
    return given.slice(3, 0, total);
  given = given.broadcastTo({batch, given.dim(1), length, given.dim(3)});
  return b.map({batch, given.dim(1), length, rows}, [&](Indices i) {
    Expr at = i[3] + ofSequence(b, offsets, i);
    return given.read({i[0], i[1], i[2], at}, at < total);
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

/// Before the softmax or after it, with zeros for the keys that are not kept.
Expr GroupQueryAttention::outputScores(const Attention &attention) const {
  Expr scores = scoresOf(b, attention), keep = b(attention.keep);
  if (n.integer("qk_output") == 2)
    scores = n.as("Softmax", select(keep, scores, -HUGE_VAL))[0];
  return select(keep, scores, 0).slice(3, 0, total);
}

Results GroupQueryAttention::lower() {
  heads.rotate(n, groupedAttention, rotaryPositions(), 7);
  auto [presentKey, key] =
      extend(n[3], heads.key, CacheFormat(n, "k_quant_type", n[12], heads.key));
  auto [presentValue, value] = extend(
      n[4], heads.value, CacheFormat(n, "v_quant_type", n[13], heads.value));

  Size count = heads.query.dim(1);
  Attention attention;
  setQuery(n, attention, heads.query);
  attention.key = key;
  attention.value = value;
  attention.softcap = n.real("softcap");
  attention.fill = -HUGE_VAL;
  attention.keep = keptKeys();
  if (n[10])
    attention.bias = bias();
  if (n[11] || n.integer("smooth_softmax") == 1)
    addSinks(b, attention,
             n[11] ? n[11].reshape({1, count, 1, 1})
                   : b.zeros({1, 1, 1, 1}, heads.query.elementType()));
  for (Value *mask : {&attention.keep, &attention.bias})
    if (*mask)
      *mask =
          b(*mask).broadcastTo({batch, count, length, b(attention.key).dim(2)});

  Expr y = attend(b, attention);
  if (window == 0 || (window > 0 && !appends)) {
    // Padding can lie so far out that its window holds no key.
    Expr nearest = max(positions - (ends - 1), 0);
    y = select((nearest < window).unsqueeze(2), y, 0);
  }
  return {y, presentKey, presentValue,
          n.integer("qk_output") ? outputScores(attention) : Expr()};
}

//===--- SparseAttention --------------------------------------------------===//

/// The first blocks of each layout as flags, `[layouts, blocks, blocks]`. The
/// node has them as compressed sparse rows.
static Expr denseLayouts(Node &n, const Size &blocks) {
  graph::Builder &b = n.b;
  expectRank(n[5], 2);
  expectRank(n[6], 2);
  Size layouts = n[5].dim(0), entries = n[6].dim(1), most = n[5].dim(1) - 1;
  b.require(1, Relation::AtMost, layouts, "it has {1} layouts");
  b.require(blocks, Relation::AtMost, most,
            "it has {0} blocks of keys, and a layout for {1}");
  Expr starts = n[5].cast(b.getI64Type()),
       columns = n[6].cast(b.getI64Type()).reshape({layouts, entries});
  Expr places = b.map({layouts, blocks, most}, [&](Indices i) {
                   Expr entry = starts.read({i[0], i[1]}) + i[2];
                   Expr exists =
                       (entry >= 0) &
                       (entry < min(starts.read({i[0], i[1] + 1}), entries));
                   Expr column = columns.read({i[0], entry}, exists);
                   return select(exists & (column >= 0) & (column < blocks),
                                 (i[0] * blocks + i[1]) * blocks + column, -1);
                 }).flatten();
  Type flag = b.getI1Type();
  return b.zeros({layouts * blocks * blocks, 1}, flag)
      .scatter(places, b.filled(TensorType::get(places.shape(), flag), Size(1)))
      .reshape({layouts, blocks, blocks});
}

/// Causal attention in which a block of queries sees only some blocks of keys.
/// The heads take the layouts in turn.
static Results lowerSparseAttention(Node &n) {
  constexpr StringLiteral op = "SparseAttention";
  graph::Builder &b = n.b;
  GroupedHeads heads(n);
  Size batch = heads.query.dim(0), length = heads.query.dim(2),
       total = b.asShape(n.size(7)).front();
  expectRank(n[3], 4);
  b.require(length, Relation::AtMost, total,
            "it has {0} new tokens, and a total of {1}");
  b.require(total, Relation::AtMost, n[3].dim(2),
            "it has {0} keys, and a buffer for {1}");
  Expr ends = endsAfter(n, op, n[8].reshape({batch, 1}) - 1, total),
       starts = max(ends - length, 0), positions = starts + b.iota(length);
  heads.rotate(n, op, positions, 9);
  Expr key = writeCache(b, n[3], heads.key, n[3].dim(2), starts),
       value = writeCache(b, n[4], heads.value, n[3].dim(2), starts);

  int64_t block = n.count("sparse_block_size");
  Expr layouts = denseLayouts(n, ceilDiv(total, block));
  Attention attention;
  setQuery(n, attention, heads.query);
  // What lies past a sequence's end can be NaN, which a weight of zero keeps.
  Expr isUsed = (b.iota(total) < ends).reshape({batch, 1, total, 1});
  attention.key = key.slice(2, 0, total);
  attention.value = select(isUsed, value.slice(2, 0, total), 0);
  attention.fill = -HUGE_VAL;
  attention.keep =
      b.map({batch, heads.query.dim(1), length, total}, [&](Indices i) {
        Expr position =
            min(positions.read({i[0], i[2]}), ofSequence(b, ends, i) - 1);
        return (i[3] <= position) &
               layouts.read(
                   {i[1] % layouts.dim(0), position / block, i[3] / block});
      });
  return {attend(b, attention), key, value};
}

static constexpr Rule decoderRules[] = {
    {groupedAttention,
     "causal=0 sliding_window_cache=1 qk_output=1|2 kv_cache_bit_width=4|8 "
     "k_quant_type=PER_TENSOR|PER_CHANNEL v_quant_type=PER_TENSOR|PER_CHANNEL "
     "*",
     [](Node &n) { return GroupQueryAttention(n).lower(); },
     "No `q_norm_weight`, or cache of 8-bit floats. A quantized cache is "
     "decoded in each run. With `--state`, the rows of a run are not padded"},
    {"SparseAttention", "*", lowerSparseAttention,
     "It takes the memory of a dense mask"},
};
constexpr Family decoderOps{onnx::microsoftDomain, Family::Computes,
                            decoderRules};

} // namespace onnxc::lower
