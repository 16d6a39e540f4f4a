// Walks the result in the order that it lies in memory, a vector at a time.

#include "dialects/Plan/Layout.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

/// How many times an element's formula runs its innermost loop.
static Size stepsPerElement(Kernel &k) {
  Size steps = 1;
  k.op.walk([&](Operation *op) {
    if (auto fold = dyn_cast<graph::FoldOp>(op))
      steps *= product(fold.getExtents());
    if (isa<graph::FixpointOp>(op))
      steps *= 32; // A few levels of a tree, each of which waits for gathers.
    if (auto reduce = dyn_cast<graph::ReduceOp>(op))
      steps *= product(pick(shapeOf(reduce.getInput()), reduce.getAxes()));
  });
  return steps;
}

/// Whether the kernel reduces along the axis that is contiguous in its input,
/// where the lanes do more good than along the result.
static bool reducesContiguous(Kernel &k) {
  auto reduce =
      dyn_cast_or_null<graph::ReduceOp>(plan::findAnchor(k.op.getBody()));
  if (!reduce)
    return false;
  Axes inner =
      k.traverse(reduce.getInput(), k.naturalOrder(reduce.getInput())).inner;
  return !inner.empty() && llvm::is_contained(reduce.getAxes(), inner.back());
}

Work emitLoops(Kernel &k) {
  Value result = k.op.getYielded();
  ArrayRef<Size> shape = shapeOf(result);
  auto [outer, inner] = k.traverse(
      result, plan::orderOf(k.output().layout.getStrides()), &k.output());
  auto compute = [&](Int row, Lanes column, const Span &span) {
    Point point{{outer, row}, {inner, column}};
    span.store(k.element(result, point, span), k.output(), point);
  };

  int64_t ops = 0;
  k.op.walk([&](Operation *) { ++ops; });
  Size steps = stepsPerElement(k), length = product(pick(shape, inner));
  Size cycles = floorDiv(product(shape) * steps * ops, k.machine.lanes);

  if (inner.empty() || reducesContiguous(k)) {
    k.loop(k.begin, k.end, 1, [&](Int task) {
      compute(task / length, task % length, Span(k, 1));
    });
    return {product(shape), cycles};
  }

  // A task is a row, or a piece of a long one.
  int64_t piece = k.machine.lanes *
                  std::clamp<int64_t>(256 / (steps.typical() + 1), 1, 256);
  Size pieces = ceilDiv(length, piece);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int row = task / pieces, from = task % pieces * piece;
    State none;
    k.vector.each(
        from, min(from + piece, length), none,
        [&](Int column, const Span &span) { compute(row, {column, 1}, span); });
  });
  return {product(pick(shape, outer)) * pieces, cycles};
}

} // namespace onnxc::cpu
