// Products by quantized weights, which a thread decodes 32 bits at a time: into
// a tile in shared memory, or for a few rows into registers.

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/Strategies/Tiles.h"
#include "targets/CUDA/Strategies/Vector.h"
#include "targets/Common/BlockWeights.h"

namespace onnxc::cuda {

using graph::BlockMatMulOp;

/// The codes, the scales and the zero points are each stored column by column.
static OperandLayout layoutOfCodes(OpOperand &operand) {
  return operand.getOperandNumber() == 0
             ? OperandLayout()
             : constantInOrder(operand.get(), {1, 0});
}

/// The weights of the word that starts at this step of K.
static SmallVector<Value> decodeWord(Kernel &k, BlockMatMulOp op, Int column,
                                     Int step) {
  Ptr bytes = k.memoryOf(op.getCodes())
                  .at({{{0}, step / (8 / op.getBits())}, {{1}, column}});
  Value word = k.load(k.getI32Type(), k.pointer(bytes.address, k.getI32Type()));
  BlockWeights weights(k, op, step / op.getBlockSize(), column, k.vector);
  return llvm::map_to_vector(
      llvm::seq(BlockWeights::codesPerWord(op)),
      [&](int64_t i) -> Value { return weights.decodeByBits(word, i); });
}

namespace {

class BlockMatMulTiles : public TiledStrategy {
public:
  explicit BlockMatMulTiles(const Gpu &gpu)
      : TiledStrategy("cuda.block_matmul.tiles",
                      BlockMatMulOp::getOperationName(),
                      /*priority=*/10, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessCodesAreConstant(op);
  }
  OperandLayout layoutOf(OpOperand &operand) const override {
    return layoutOfCodes(operand);
  }
  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }

private:
  Product productOf(Operation *op) const override {
    return MatMulAxes(op).product;
  }

  std::array<Factor, 2> factorsOf(Kernel &k, Operation *anchor,
                                  Int) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    MatMulAxes axes(op);
    auto locate = [=, always = k.trueValue()](Int row, Int step) {
      return Factor::Element{{{axes.rows, row}, {{axes.column}, step}}, always};
    };
    auto decode = [&k, op](Int column, Int step) {
      return decodeWord(k, op, column, step);
    };
    return {Factor{op.getLhs(), axes.rows, {axes.column}, locate, Point()},
            Factor{op.getCodes(),
                   {1},
                   {0},
                   locate,
                   std::nullopt,
                   decode,
                   BlockWeights::codesPerWord(op)}};
  }

  Point locate(Operation *op, Int, Int row, Int column,
               const Span &span) const override {
    MatMulAxes axes(op);
    return {{axes.rows, row}, {{axes.column}, span.from(column)}};
  }
};

class BlockMatMulVector : public VectorStrategy {
public:
  explicit BlockMatMulVector(const Gpu &gpu)
      : VectorStrategy("cuda.block_matmul.vector",
                       BlockMatMulOp::getOperationName(), gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    std::optional<std::string> rows = VectorStrategy::whyUnsupported(op);
    return rows ? rows : unlessCodesAreConstant(op);
  }
  OperandLayout layoutOf(OpOperand &operand) const override {
    return layoutOfCodes(operand);
  }

private:
  int64_t vectorWidthOf(Kernel &, Operation *op) const override {
    auto product = cast<BlockMatMulOp>(op);
    int64_t width = BlockWeights::codesPerWord(product);
    while (width < maxVectorWidth &&
           width * product.getBits() < 8 * maxAccessBytes &&
           provedMultiple(product.getKSize(), 2 * width))
      width *= 2;
    return width;
  }
  Value weightsAt(Kernel &k, Operation *op, Int column, Int step,
                  const Span &span) const override {
    SmallVector<Value> weights;
    while (std::ssize(weights) < span.width)
      weights.append(decodeWord(k, cast<BlockMatMulOp>(op), column,
                                step + weights.size()));
    return vector::FromElementsOp::create(
        k, VectorType::get(span.width, k.getF32Type()), weights);
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createBlockMatMulTiles(const Gpu &gpu) {
  return std::make_unique<BlockMatMulTiles>(gpu);
}

std::unique_ptr<CudaStrategy> createBlockMatMulVector(const Gpu &gpu) {
  return std::make_unique<BlockMatMulVector>(gpu);
}

} // namespace onnxc::cuda
