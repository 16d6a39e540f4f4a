// What `graph.attention` means, for the kernels of every target: which keys a
// head sees, how a product of a query and a key becomes a score, the online
// softmax, and what a query gets if it sees no key. A kernel adds the two
// matrix products, and decides which lanes hold which scores.

#pragma once

#include "targets/Common/Formula.h"
#include "targets/Common/Team.h"

namespace onnxc {

/// One head of the queries, and the keys and values that it attends to.
class AttentionHead {
public:
  /// `index` counts the heads of the queries over the whole batch.
  AttentionHead(Emitter &e, graph::AttentionOp op, Int index);

  /// A position in the queries, a mask or the result.
  Point ofQuery(Int query, Lanes column) const;
  /// A position in the keys or the values, whose heads several heads of the
  /// queries may share.
  Point ofKey(Int key, Lanes column);

  /// Applies the op's scale to products of queries and keys, or to the queries
  /// before they are multiplied.
  Formula scaled(Formula x) { return x * op.getScale(); }

  /// Gives the elements of a mask operand that belong to the scores at hand.
  using MaskReader = function_ref<Formula(Value mask)>;
  /// The scores for scaled products: the soft cap, and then the masks.
  Formula scoreOf(Formula scaledProduct, MaskReader readMask);

  /// An element of the result, from a weighted sum of values and the sum of
  /// the weights.
  Formula resultOf(Formula weightedSum, Formula weightSum);

  graph::AttentionOp op;
  Int index;
  int64_t rank;
  /// How many of each the head has.
  Size queries, keys;

private:
  Emitter &e;
};

/// One step of the online softmax, which takes the scores of a query a block of
/// keys at a time and never holds all of them:
///
///   max = maximum of the previous max and the block's scores
///   correction = exp(previous max - max)
///   weights = gain * exp(scores - max)
///   weightSum = weightSum * correction + sum of weights
///   weightedSum = weightedSum * correction + weights x values
///
/// The gain cancels in the quotient of the two sums. Each lane may keep the
/// sums of its own weights, for the team to add up after the last block.
class OnlineSoftmaxStep {
public:
  /// The maximum before the first block.
  static constexpr double initialMax = -HUGE_VAL;
  /// Includes a score in a lane's maximum. A NaN is left out of it, and reaches
  /// the result through its weight.
  static Formula maxWith(Formula max, Formula score) {
    return {max.emitter(), max.emitter().fastMax(max, score)};
  }

  /// `team` shares the query's scores. `laneMax` includes the previous maximum
  /// and the scores of this block that the lane holds.
  OnlineSoftmaxStep(const Team &team, Formula previousMax, Formula laneMax,
                    Formula gain);

  Formula max() const { return newMax; }
  /// The factor for all that was summed over earlier blocks.
  Formula correction() const { return rescale; }
  Formula weightOf(Formula score) const;

private:
  Formula gain, newMax, shift, rescale;
};

} // namespace onnxc
