// When the buffers of a plan are alive, and how large they are taken to be.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc {

/// Whether a size has a bound that the model or the user has given.
bool isBounded(const Size &size);
/// The most that a size can be, where each symbol without a bound is at its
/// least. A budget must hold that much.
int64_t budgetedBytes(const Size &size);
/// What a size is taken to be in choices between plans.
int64_t expectedBytes(const Size &size);

/// A step is a launch, numbered as in plan::launchesIn.
class Lifetimes {
public:
  explicit Lifetimes(func::FuncOp model);

  /// From the first step to the last, inclusive.
  struct Span {
    int64_t first = INT64_MAX, last = -1;
    bool contains(int64_t step) const { return first <= step && step <= last; }
  };
  Span of(plan::AllocOp buffer) const;
  /// Of a step, or of the workspace that precedes one.
  int64_t stepOf(Operation *op) const { return spans.lookup(op).first; }

private:
  DenseMap<Operation *, Span> spans;
};

} // namespace onnxc
