// Attention for a few queries, as in decoding. A task is a group of queries
// that see the same keys and values, and go through them together, so that each
// is read from memory once, where it lies.

#include "targets/CPU/Strategies/Attention.h"
#include "targets/CPU/Strategies/Transpose.h"
#include "targets/CPU/Strategies/WorkspaceRow.h"

namespace onnxc::cpu {

/// Larger groups would leave too few tasks for the threads.
constexpr int64_t maxGroupSize = 4;

/// The number of consecutive queries, of one head or several, that see the same
/// keys.
static Size sharersOf(AttentionOp op) {
  ArrayRef<Size> own = shapeOf(op.getQuery()).take_back(3);
  Size shared = shapeOf(op.getKey()).take_back(3).front();
  return own[0] == shared ? own[1] : floorDiv(own[0], shared) * own[1];
}

/// The floats of a query in the workspace, which are whole vectors each: the
/// total of its weights, its sums of values and its scores.
static Size floatsPerQuery(AttentionOp op, int64_t lanes) {
  return (1 + ceilDiv(shapeOf(op.getValue()).back(), lanes) +
          ceilDiv(shapeOf(op.getKey()).drop_back().back(), lanes)) *
         lanes;
}

namespace {

class Query : public Head {
public:
  Query(const Head &head, Int query, Ptr space)
      : Head(head), query(query), total(space), sums(total + k.vector.width),
        scores(sums + llvm::alignTo(size, k.vector.width)) {}

  void score(Int firstKey, const Span &span);
  void weigh(Formula gain);
  void mix(Int firstKey, Int endKey);
  Value hasOverflowed() const {
    return overflows(sums, ceilDiv(Size(size), k.vector.width), k.vector.width);
  }
  void finish();

private:
  Formula productsFrom(Int firstKey);
  void eachTile(function_ref<void(Int, ArrayRef<Span>)> body);

  Int query;
  Ptr total, sums, scores;
};

class QueryGroup {
public:
  QueryGroup(Kernel &k, AttentionOp op, Int first, Int end)
      : k(k), op(op), first(first), end(end),
        head(k, op, first / shapeOf(op.getQuery()).drop_back().back()) {}

  void emit();

private:
  Value attend(Formula gain);
  void eachQuery(State &state, function_ref<void(Query &, Int)> body);
  void eachQuery(function_ref<void(Query &, Int)> body) {
    State none;
    eachQuery(none, body);
  }
  void fetchAhead(Value tensor, Int firstKey, Int member);

  Kernel &k;
  AttentionOp op;
  Int first, end;
  Head head;
};

} // namespace

/// Each key gets a vector of partial sums, and a transpose adds those up.
Formula Query::productsFrom(Int firstKey) {
  State partial(k.vector.width, number(0));
  k.vector.each(0, headSize, partial, [&](Int d, const Span &span) {
    Value own =
        span.spread(k.element(op.getQuery(), ofQuery(query, {d, 1}), span));
    for (auto [lane, sum] : llvm::enumerate(partial)) {
      Value key =
          unscaled(op.getKey(), min(firstKey + lane, keys - 1), d, span);
      sum = span.orElse(k.fma(own, key, sum), sum);
    }
  });
  Formula products = number(0);
  for (Value part : transposed(k, partial))
    products = products + Formula(k, part);
  return products;
}

void Query::score(Int firstKey, const Span &span) {
  auto readMask = [&](Value mask) {
    return Formula(
        k, span.spread(k.element(mask, ofQuery(query, {firstKey, 1}), span)));
  };
  Formula products = productsFrom(firstKey);
  if (op.getKeyScales())
    products = products * scaleAt(op.getKey(), {firstKey, 1}, span);
  k.vector.store(scoreOf(scaled(products), readMask), scores + firstKey);
}

/// Turns the scores into weights, which take on the values' scales, and clears
/// the sums of values.
void Query::weigh(Formula gain) {
  VectorTeam team(k.vector);
  WorkspaceRow row(team, scores, keys);
  k.vector.store(exponentiate(row, [=](Formula x) { return x.fastExp(gain); }),
                 total);
  State none;
  if (op.getValueScales())
    k.vector.each(0, keys, none, [&](Int key, const Span &span) {
      k.vector.store(Formula(k, k.vector.load(scores + key)) *
                         scaleAt(op.getValue(), {key, 1}, span),
                     scores + key);
    });
  k.loop(0, size, k.vector.width,
         [&](Int column) { k.vector.store(number(0), sums + column); });
}

/// Cuts a value into runs of vectors that the registers can hold.
void Query::eachTile(function_ref<void(Int, ArrayRef<Span>)> body) {
  constexpr int64_t vectors = 8;
  int64_t width = vectors * k.vector.width, whole = size / width * width;
  k.loop(0, whole, width, [&](Int column) {
    body(column, SmallVector<Span>(vectors, k.vector));
  });
  SmallVector<Span> rest;
  for (int64_t column = whole; column < size; column += k.vector.width)
    rest.push_back(k.vector.first(size - column));
  if (!rest.empty())
    body(k(whole), rest);
}

void Query::mix(Int firstKey, Int endKey) {
  const Memory &value = k.memoryOf(op.getValue());
  eachTile([&](Int column, ArrayRef<Span> spans) {
    Tile tile(k, 1, spans);
    Ptr values = value.at(ofKey(k(0), column));
    tile.load(sums + column, 0);
    tile.loop(firstKey, endKey, [&](Int key) {
      if (!op.getValueScales())
        return tile.accumulate(scores + key, 0,
                               values + key * value.stride(rank - 2), 0, 1);
      auto weight = [&](int64_t, int64_t) {
        return k.load(k.getF32Type(), scores + key);
      };
      auto codes = [&](int64_t, int64_t v) -> Value {
        return unscaled(op.getValue(), key, column + v * k.vector.width,
                        spans[v]);
      };
      tile.accumulate({1, weight, codes});
    });
    tile.store(sums + column, 0);
  });
}

void Query::finish() {
  Formula weights(k, k.vector.load(total));
  eachTile([&](Int first, ArrayRef<Span> spans) {
    std::vector<Kernel::Piece> pieces;
    for (auto [v, span] : llvm::enumerate(spans)) {
      Int column = first + v * span.width;
      pieces.push_back({resultOf({k, k.vector.load(sums + column)}, weights),
                        ofQuery(query, {column, 1}), span});
    }
    k.finishPieces(pieces);
  });
}

void QueryGroup::eachQuery(State &state,
                           function_ref<void(Query &, Int)> body) {
  k.loop(first, end, 1, state, [&](Int index) {
    Int member = index - first;
    Query query({k, op, index / head.queries}, index % head.queries,
                k.workspace + member * floatsPerQuery(op, k.vector.width));
    body(query, member);
  });
}

/// Each member asks for its share of a later block of keys or values, so that
/// memory stays busy while all of them compute.
void QueryGroup::fetchAhead(Value tensor, Int firstKey, Int member) {
  constexpr int64_t blocksAhead = 2;
  const Memory &memory = k.memoryOf(tensor);
  std::optional<int64_t> length = shapeOf(tensor).back().asStatic();
  if (!length || memory.stride(head.rank - 1) != 1)
    return;
  int64_t block = k.vector.width,
          perLine = cacheLine * 8 / memory.base.element.getIntOrFloatBitWidth();
  Int share = (end - first + (block - 1)) / (end - first);
  Ptr start = memory.at(head.ofKey(firstKey + blocksAhead * block, k(0)));
  k.loop(member * share, min((member + 1) * share, block), 1, [&](Int key) {
    Ptr line = start + key * memory.stride(head.rank - 2);
    k.loop(0, *length, perLine, [&](Int d) { prefetchLine(k, line + d); });
  });
}

/// Returns whether a sum has overflowed.
Value QueryGroup::attend(Formula gain) {
  State none;
  k.vector.each(0, head.keys, none, [&](Int key, const Span &span) {
    eachQuery([&](Query &query, Int member) {
      fetchAhead(op.getKey(), key, member);
      query.score(key, span);
    });
  });
  eachQuery([&](Query &query, Int) { query.weigh(gain); });
  k.loop(0, head.keys, k.vector.width, [&](Int key) {
    eachQuery([&](Query &query, Int member) {
      fetchAhead(op.getValue(), key, member);
      query.mix(key, min(key + k.vector.width, head.keys));
    });
  });
  State any{k.integer(k.getI1Type(), 0)};
  eachQuery(any, [&](Query &query, Int) {
    any[0] = k.make<arith::OrIOp>(any[0], query.hasOverflowed());
  });
  return any[0];
}

void QueryGroup::emit() {
  head.withGain([&](Formula gain) { return attend(gain); });
  eachQuery([](Query &query, Int) { query.finish(); });
}

namespace {

class AttentionRows : public AttentionStrategy {
public:
  explicit AttentionRows(const Machine &machine)
      : AttentionStrategy("attention.rows", /*priority=*/20, machine) {}

  Limit limit(Operation *op) const override {
    return {"queries", shapeOf(op->getOperand(0)).drop_back().back(),
            machine.lanes / 4};
  }

  Size workspace(Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    return min(sharersOf(op), maxGroupSize) *
           floatsPerQuery(op, machine.lanes) * sizeof(float);
  }

  Work emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    Size sharers = sharersOf(op), groups = ceilDiv(sharers, maxGroupSize);
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Int start = task / groups * sharers,
          first = start + task % groups * maxGroupSize;
      QueryGroup(k, op, first, min(first + maxGroupSize, start + sharers))
          .emit();
    });
    ArrayRef<Size> batch = shapeOf(op.getQuery()).drop_back(3);
    return {product(batch) * shapeOf(op.getKey())[batch.size()] * groups,
            floorDiv(flopsOf(op), machine.lanes)};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createAttentionRows(const Machine &machine) {
  return std::make_unique<AttentionRows>(machine);
}

} // namespace onnxc::cpu
