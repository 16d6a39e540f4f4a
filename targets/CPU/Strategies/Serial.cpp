// How a CPU divides `graph.scan` and `graph.scatter` into tasks: by the columns
// that follow the axis that they walk in order.

#include "targets/Common/Serial.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

/// A task is a vector of columns, or the only one.
static Work emitScan(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  Size columns = shape[2], vectors = ceilDiv(columns, k.machine.lanes);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    if (columns == 1)
      return emitScanOfRows(k, op, {{{0}, task}}, Span(k, 1));
    Int first = task % vectors * k.machine.lanes;
    emitScanOfRows(k, op, {{{0}, task / vectors}, {{2}, k.vector.from(first)}},
                   k.vector.first(k(columns) - first));
  });
  Size tasks = shape[0] * vectors;
  return {tasks, tasks * shape[1] * 4};
}

/// A task is a wide band of columns, walked row by row as it lies in memory.
static Work emitScatter(Kernel &k, graph::ScatterOp op) {
  constexpr int64_t band = 1024;
  Size height = shapeOf(op)[0], width = shapeOf(op)[1],
       updates = shapeOf(op.getRows())[0];
  k.loop(k.begin, k.end, 1, [&](Int task) {
    auto forEachColumn = [&](ScatterPart::ColumnBody body) {
      if (width == 1)
        return body(k(0), Span(k, 1));
      State none;
      k.vector.each(task * band, min(task * band + band, width), none,
                    [&](Int column, const Span &active) {
                      body(active.from(column), active);
                    });
    };
    emitScatterOfPart(
        k, op,
        {.firstRow = k(0), .rowStep = 1, .forEachColumn = forEachColumn});
  });
  return {ceilDiv(width, band),
          (height + updates) * ceilDiv(width, k.machine.lanes)};
}

Work emitSerial(Kernel &kernel, Operation *op) {
  auto scan = dyn_cast<graph::ScanOp>(op);
  return scan ? emitScan(kernel, scan)
              : emitScatter(kernel, cast<graph::ScatterOp>(op));
}

} // namespace onnxc::cpu
