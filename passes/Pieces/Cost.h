// A rough model of the time and the memory that graph ops take, for comparing
// ways to meet a budget.

#pragma once

#include "passes/Pieces/SizeFacts.h"

namespace onnxc {

class Target;

struct CostModel {
  const SizeFacts &facts;
  double multiplyAddsPerCycle;
  bool streamsWeights = false;
  /// The size that is assumed for a dimension with no bound.
  double unbounded = Size::middling;

  double valueOf(const Size &size) const {
    return std::max(facts.valueOf(size, unbounded), 0.0);
  }
  double bytesOf(Value tensor) const;

  struct Cost {
    /// For all of its rows, and again for each launch.
    double cycles = 0, cyclesPerLaunch = 0;
  };
  Cost costOf(Operation *op) const;

  /// The cycles of a block whose strategies have been chosen.
  double cyclesOf(Block &block, const Target &target) const;
};

/// Whether an op's result takes no memory: a view, a constant or mere code.
bool takesNoMemory(Operation *op);
/// Whether an op's result is likely to be written to a buffer, and not to stay
/// inside the kernel of its users.
bool isStored(Operation *op);

} // namespace onnxc
