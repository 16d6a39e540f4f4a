// Recognizes a state that the first run of a sequence writes, and later runs
// only read. The keys and values of cross-attention are such a state:
//
//   present = has_past ? past : project(encoder_hidden_states)

#pragma once

#include "dialects/Plan/Ops.h"

namespace onnxc {

class WrittenOnce {
public:
  /// `firstRuns` are the branches that only a first run can take.
  static std::optional<WrittenOnce> match(Value past, OpOperand &next,
                                          ArrayRef<Block *> firstRuns);

  /// Puts a `plan.state_replace` in each branch, and gives their result to
  /// `next`.
  void rewrite(plan::StateAttr state) const;

private:
  WrittenOnce(Value past, OpOperand &next, OpOperand &written, OpOperand &kept)
      : past(past), next(&next), written(&written), kept(&kept) {}

  Value past;
  /// The last two are what the branches give.
  OpOperand *next, *written, *kept;
};

/// Whether an op lies in one of these blocks, at any depth.
bool liesIn(Operation *op, ArrayRef<Block *> blocks);

} // namespace onnxc
