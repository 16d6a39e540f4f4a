#include "targets/CUDA/Strategies/Vector.h"

#include "targets/CUDA/ThreadTeam.h"

namespace onnxc::cuda {

std::optional<std::string> VectorStrategy::whyUnsupported(Operation *op) const {
  if (MatMulAxes(op).product.batches != 1 ||
      !rootOf(op->getOperand(1)).getDefiningOp<graph::ConstantOp>())
    return "the matrix is not one constant";
  return unlessF32(op);
}

Strategy::Limit VectorStrategy::limit(Operation *op) const {
  Size rows = MatMulAxes(op).product.rows;
  return {"rows", rows, rows.isStatic() ? 4 : 1};
}

/// Narrow weights have many times their bytes in the rows that multiply them.
/// So there a warp has four teams of two columns each, which share those loads.
Grid VectorStrategy::emit(Kernel &k, Operation *op) const {
  MatMulAxes axes(op);
  Type f32 = k.getF32Type();
  int64_t width = vectorWidthOf(k, op),
          rows = axes.product.rows.asStatic().value_or(1),
          threads = width > 8 ? 8 : warpSize, together = width > 8 ? 2 : 1;
  ThreadTeam team(k, threads, width);
  const Span &span = team.span;
  Size columns = axes.product.columns, perWarp = together * warpSize / threads;
  // All lanes of a warp must take part in its shuffles.
  Size tasks = ceilDiv(columns, perWarp) * (warpSize / threads);
  return team.forEachTask(tasks, [&](Int task) {
    State sums(together * rows, k.real(f32, 0));
    k.loop(team.rank * width, axes.product.kSize, threads * width, sums,
           [&](Int step) {
             for (int64_t own : llvm::seq(together)) {
               Value weights = weightsAt(
                   k, op, min(task * together + own, columns - 1), step, span);
               for (int64_t row : llvm::seq(rows)) {
                 Lanes x = k.element(
                     op->getOperand(0),
                     {{axes.rows, k(row)}, {{axes.column}, span.from(step)}},
                     span);
                 Value &sum = sums[own * rows + row];
                 for (int64_t lane : llvm::seq(width))
                   sum =
                       k.fma(span.lane(x, lane), span.lane(weights, lane), sum);
               }
             }
           });
    // Each sum is finished by a thread of its own.
    Value total = k.real(f32, 0);
    for (auto [index, sum] : llvm::enumerate(sums))
      total = k.select(
          equal(team.rank, index),
          ThreadTeam(k, threads).allReduce(graph::Combiner::Sum, f32, sum),
          total);
    int64_t perColumn = std::max<int64_t>(rows, 1);
    Int column = task * together + team.rank / perColumn;
    k.when((team.rank < sums.size()) & (column < columns), [&] {
      k.finishPieces(
          {{total,
            {{axes.rows, team.rank % perColumn}, {{axes.column}, column}},
            k.vector}});
    });
  });
}

} // namespace onnxc::cuda
