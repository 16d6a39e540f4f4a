// Threads that do one task together: one alone, a warp, or a whole block.

#pragma once

#include "targets/CUDA/Kernel.h"

namespace onnxc::cuda {

/// Combines a scalar over each `count` neighbouring lanes. All of them get the
/// result.
Value acrossLanes(Kernel &k, graph::Combiner combiner, Type element,
                  Value value, int64_t count);
/// The scalar of the lane that is `distance` lower, or else this lane's own.
Value fromLowerLane(Kernel &k, Value value, int64_t distance);

class Team {
public:
  static constexpr int64_t wholeBlock = 256;

  Team(Kernel &k, int64_t size) : size(size), member(k.thread % size), k(k) {}

  /// Runs `body` in all members of one team for each task.
  Grid each(const Size &tasks, Emitter::Body body);
  /// Combines a scalar over the members. All of them get the result.
  Value across(graph::Combiner combiner, Type element, Value value);

  const int64_t size;
  const Int member;

private:
  Kernel &k;
};

} // namespace onnxc::cuda
