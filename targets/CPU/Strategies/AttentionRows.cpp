// Attention for a few queries, as in decoding. A task is one query of one head,
// and reads each key and each value once, where it lies.

#include "targets/CPU/Strategies/Attention.h"
#include "targets/CPU/Strategies/Row.h"
#include "targets/CPU/Strategies/Transpose.h"

namespace onnxc::cpu {

namespace {

class OneQuery : Head {
public:
  OneQuery(const Head &head, Int query)
      : Head(head), query(query), row{k, k.workspace, keys} {}

  void emit();

private:
  Formula scoresFrom(Int firstKey);
  void mix(Int column, ArrayRef<Span> spans, Formula total);

  Int query;
  Row row;
};

} // namespace

/// Each key gets a vector of partial sums, and a transpose adds those up.
Formula OneQuery::scoresFrom(Int firstKey) {
  State partial(k.vector.width, number(0));
  k.vector.each(0, depth, partial, [&](Int d, const Span &span) {
    Value own =
        span.spread(k.element(op.getQuery(), ofQuery(query, {d, 1}), span));
    for (auto [lane, sum] : llvm::enumerate(partial)) {
      Point key = ofKey(min(firstKey + lane, keys - 1), {d, 1});
      sum = span.orElse(
          k.fma(own, span.spread(k.element(op.getKey(), key, span)), sum), sum);
    }
  });
  Formula total = number(0);
  for (Value part : transposed(k, partial))
    total = total + Formula(k, part);
  return softlyCapped(total * op.getScale(), op.getSoftcap());
}

void OneQuery::mix(Int column, ArrayRef<Span> spans, Formula total) {
  const Memory &value = k.memoryOf(op.getValue());
  Tile tile(k, 1, spans);
  tile.accumulate(row.start, 1, value.at(ofKey(k(0), column)),
                  value.stride(rank - 2), keys);
  std::vector<Kernel::Piece> pieces;
  for (auto [v, span] : llvm::enumerate(spans))
    pieces.push_back({normalized(tile.sum(0, v), total),
                      ofQuery(query, {column + v * span.width, 1}), span});
  k.finishPieces(pieces);
}

void OneQuery::emit() {
  row.assign([&](Int key, const Span &span) {
    auto maskOf = [&](Value mask) {
      return Formula(
          k, span.spread(k.element(mask, ofQuery(query, {key, 1}), span)));
    };
    Formula score = scoresFrom(key);
    if (op.getKeep())
      score = number(op.getFill()).unless(maskOf(op.getKeep()), score);
    return op.getBias() ? score + maskOf(op.getBias()) : score;
  });
  Formula top(k, row.reduce(graph::Combiner::Max, [](Value x) { return x; }));
  Formula total(k, row.reduce(
                       graph::Combiner::Sum,
                       [&](Value x) { return decay(Formula(k, x) - top); },
                       /*keep=*/true));

  constexpr int64_t vectors = 8;
  int64_t width = vectors * k.vector.width, whole = size / width * width;
  k.loop(0, whole, width, [&](Int column) {
    mix(column, SmallVector<Span>(vectors, k.vector), total);
  });
  SmallVector<Span> rest;
  for (int64_t column = whole; column < size; column += k.vector.width)
    rest.push_back(k.vector.first(size - column));
  if (!rest.empty())
    mix(k(whole), rest, total);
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

  Size workspace(Operation *op) const override {
    Size keys = shapeOf(cast<AttentionOp>(op).getKey()).drop_back().back();
    return ceilDiv(keys, machine.lanes) * machine.lanes * sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    Size queries = limit(op).size;
    k.loop(k.begin, k.end, 1, [&](Int task) {
      OneQuery({k, cast<AttentionOp>(op), task / queries}, task % queries)
          .emit();
    });
    return {product(shapeOf(op->getOperand(0)).drop_back()),
            floorDiv(flopsOf(op), machine.lanes)};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createAttentionRows(const Machine &machine) {
  return std::make_unique<AttentionRows>(machine);
}

} // namespace onnxc::cpu
