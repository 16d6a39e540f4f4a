// How a CPU divides `graph.scan` and `graph.scatter` into tasks: by the columns
// that follow the axis that they walk in order.

#include "targets/Common/Serial.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu {

/// The columns of a task that walks row by row, as they lie in memory.
constexpr int64_t band = 2048;

/// Each row is combined with the row of the result before it.
static Work emitScanOfBands(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  Size bands = ceilDiv(shape[2], band);
  Type element = op.getType().getElementType();
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int from = task % bands * band, image = task / bands;
    auto scanRow = [&](Int row, bool isFirst) {
      State none;
      k.vector.each(
          from, min(from + band, shape[2]), none,
          [&](Int column, const Span &span) {
            auto at = [&](Int position) -> Point {
              return {{{0}, image}, {{1}, position}, {{2}, span.from(column)}};
            };
            Value x = span.fill(k.element(op.getInput(), at(row), span));
            if (!isFirst)
              x = emitCombine(k, op.getCombiner(), element,
                              span.fill(span.load(k.output(), at(row - 1))), x);
            span.store(x, k.output(), at(row));
          });
    };
    scanRow(k(0), /*isFirst=*/true);
    k.loop(1, shape[1], 1, [&](Int row) { scanRow(row, /*isFirst=*/false); });
  });
  return {shape[0] * bands, floorDiv(product(shape), k.machine.lanes) * 2};
}

/// A task is a vector of columns, or the only one.
static Work emitScan(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  if (shape[2].typical() >= 4 * k.machine.lanes)
    return emitScanOfBands(k, op);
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

/// A task is a band of columns.
static Work emitScatter(Kernel &k, graph::ScatterOp op) {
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
