// Bytes in WebAssembly. SIMD128 has a dot product of pairs of i16. Relaxed SIMD
// has one of four bytes, on which engines agree only if the second factor has
// seven bits.

#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static Value dotOfPairs(Kernel &k, Value a, Value b) {
  return callIntrinsic(k, "llvm.wasm.dot", 32, {a, b});
}

extern constexpr InstructionFamily wasmDot{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 5.5,
    .instruction = "i32x4.dot_i16x8_s",
    .registersFor = registersForWidenedBytes,
    .emitSteps =
        [](Accumulators &sums, const Steps &steps) {
          emitOnWidenedBytes(sums, steps, dotOfPairs);
        },
};

static void emitRelaxedDot(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  emitLaneWise(sums, steps, [&](const Update<Value> &u) {
    u.sum = callIntrinsic(
        k, "llvm.wasm.relaxed.dot.i8x16.i7x16.add.signed", 32,
        {asIntegers(k, u.second, 8), asIntegers(k, u.first, 8), u.sum});
  });
}

extern constexpr InstructionFamily wasmRelaxedDot{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 3,
    .instruction = "i32x4.relaxed_dot_i8x16_i7x16_add_s",
    .isExactFor =
        [](const Factors &factors) {
          return factors.ofType(ONNXC_UINT8).bound <= INT8_MAX;
        },
    // Without VNNI, an engine for x86 takes two more.
    .registersFor =
        [](int64_t rows, int64_t vectors) {
          return registersForDot(rows, vectors) + 2;
        },
    .emitSteps = emitRelaxedDot,
};

} // namespace onnxc::cpu
