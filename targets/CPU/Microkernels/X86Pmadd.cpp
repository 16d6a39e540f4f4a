// Bytes on x86 without VNNI. Both instructions here multiply two registers and
// add neighbouring products: `pmaddwd` from i16 to i32, and `pmaddubsw` from
// bytes to i16, where large factors would saturate.

#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static Value pmaddwd(Kernel &k, Value a, Value b) {
  return callIntrinsic(k,
                       k.machine.lanes == 16  ? "llvm.x86.avx512.pmaddw.d.512"
                       : k.machine.lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                                              : "llvm.x86.sse2.pmadd.wd",
                       32, {a, b});
}

static Value pmaddubsw(Kernel &k, Value withoutSign, Value withSign) {
  return callIntrinsic(
      k,
      k.machine.lanes == 16  ? "llvm.x86.avx512.pmaddubs.w.512"
      : k.machine.lanes == 8 ? "llvm.x86.avx2.pmadd.ub.sw"
                             : "llvm.x86.ssse3.pmadd.ub.sw.128",
      16, {asIntegers(k, withoutSign, 8), asIntegers(k, withSign, 8)});
}

static void emitPmaddwd(Accumulators &sums, const Steps &steps) {
  emitOnWidenedBytes(sums, steps, pmaddwd);
}

extern constexpr InstructionFamily x86Pmaddwd{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 5.5,
    .instruction = "pmaddwd",
    .registersFor = registersForWidenedBytes,
    .emitSteps = emitPmaddwd,
};

/// Rows that are i16 already need no instruction to widen them, and weights
/// that are bytes one, as they are loaded.
static void emitPmaddwdOnPairs(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  emitLaneWise(
      sums, steps,
      [&](Value words, onnxc_type type) -> Value {
        Type factor = type == ONNXC_INT8 ? k.getI8Type() : k.getI16Type();
        return Formula(k, asElements(k, words, factor))
            .to<arith::ExtSIOp>(k.getI16Type());
      },
      [&](const Update<Value> &u) {
        u.sum = k.make<arith::AddIOp>(u.sum, pmaddwd(k, u.first, u.second));
      });
}

static constexpr InstructionFamily onPairs(onnxc_type weights) {
  return {.factorTypes = {weights, ONNXC_INT16},
          .sumType = ONNXC_INT32,
          .kStep = 2,
          .cost = 2.2,
          .unroll = 4,
          .instruction = "pmaddwd",
          .registersFor =
              [](int64_t rows, int64_t vectors) {
                return registersForDot(rows, vectors) + 2;
              },
          .emitSteps = emitPmaddwdOnPairs};
}

extern constexpr InstructionFamily x86WideRows = onPairs(ONNXC_INT8),
                                   x86Int16 = onPairs(ONNXC_INT16);

/// How many results of `pmaddubsw` can be added in i16 without overflow.
static int64_t stepsInI16(const Factors &factors) {
  return INT16_MAX / (2 * factors.lhs.bound * factors.rhs.bound);
}

/// Partial sums stay in i16 for as long as they can. A `pmaddwd` by ones then
/// widens them.
static void emitPmaddubsw(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  int64_t run = stepsInI16(sums.choice.factors);
  DenseMap<Value *, Value> partialSums;
  emitLaneWise(sums, steps, [&](const Update<Value> &u) {
    Value products = pmaddubsw(k, u.first, u.second);
    Value &partial = partialSums[&u.sum];
    partial =
        u.step % run == 0 ? products : k.make<arith::AddIOp>(partial, products);
    if (u.step % run == run - 1 || u.step == steps.count - 1)
      u.sum = k.make<arith::AddIOp>(
          u.sum, pmaddwd(k, partial, k.integer(partial.getType(), 1)));
  });
}

extern constexpr InstructionFamily x86Pmaddubsw{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 3,
    .instruction = "pmaddubsw",
    .isExactFor =
        [](const Factors &factors) { return stepsInI16(factors) > 0; },
    // Two more registers hold the ones and a product.
    .registersFor =
        [](int64_t rows, int64_t vectors) {
          return registersForDot(rows, vectors) + 2;
        },
    .emitSteps = emitPmaddubsw,
};

} // namespace onnxc::cpu
