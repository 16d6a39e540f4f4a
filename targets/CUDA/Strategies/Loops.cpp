// Neighbouring threads take neighbouring elements of the result as it lies in
// memory, so that a warp's accesses coalesce.

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/ThreadTeam.h"

namespace onnxc::cuda {

/// A `graph.map` computes its own indices, and gains nothing from vectors.
static int64_t vectorWidthFor(Kernel &k, const Size &length) {
  if (!k.op.getOps<graph::MapOp>().empty())
    return 1;
  int64_t width =
      std::min<int64_t>(maxAccessBytes / byteWidth(k.output().base.element), 8);
  while (!k.isMultiple(length, width))
    width /= 2;
  return width;
}

Grid emitLoops(Kernel &k) {
  Value result = k.op.getYielded();
  ArrayRef<Size> shape = shapeOf(result);
  auto [outer, inner] = k.traverse(
      result, plan::orderOf(k.output().layout.getStrides()), &k.output());
  Size length = product(pick(shape, inner));
  Span span(k, vectorWidthFor(k, length));
  Size vectors = floorDiv(length, span.width);
  return k.forEachThread(product(pick(shape, outer)) * vectors, [&](Int task) {
    Point point{{outer, task / vectors},
                {inner, span.from(task % vectors * span.width)}};
    span.store(k.element(result, point, span), k.output(), point);
  });
}

/// A team shares a reduction where that makes its reads coalesce, or where
/// there are too few results to keep the GPU busy.
static int64_t teamSizeFor(int64_t results, int64_t length, bool isContiguous) {
  if (length < 16 || (!isContiguous && results >= 8192))
    return 1;
  return length > 2048 && results < 1024 ? ThreadTeam::wholeBlock : warpSize;
}

Grid emitReduce(Kernel &k, graph::ReduceOp op) {
  Value input = op.getInput();
  Axes order = k.memoryOrder(input), reduced, kept;
  llvm::erase_if(order,
                 [&](int64_t axis) { return shapeOf(input)[axis] == 1; });
  for (int64_t axis : order)
    (llvm::is_contained(op.getAxes(), axis) ? reduced : kept).push_back(axis);
  Size length = product(pick(shapeOf(input), reduced)),
       results = product(shapeOf(op));

  ThreadTeam team(
      k, teamSizeFor(results.typical(), length.typical(),
                     !reduced.empty() && reduced.back() == order.back()));
  return team.forEachTask(results, [&](Int task) {
    Point point{{kept, task}};
    Value total = k.reduce(op, point, {.outer = {}, .inner = reduced}, team);
    k.when(equal(team.rank, 0),
           [&] { k.finishPieces({{total, point, k.vector}}); });
  });
}

} // namespace onnxc::cuda
