// Matrix products: in tiles, or for a few rows a warp for each column.

#include "lib/Support/ElementType.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/Strategies/Tiles.h"
#include "targets/CUDA/Strategies/Vector.h"

namespace onnxc::cuda {

/// Constant factors are stored with K innermost.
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

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessF32OrBytes(op);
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
    auto factor = [&](Value tensor, const Axes &rows, int64_t kAxis) {
      return Factor{tensor,
                    rows,
                    {kAxis},
                    [=, always = k.trueValue()](Int row, Int step) {
                      return Factor::Element{
                          {{axes.batch, batch}, {rows, row}, {{kAxis}, step}},
                          always};
                    },
                    Point{{axes.batch, batch}}};
    };
    return {factor(op->getOperand(0), axes.rows, axes.column),
            factor(op->getOperand(1), {axes.kAxis + 1}, axes.kAxis)};
  }

  Point locate(Operation *op, Int batch, Int row, Int column,
               const Span &span) const override {
    MatMulAxes axes(op);
    return {{axes.batch, batch},
            {axes.rows, row},
            {{axes.column}, span.from(column)}};
  }
};

class MatMulVector : public VectorStrategy {
public:
  explicit MatMulVector(const Gpu &gpu)
      : VectorStrategy("cuda.matmul.vector",
                       graph::MatMulOp::getOperationName(), gpu) {}

  OperandLayout layoutOf(OpOperand &operand) const override {
    return layoutOfFactor(operand);
  }

private:
  int64_t vectorWidthOf(Kernel &k, Operation *op) const override {
    int64_t width =
        maxAccessBytes / byteWidth(k.memoryOf(op->getOperand(1)).base.element);
    return provedMultiple(MatMulAxes(op).product.kSize, width) ? width : 1;
  }
  Value weightsAt(Kernel &k, Operation *op, Int column, Int step,
                  const Span &span) const override {
    int64_t kAxis = MatMulAxes(op).kAxis;
    return span.fill(
        k.element(op->getOperand(1),
                  {{{kAxis}, span.from(step)}, {{kAxis + 1}, column}}, span));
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
