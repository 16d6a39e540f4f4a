// How a GPU divides `graph.scan` and `graph.scatter` among its threads.

#include "targets/Common/Serial.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/ThreadTeam.h"
#include "targets/Common/Math.h"

namespace onnxc::cuda {

/// A warp scans 32 elements of a row at a time with shuffles, and carries their
/// total to the next 32.
static Grid emitWarpScan(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  graph::Combiner combiner = op.getCombiner();
  Type element = op.getType().getElementType();
  ThreadTeam warp(k, warpSize);
  return warp.forEachTask(shape[0] * shape[2], [&](Int row) {
    Value identity = emitIdentity(k, combiner, element);
    State carry{identity};
    k.loop(0, shape[1], warpSize, carry, [&](Int first) {
      Int i = first + warp.rank;
      Point point{{{0, 2}, row}, {{1}, i}};
      State x{identity};
      k.when(i < shape[1], x,
             [&] { x[0] = k.element(op.getInput(), point, k.vector).value; });
      Value total = emitCombine(k, combiner, element, carry[0],
                                warp.inclusiveScan(combiner, element, x[0]));
      k.when(i < shape[1], [&] { k.vector.store(total, k.output(), point); });
      Int isLast = equal(warp.rank, warpSize - 1);
      carry[0] =
          warp.allReduce(combiner, element, k.select(isLast, total, identity));
    });
  });
}

/// With enough columns for a warp's accesses to coalesce, a thread scans each.
static Grid emitScan(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  if (shape[2].typical() < warpSize)
    return emitWarpScan(k, op);
  return k.forEachThread(shape[0] * shape[2], [&](Int row) {
    emitScanOfRows(k, op, {{{0, 2}, row}}, k.vector);
  });
}

/// A thread takes some rows of one column.
static Grid emitScatter(Kernel &k, graph::ScatterOp op) {
  constexpr int64_t enoughThreads = 16384;
  Size height = shapeOf(op)[0], width = shapeOf(op)[1];
  auto threadsPerColumn = static_cast<int64_t>(llvm::bit_ceil<uint64_t>(
      std::min(height.typical(),
               enoughThreads / std::max<int64_t>(width.typical(), 1))));
  return k.forEachThread(width * threadsPerColumn, [&](Int task) {
    auto oneColumn = [&](ScatterPart::ColumnBody body) {
      body(task % width, k.vector);
    };
    emitScatterOfPart(k, op,
                      {.firstRow = task / width,
                       .rowStep = threadsPerColumn,
                       .forEachColumn = oneColumn});
  });
}

Grid emitSerial(Kernel &k, Operation *op) {
  auto scan = dyn_cast<graph::ScanOp>(op);
  return scan ? emitScan(k, scan) : emitScatter(k, cast<graph::ScatterOp>(op));
}

} // namespace onnxc::cuda
