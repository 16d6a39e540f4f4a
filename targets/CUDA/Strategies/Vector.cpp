#include "targets/CUDA/Strategies/Vector.h"

#include "targets/CUDA/ThreadTeam.h"

namespace onnxc::cuda {

std::optional<std::string> VectorStrategy::whyUnsupported(Operation *op) const {
  Product product = MatMulAxes(op).product;
  if (product.batches != 1 || !product.rows.isStatic() ||
      !provedAtMost(product.rows, 4))
    return "it may have more than four rows";
  if (!rootOf(op->getOperand(1)).getDefiningOp<graph::ConstantOp>())
    return "the matrix is not a constant";
  return unlessF32(op);
}

Grid VectorStrategy::emit(Kernel &k, Operation *op) const {
  MatMulAxes axes(op);
  Value lhs = op->getOperand(0);
  Type f32 = k.getF32Type();
  ThreadTeam team(k, warpSize, vectorWidthOf(k, op));
  const Span &span = team.span;
  return team.forEachTask(axes.product.columns, [&](Int column) {
    State sums(axes.product.rows.constantTerm(), span.fill(k.real(f32, 0)));
    k.loop(team.rank * span.width, axes.product.kSize, warpSize * span.width,
           sums, [&](Int step) {
             Value weights = weightsAt(k, op, column, step, span);
             for (auto [row, sum] : llvm::enumerate(sums))
               sum =
                   k.fma(span.fill(k.element(lhs,
                                             {{axes.rows, k(row)},
                                              {{axes.column}, span.from(step)}},
                                             span)),
                         weights, sum);
           });
    // Thread `r` finishes row `r`.
    Value own = k.real(f32, 0);
    for (auto [row, sum] : llvm::enumerate(sums))
      own = k.select(equal(team.rank, row),
                     team.allReduce(graph::Combiner::Sum, f32, sum), own);
    k.when(team.rank < axes.product.rows, [&] {
      k.finishPieces(
          {{own, {{axes.rows, team.rank}, {{axes.column}, column}}, k.vector}});
    });
  });
}

} // namespace onnxc::cuda
