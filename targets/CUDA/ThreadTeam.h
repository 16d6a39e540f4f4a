// The GPU's team of lanes: neighbouring threads that do one task together.

#pragma once

#include "targets/CUDA/Kernel.h"
#include "targets/Common/Team.h"

namespace onnxc::cuda {

/// A power of two of threads: one, part of a warp, a warp or a whole block.
class ThreadTeam : public Team {
public:
  static constexpr int64_t wholeBlock = 256;

  /// Each thread takes `width` consecutive elements at a time. A row's length
  /// must be a multiple of that, so that no access needs a mask.
  ThreadTeam(Kernel &k, int64_t threads, int64_t width = 1)
      : Team(Span(k, width)), threads(threads), rank(k.thread % threads), k(k) {
  }

  /// Runs `body` in all threads of one team for each task.
  Grid forEachTask(const Size &tasks, Emitter::Body body) const;

  void forEach(const Size &length, State &state, Body body) const override;
  /// Gives a scalar. A team that is larger than a warp waits at a barrier.
  Value allReduce(graph::Combiner combiner, Type element,
                  Value value) const override;
  /// Combines a scalar with those of the threads of lower rank, in a team that
  /// is no larger than a warp.
  Value inclusiveScan(graph::Combiner combiner, Type element,
                      Value value) const;

  const int64_t threads;
  /// This thread's number within its team.
  const Int rank;

private:
  Kernel &k;
};

} // namespace onnxc::cuda
