#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static VectorType registerOf(Kernel &k, unsigned bits) {
  return VectorType::get(k.machine.lanes * 32 / bits, k.getIntegerType(bits));
}

Value asIntegers(Kernel &k, Value vector, unsigned bits) {
  return LLVM::BitcastOp::create(k, registerOf(k, bits), vector);
}

Value asElements(Kernel &k, Value vector, Type element) {
  auto type = cast<VectorType>(vector.getType());
  int64_t bits = type.getNumElements() * type.getElementTypeBitWidth();
  return LLVM::BitcastOp::create(
      k, VectorType::get(bits / element.getIntOrFloatBitWidth(), element),
      vector);
}

Value callIntrinsic(Kernel &k, const Twine &name, Type result,
                    ValueRange operands) {
  return LLVM::CallIntrinsicOp::create(k, result, k.getStringAttr(name),
                                       operands)
      .getResult(0);
}

Value callIntrinsic(Kernel &k, const Twine &name, unsigned bits,
                    ValueRange operands) {
  return callIntrinsic(k, name, registerOf(k, bits), operands);
}

namespace {
/// The even and the odd bytes of a register, each widened to i16.
struct WidenedBytes {
  Value even, odd;
};
} // namespace

static WidenedBytes widenBytes(Kernel &k, Value words, onnxc_type type) {
  Formula pairs(k, asIntegers(k, words, 16));
  if (type == ONNXC_UINT8)
    return {pairs & 0xFF, pairs >> 8};
  return {(pairs << 8).with<arith::ShRSIOp>(8), pairs.with<arith::ShRSIOp>(8)};
}

void emitOnWidenedBytes(Accumulators &sums, const Steps &steps,
                        Value (*sumPairs)(Kernel &, Value, Value)) {
  Kernel &k = sums.k;
  emitLaneWise(
      sums, steps,
      [&](Value words, onnxc_type type) { return widenBytes(k, words, type); },
      [&](const Update<WidenedBytes> &u) {
        u.sum = k.make<arith::AddIOp>(u.sum,
                                      sumPairs(k, u.first.even, u.second.even));
        u.sum = k.make<arith::AddIOp>(u.sum,
                                      sumPairs(k, u.first.odd, u.second.odd));
      });
}

} // namespace onnxc::cpu
