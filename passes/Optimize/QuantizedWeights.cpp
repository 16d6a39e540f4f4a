// Products of floats by quantized weights, which stay as small as they are.

#include "passes/Optimize/Quantized.h"

namespace onnxc::optimize {

/// Smaller weights are folded to floats.
constexpr int64_t minQuantizedWeights = 16 << 10;

namespace {
/// A scale or a zero point as `[blocks, columns]`; either may be one.
struct PerBlock {
  Expr values;
  int64_t blockSize = 0;
};
} // namespace

/// From its value for each weight. The depth is this axis of that.
static PerBlock findBlocks(Rewriter &r, Expr each, int64_t axis) {
  PerBlock found{withoutRepeats(r, each), each.dim(axis).constantTerm()};
  // DequantizeLinear reads parameters[i / size, j].
  if (auto map = Value(each).getDefiningOp<MapOp>()) {
    Value element = map.getBody().front().getTerminator()->getOperand(0);
    auto read = element.getDefiningOp<ReadOp>();
    auto block = read && !read.getGuard() && read.getIndices().size() == 2
                     ? read.getIndices()[axis].getDefiningOp<DivOp>()
                     : nullptr;
    std::optional<int64_t> size =
        block ? uniformInteger(block.getRhs()) : std::nullopt;
    if (!size || *size < 1 || block.getLhs() != map.getIndices()[axis] ||
        read.getIndices()[1 - axis] != map.getIndices()[1 - axis])
      return {};
    found = {r(map.getInputFor(read.getTensor())), *size};
  }
  if (found.values.dim(axis) * found.blockSize != each.dim(axis))
    return {};
  if (axis == 1)
    found.values = found.values.transposeMatrices();
  return found;
}

/// Integers as the codes of `graph.block_matmul`: without a sign, and in bytes
/// along the first axis.
static Expr asCodes(Rewriter &r, Expr integers, int64_t bits, int64_t offset) {
  int64_t perByte = 8 / bits;
  Size count = integers.dim(0);
  return r.map(
      {ceilDiv(count, perByte), integers.dim(1)}, [&](ArrayRef<Expr> i) {
        Expr byte;
        for (int64_t part = 0; part < perByte; ++part) {
          Expr row = min(i[0] * perByte + part, count - 1);
          Expr code = (integers.read({row, i[1]}).cast(r.getI32Type()) + offset)
                      << part * bits;
          byte = byte ? byte | code : code;
        }
        return byte.cast(r.getIntegerType(8, /*isSigned=*/false));
      });
}

/// x * ((w - zero) * scale)  ->  block_matmul(x, w, scale, zero)
static bool keepQuantized(Rewriter &r, MatMulOp op) {
  auto transpose = op.getRhs().getDefiningOp<TransposeOp>();
  int64_t axis = transpose ? 1 : 0;
  std::optional<Quantized> w =
      Quantized::match(r, transpose ? transpose.getInput() : op.getRhs());
  if (!w || !w->scale || !hasConstantMatrix(op) ||
      provedAtMost(product(w->stored.shape()), minQuantizedWeights))
    return false;

  Size depth = w->stored.dim(axis), columns = w->stored.dim(1 - axis);
  int64_t bits = w->bits(), offset = w->isSigned() ? 1 << (bits - 1) : 0;
  PerBlock scales = findBlocks(r, w->scale, axis), zeros;
  bool isUniform = !w->zero || uniformInteger(w->zero);
  zeros.values =
      r.filled(TensorType::get({1, 1}, r.getI32Type()),
               Size(w->zero ? uniformInteger(w->zero).value_or(0) : 0));
  if (!isUniform)
    zeros = findBlocks(r, w->zero, axis);
  if (!scales.values || !zeros.values ||
      (!isUniform && zeros.blockSize != scales.blockSize) ||
      scales.blockSize * bits % 32 != 0)
    return r.refuse("the weights are not in whole blocks along the depth");

  Shape shape{scales.values.dim(0), columns}, rows(shapeOf(op.getLhs()));
  rows.back() = depth;
  bool isCentered = uniformInteger(zeros.values) == (1 << (bits - 1)) - offset;
  return r.replace(
      op, r.make<BlockMatMulOp>(
              op.getType(), r(op.getLhs()).reshape(rows),
              asCodes(r, transpose ? w->stored.transposeMatrices() : w->stored,
                      bits, offset),
              scales.values.broadcastTo(shape),
              isCentered
                  ? Value()
                  : asCodes(r, zeros.values.broadcastTo(shape), bits, offset),
              bits, /*accuracy=*/0));
}

/// Beside weights of eight bits, rounding the other factor would show.
static bool settleAccuracy(Rewriter &r, BlockMatMulOp op) {
  if (op.getAccuracy() != 0 || op.getBits() > 4 ||
      r.provider.accuracyLevel == 0)
    return false;
  op.setAccuracy(r.provider.accuracyLevel);
  return true;
}

constexpr Rule quantizedWeights{
    "quantized-weights", on<MatMulOp, keepQuantized>, [](const Rewriter &r) {
      return r.provider.blockQuantizedMatMul ? needsFolding(r)
                                             : "the EP lacks it";
    }};
constexpr Rule accuracyLevel{"accuracy-level",
                             on<BlockMatMulOp, settleAccuracy>};

} // namespace onnxc::optimize
