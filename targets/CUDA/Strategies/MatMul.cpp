// Matrix products: in tiles, or for a few rows a warp for each column.

#include "lib/Support/ElementType.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/Strategies/Tiles.h"
#include "targets/CUDA/Team.h"
#include "targets/Common/Math.h"

namespace onnxc::cuda {

/// Weights lie with the depth innermost.
static OperandLayout layoutOfFactor(OpOperand &operand) {
  int64_t rank = typeOf(operand.get()).getRank();
  Axes order = axesBetween(0, rank);
  if (operand.getOperandNumber() == 1)
    std::swap(order[rank - 2], order[rank - 1]);
  return constantInOrder(operand.get(), order);
}

namespace {

class MatMulTiles : public TiledStrategy {
public:
  explicit MatMulTiles(const Gpu &gpu)
      : TiledStrategy("cuda.matmul.tiles", graph::MatMulOp::getOperationName(),
                      /*priority=*/10, gpu) {}

  std::optional<std::string> obstacle(Operation *op) const override {
    return unlessF32(op);
  }
  OperandLayout layoutOf(OpOperand &operand) const override {
    return layoutOfFactor(operand);
  }
  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }

private:
  Product productOf(Operation *op) const override {
    return MatMulAxes(op).product;
  }

  std::array<Factor, 2> factorsOf(Kernel &k, Operation *op,
                                  Int batch) const override {
    MatMulAxes axes(op);
    auto factor = [&](Value tensor, const Axes &rows, int64_t depth) {
      return Factor{
          tensor, rows, {depth}, [=, always = k.truth()](Int row, Int step) {
            return Factor::Place{
                {{axes.batch, batch}, {rows, row}, {{depth}, step}}, always};
          }};
    };
    return {factor(op->getOperand(0), axes.rows, axes.column),
            factor(op->getOperand(1), {axes.depth + 1}, axes.depth)};
  }

  Point locate(Operation *op, Int batch, Int row, Int column,
               const Span &span) const override {
    MatMulAxes axes(op);
    return {{axes.batch, batch},
            {axes.rows, row},
            {{axes.column}, span.from(column)}};
  }
};

/// Each weight is read once, and the time is that of reading them.
class MatMulVector : public CudaStrategy {
public:
  explicit MatMulVector(const Gpu &gpu)
      : CudaStrategy("cuda.matmul.vector", graph::MatMulOp::getOperationName(),
                     /*priority=*/20, gpu) {}

  std::optional<std::string> obstacle(Operation *op) const override {
    Product product = MatMulAxes(op).product;
    if (product.batches != 1 || !product.rows.isStatic() ||
        !provedAtMost(product.rows, 4))
      return "it may have more than four rows";
    if (!rootOf(op->getOperand(1)).getDefiningOp<graph::ConstantOp>())
      return "the matrix is not a constant";
    return unlessF32(op);
  }
  OperandLayout layoutOf(OpOperand &operand) const override {
    return layoutOfFactor(operand);
  }
  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }

  Grid emit(Kernel &k, Operation *op) const override {
    MatMulAxes axes(op);
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    Type real = k.getF32Type();
    int64_t chunk = chunkBytes / byteWidth(k.memoryOf(rhs).base.element);
    Span span(k, provedMultiple(axes.product.depth, chunk) ? chunk : 1);
    Team team(k, warpSize);
    return team.each(axes.product.columns, [&](Int column) {
      State sums(axes.product.rows.constantTerm(), span.fill(k.real(real, 0)));
      k.loop(
          team.member * span.width, axes.product.depth, warpSize * span.width,
          sums, [&](Int step) {
            Value weights = span.fill(k.element(
                rhs,
                {{{axes.depth}, span.from(step)}, {{axes.depth + 1}, column}},
                span));
            for (auto [row, sum] : llvm::enumerate(sums))
              sum =
                  k.fma(span.fill(k.element(lhs,
                                            {{axes.rows, k(row)},
                                             {{axes.column}, span.from(step)}},
                                            span)),
                        weights, sum);
          });
      // Member `r` finishes row `r`.
      Value own = k.real(real, 0);
      for (auto [row, sum] : llvm::enumerate(sums))
        own =
            k.select(equal(team.member, row),
                     team.across(graph::Combiner::Sum, real,
                                 span.across(graph::Combiner::Sum, real, sum)),
                     own);
      k.when(team.member < axes.product.rows, [&] {
        k.finishPieces({{own,
                         {{axes.rows, team.member}, {{axes.column}, column}},
                         k.vector}});
      });
    });
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createMatMulTiles(const Gpu &gpu) {
  return std::make_unique<MatMulTiles>(gpu);
}

std::unique_ptr<CudaStrategy> createMatMulVector(const Gpu &gpu) {
  return std::make_unique<MatMulVector>(gpu);
}

} // namespace onnxc::cuda
