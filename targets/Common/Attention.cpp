#include "targets/Common/Attention.h"

namespace onnxc {

AttentionHead::AttentionHead(Emitter &e, graph::AttentionOp op, Int index)
    : op(op), index(index), rank(op.getResult().getType().getRank()),
      queries(shapeOf(op.getQuery())[rank - 2]),
      keys(shapeOf(op.getKey())[rank - 2]), e(e) {}

static Point inHead(int64_t rank, Int head, Int token, Lanes column) {
  return {{axesBetween(0, rank - 2), head},
          {{rank - 2}, token},
          {{rank - 1}, column}};
}

Point AttentionHead::ofQuery(Int query, Lanes column) const {
  return inHead(rank, index, query, column);
}

Point AttentionHead::ofKey(Int key, Lanes column) {
  Size queryHeads = shapeOf(op.getQuery())[rank - 3],
       keyHeads = shapeOf(op.getKey())[rank - 3];
  Int head =
      queryHeads == keyHeads ? index : index / floorDiv(queryHeads, keyHeads);
  return inHead(rank, head, key, column);
}

Formula AttentionHead::scoreOf(Formula scaledProduct, MaskReader readMask) {
  Formula x = scaledProduct;
  if (double cap = op.getSoftcap(); cap != 0)
    x = hyperbolicTangent(x * (1 / cap)) * cap;
  if (op.getKeep())
    x = x.like(op.getFill()).unless(readMask(op.getKeep()), x);
  if (op.getBias())
    x = x + readMask(op.getBias());
  return x;
}

/// The highest score has a weight of at least one, so their sum is that much
/// unless a score is NaN or every key is masked.
Formula AttentionHead::resultOf(Formula weightedSum, Formula weightSum) {
  Value isKept = op.getZeroesNaN() ? Value(weightSum > 0.5) : e(keys) > 0;
  return {e, e.select(isKept, weightSum.reciprocal() * weightedSum,
                      weightSum.like(0.0))};
}

/// While all keys so far are masked the maximum is -inf, and subtracting that
/// would give NaN.
static Formula shiftFor(Formula max) {
  return max.unless(max.equals(OnlineSoftmaxStep::initialMax), 0);
}

OnlineSoftmaxStep::OnlineSoftmaxStep(const Team &team, Formula previousMax,
                                     Formula laneMax, Formula gain)
    : gain(gain),
      newMax(laneMax.emitter(),
             team.span.fill(team.allReduce(graph::Combiner::Max,
                                           laneMax.element(), laneMax))),
      shift(shiftFor(newMax)),
      rescale((previousMax - shift).fastExp(gain.like(1.0))) {}

Formula OnlineSoftmaxStep::weightOf(Formula score) const {
  return (score - shift).fastExp(gain);
}

} // namespace onnxc
