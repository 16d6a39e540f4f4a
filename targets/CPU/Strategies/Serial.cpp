// The kernels of `graph.scan` and `graph.scatter`. Each has one axis that it
// must walk in order, and shares out the columns that follow it.

#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu {

/// Calls `body` for the columns of each task, a vector of them or just one.
/// Returns the number of tasks.
static Size eachColumns(Kernel &k, const Size &outer, const Size &columns,
                        function_ref<void(Int, Lanes, const Span &)> body) {
  Size pieces = ceilDiv(columns, k.machine.lanes);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    if (columns == 1)
      return body(task, k(0), Span(k, 1));
    Int first = task % pieces * k.machine.lanes;
    body(task / pieces, {first, 1}, k.vector.first(k(columns) - first));
  });
  return outer * pieces;
}

static Work emitScan(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  Type element = op.getType().getElementType();
  Size tasks = eachColumns(
      k, shape[0], shape[2], [&](Int outer, Lanes column, const Span &span) {
        State total{span.fill(
            emitNumber(k, identityOf(op.getCombiner(), element), element))};
        k.loop(0, shape[1], 1, total, [&](Int i) {
          Point point{{{0}, outer}, {{1}, i}, {{2}, column}};
          total[0] =
              emitCombine(k, op.getCombiner(), element, total[0],
                          span.fill(k.element(op.getInput(), point, span)));
          span.store(total[0], k.output(), point);
        });
      });
  return {tasks, tasks * shape[1] * 4};
}

/// Here a task is a wide band of columns, walked row by row as it lies in
/// memory.
static Work emitScatter(Kernel &k, graph::ScatterOp op) {
  constexpr int64_t band = 1024;
  Size height = shapeOf(op)[0], width = shapeOf(op)[1],
       count = shapeOf(op.getRows())[0];
  k.loop(k.begin, k.end, 1, [&](Int task) {
    auto alongRow = [&](function_ref<void(Lanes, const Span &)> body) {
      State none;
      if (width == 1)
        return body(k(0), Span(k, 1));
      k.vector.each(
          task * band, min(task * band + band, width), none,
          [&](Int column, const Span &span) { body({column, 1}, span); });
    };
    k.loop(0, height, 1, [&](Int row) {
      alongRow([&](Lanes column, const Span &span) {
        Point point{{{0}, row}, {{1}, column}};
        span.store(k.element(op.getInput(), point, span), k.output(), point);
      });
    });
    k.loop(0, count, 1, [&](Int i) {
      Int row = k.wrap(k.element(op.getRows(), {{{0}, i}}, Span(k, 1)).value);
      k.when(within(row, height), [&] {
        alongRow([&](Lanes column, const Span &span) {
          Point point{{{0}, row}, {{1}, column}};
          Lanes value =
              k.element(op.getUpdates(), {{{0}, i}, {{1}, column}}, span);
          if (std::optional<graph::Combiner> combiner = op.getCombiner())
            value = emitCombine(k, *combiner, op.getType().getElementType(),
                                span.fill(span.load(k.output(), point)),
                                span.fill(value));
          span.store(value, k.output(), point);
        });
      });
    });
  });
  return {ceilDiv(width, band),
          (height + count) * ceilDiv(width, k.machine.lanes)};
}

Work emitSerial(Kernel &kernel, Operation *op) {
  auto scan = dyn_cast<graph::ScanOp>(op);
  return scan ? emitScan(kernel, scan)
              : emitScatter(kernel, cast<graph::ScatterOp>(op));
}

} // namespace onnxc::cpu
