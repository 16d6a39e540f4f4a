// A rough model of the time and the memory that graph ops take, for comparing
// ways to meet a budget.

#pragma once

#include "passes/SizeFacts.h"

namespace onnxc {

class Target;

/// It remembers its answers, so the ops must not change while it lives.
class CostModel {
public:
  /// A dimension with no bound is taken to have the size `unbounded`.
  CostModel(const SizeFacts &facts, int64_t multiplyAddsPerCycle,
            bool streamsWeights, double unbounded = Size::middling)
      : facts(facts),
        multiplyAddsPerCycle(static_cast<double>(multiplyAddsPerCycle)),
        streamsWeights(streamsWeights), unbounded(unbounded) {}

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

private:
  Cost estimate(Operation *op) const;

  const SizeFacts &facts;
  double multiplyAddsPerCycle;
  bool streamsWeights;
  double unbounded;
  mutable DenseMap<Type, double> bytesByType;
  mutable DenseMap<Operation *, Cost> costs;
};

/// Whether an op's result takes no memory: a view, a constant or mere code.
bool takesNoMemory(Operation *op);
/// Whether an op's result is likely to be written to a buffer, and not to stay
/// inside the kernel of its users.
bool isStored(Operation *op);

} // namespace onnxc
