// When the buffers of a plan are alive.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc {

/// Time is counted in steps: the launches, numbered as in plan::launchesIn.
class Lifetimes {
public:
  explicit Lifetimes(func::FuncOp model);

  /// From the first step to the last, inclusive. By default it is empty.
  struct Span {
    int64_t first = INT64_MAX, last = -1;
    bool contains(int64_t step) const { return first <= step && step <= last; }
  };
  Span of(plan::AllocOp buffer) const;
  int64_t stepOf(Operation *launch) const { return spans.lookup(launch).first; }

private:
  DenseMap<Operation *, Span> spans;
};

} // namespace onnxc
