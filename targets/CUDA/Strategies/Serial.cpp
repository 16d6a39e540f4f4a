// The kernels of `graph.scan` and `graph.scatter`, which must keep an order.

#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/Team.h"
#include "targets/Common/Math.h"

namespace onnxc::cuda {

/// With many columns a thread walks each. With few, a warp scans a stretch at a
/// time.
static Grid emitScan(Kernel &k, graph::ScanOp op) {
  ArrayRef<Size> shape = shapeOf(op);
  Type element = op.getType().getElementType();
  auto combine = [&](Value a, Value b) {
    return emitCombine(k, op.getCombiner(), element, a, b);
  };
  Team team(k, shape[2].typical() < warpSize ? warpSize : 1);
  return team.each(shape[0] * shape[2], [&](Int task) {
    Value none = emitNumber(k, identityOf(op.getCombiner(), element), element);
    State before{none};
    k.loop(0, shape[1], team.size, before, [&](Int first) {
      Int i = first + team.member;
      Point point{{{0, 2}, task}, {{1}, i}};
      State own{none};
      k.when(i < shape[1], own,
             [&] { own[0] = k.element(op.getInput(), point, k.vector).value; });
      Value x = own[0];
      for (int64_t distance = 1; distance < team.size; distance *= 2)
        x = k.select(team.member >= distance,
                     combine(fromLowerLane(k, x, distance), x), x);
      x = combine(before[0], x);
      k.when(i < shape[1], [&] { k.vector.store(x, k.output(), point); });
      before[0] =
          team.across(op.getCombiner(), element,
                      k.select(equal(team.member, team.size - 1), x, none));
    });
  });
}

/// A thread owns some rows of one column. It copies those, and then looks
/// through all the updates for its own, so the result is that of the order
/// given.
static Grid emitScatter(Kernel &k, graph::ScatterOp op) {
  constexpr int64_t enoughThreads = 16384;
  Size height = shapeOf(op)[0], width = shapeOf(op)[1];
  auto owners = static_cast<int64_t>(llvm::bit_ceil<uint64_t>(
      std::min(height.typical(),
               enoughThreads / std::max<int64_t>(width.typical(), 1))));
  return k.eachThread(width * owners, [&](Int task) {
    Int owner = task / width;
    auto at = [&](Int row) -> Point {
      return {{{0}, row}, {{1}, task % width}};
    };
    k.loop(owner, height, owners, [&](Int row) {
      k.vector.store(k.element(op.getInput(), at(row), k.vector), k.output(),
                     at(row));
    });
    k.loop(0, shapeOf(op.getRows())[0], 1, [&](Int i) {
      Int row = k.wrap(k.element(op.getRows(), {{{0}, i}}, k.vector).value);
      k.when(within(row, height) & equal(row % owners, owner), [&] {
        Value x = k.element(op.getUpdates(), at(i), k.vector).value;
        if (std::optional<graph::Combiner> combiner = op.getCombiner())
          x = emitCombine(k, *combiner, op.getType().getElementType(),
                          k.vector.load(k.output(), at(row)).value, x);
        k.vector.store(x, k.output(), at(row));
      });
    });
  });
}

Grid emitSerial(Kernel &k, Operation *op) {
  auto scan = dyn_cast<graph::ScanOp>(op);
  return scan ? emitScan(k, scan) : emitScatter(k, cast<graph::ScatterOp>(op));
}

} // namespace onnxc::cuda
