#include "targets/Common/BlockWeights.h"

namespace onnxc {

/// A packed panel is padded, and so needs no mask.
static Formula loadRow(Tensors &k, Value tensor, Int row, Int column,
                       const Span &span) {
  const Memory &memory = k.memoryOf(tensor);
  if (memory.layout.getPanels())
    return {k.emitter, Span(k.emitter, span.width)
                           .load(memory.at({{{0}, row}, {{1}, column}}))};
  return {k.emitter,
          span.fill(span.load(memory, {{{0}, row}, {{1}, span.from(column)}}))};
}

static Formula loadZeroPoint(Tensors &k, graph::BlockMatMulOp op, Int block,
                             Int column, const Span &span) {
  Emitter &e = k.emitter;
  int64_t bits = op.getBits(), perByte = 8 / bits;
  if (!op.getZeros())
    return {e, span.fill(e.real(e.getF32Type(), 1 << (bits - 1)))};
  if (isa<FloatType>(op.getZeros().getType().getElementType()))
    return loadRow(k, op.getZeros(), block, column, span);
  Formula bytes = loadRow(k, op.getZeros(), block / perByte, column, span)
                      .to<arith::ExtUIOp>(e.getI32Type());
  Value position =
      e.make<arith::TruncIOp>(e.getI32Type(), block % perByte * bits);
  Formula shift(e, span.fill(position));
  return (bytes >> shift & ((1 << bits) - 1))
      .to<arith::SIToFPOp>(e.getF32Type());
}

BlockWeights::BlockWeights(Tensors &k, graph::BlockMatMulOp op, Int block,
                           Int column, const Span &span)
    : scale(loadRow(k, op.getScales(), block, column, span)),
      zero(loadZeroPoint(k, op, block, column, span)), bits(op.getBits()) {}

Formula BlockWeights::decode(Value words, int64_t position) const {
  Emitter &e = scale.emitter();
  Formula code = Formula(e, words) >> position * bits & ((1 << bits) - 1);
  return code.to<arith::SIToFPOp>(e.getF32Type()).fma(scale, -zero * scale);
}

/// As the first bits of a fraction, a code makes the float 1 + code / 2^bits.
Formula BlockWeights::decodeByBits(Value words, int64_t position) const {
  constexpr int64_t fractionBits = 23, one = 0x3F800000;
  Emitter &e = scale.emitter();
  int64_t range = 1 << bits, distance = fractionBits - bits - position * bits;
  Formula moved = distance >= 0 ? Formula(e, words) << distance
                                : Formula(e, words) >> -distance;
  return ((moved & (range - 1) << (fractionBits - bits)) | one)
      .to<arith::BitcastOp>(e.getF32Type())
      .fma(scale * range, -(zero + range) * scale);
}

} // namespace onnxc
