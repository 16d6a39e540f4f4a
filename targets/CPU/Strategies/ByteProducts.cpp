#include "targets/CPU/Strategies/ByteProducts.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/Common/Formula.h"

namespace onnxc::cpu {

using Instructions = Machine::Bytes;

ByteProducts::ByteProducts(const Machine &machine, int64_t unsignedBound,
                           int64_t signedBound, Kernel *k)
    : lowering(machine.bytes == Instructions::Sdot && unsignedBound > INT8_MAX
                   ? 128
                   : 0),
      machine(machine), k(k),
      pairsPerSum(machine.bytes == Instructions::Pairs
                      ? INT16_MAX / (2 * unsignedBound * signedBound)
                      : 0),
      widens(machine.bytes <= Instructions::Pairs && pairsPerSum == 0) {}

/// Beside the sums are a line of the panel, a broadcast, and for all but a dot
/// product a constant and a product on its way.
bool ByteProducts::fits(int64_t rows, int64_t vectors) const {
  int64_t parts = widens ? 2 : 1,
          others = machine.bytes <= Instructions::Pairs ? 2 : lowering != 0;
  return (rows + (lowering != 0) + parts) * vectors + parts + others <=
         machine.registers;
}

Value ByteProducts::as(Value vector, int64_t elementBits) const {
  return LLVM::BitcastOp::create(
      *k,
      VectorType::get(machine.lanes * 32 / elementBits,
                      k->getIntegerType(elementBits)),
      vector);
}

Value ByteProducts::call(StringRef intrinsic, int64_t elementBits,
                         ValueRange operands) const {
  auto type = VectorType::get(machine.lanes * 32 / elementBits,
                              k->getIntegerType(elementBits));
  return LLVM::CallIntrinsicOp::create(
             *k, type, k->getStringAttr("llvm." + intrinsic), operands)
      .getResult(0);
}

Value ByteProducts::pairSums(Value a, Value b) const {
  if (machine.bytes != Instructions::Plain)
    return call(machine.lanes == 16  ? "x86.avx512.pmaddw.d.512"
                : machine.lanes == 8 ? "x86.avx2.pmadd.wd"
                                     : "x86.sse2.pmadd.wd",
                32, {a, b});
  auto wide = [&](Value x) {
    return Formula(*k, x).to<arith::ExtSIOp>(k->getI32Type());
  };
  Value products = wide(a) * wide(b);
  auto everyOther = [&](int64_t first) {
    auto lanes =
        llvm::map_to_vector(llvm::seq(machine.lanes),
                            [&](int64_t lane) { return first + 2 * lane; });
    return Formula(*k,
                   vector::ShuffleOp::create(*k, products, products, lanes));
  };
  return everyOther(0) + everyOther(1);
}

ByteProducts::Bytes ByteProducts::unsignedIn(Value words) const {
  if (!widens)
    return {lowering == 0 ? words : Formula(*k, words) ^ 0x80808080};
  Formula pairs(*k, as(words, 16));
  return {pairs & 0xFF, pairs >> 8};
}

ByteProducts::Bytes ByteProducts::signedIn(Value words) const {
  if (!widens)
    return {words};
  Formula pairs(*k, as(words, 16));
  return {(pairs << 8).with<arith::ShRSIOp>(8), pairs.with<arith::ShRSIOp>(8)};
}

static Value plus(Kernel &k, Value sum, Value more) {
  return sum ? k.make<arith::AddIOp>(sum, more) : more;
}

void ByteProducts::add(Sum &sum, const Bytes &withoutSign,
                       const Bytes &withSign) const {
  Value a = withoutSign.first, b = withSign.first;
  if (widens) {
    sum.wide = plus(*k, plus(*k, sum.wide, pairSums(a, b)),
                    pairSums(withoutSign.second, withSign.second));
    return;
  }
  if (machine.bytes == Instructions::Pairs) {
    if (sum.waiting == pairsPerSum)
      finish(sum);
    sum.narrow = plus(*k, sum.narrow,
                      call(machine.lanes == 16  ? "x86.avx512.pmaddubs.w.512"
                           : machine.lanes == 8 ? "x86.avx2.pmadd.ub.sw"
                                                : "x86.ssse3.pmadd.ub.sw.128",
                           16, {as(a, 8), as(b, 8)}));
    ++sum.waiting;
    return;
  }
  Value before = sum.wide ? sum.wide : k->integer(a.getType(), 0);
  sum.wide =
      machine.bytes == Instructions::Sdot
          ? call("aarch64.neon.sdot", 32, {before, as(a, 8), as(b, 8)})
          : call("x86.avx512.vpdpbusd." + std::to_string(32 * machine.lanes),
                 32, {before, a, b});
}

Value ByteProducts::finish(Sum &sum) const {
  if (sum.narrow)
    sum = {plus(*k, sum.wide,
                pairSums(sum.narrow, k->integer(sum.narrow.getType(), 1)))};
  return sum.wide;
}

} // namespace onnxc::cpu
