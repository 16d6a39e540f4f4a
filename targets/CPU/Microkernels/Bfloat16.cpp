// Pairs of bf16. In each lane, an instruction adds two products to a float.

#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static void emitPairwise(Accumulators &sums, const Steps &steps,
                         StringRef intrinsic) {
  Kernel &k = sums.k;
  emitLaneWise(
      sums, steps,
      [&](Value words, onnxc_type) {
        return asElements(k, words, k.getBF16Type());
      },
      [&](const Update<Value> &u) {
        u.sum = callIntrinsic(k, intrinsic, u.sum.getType(),
                              {u.sum, u.first, u.second});
      });
}

extern constexpr InstructionFamily x86Bf16{
    .factorTypes = {ONNXC_BFLOAT16, ONNXC_BFLOAT16},
    .sumType = ONNXC_FLOAT,
    .kStep = 2,
    .cost = 1,
    .unroll = 2,
    .instruction = "vdpbf16ps",
    .registersFor = registersForDot,
    .emitSteps =
        [](Accumulators &sums, const Steps &steps) {
          emitPairwise(sums, steps, "llvm.x86.avx512bf16.dpbf16ps.512");
        },
};

extern constexpr InstructionFamily armBfdot{
    .factorTypes = {ONNXC_BFLOAT16, ONNXC_BFLOAT16},
    .sumType = ONNXC_FLOAT,
    .kStep = 2,
    .cost = 1,
    .unroll = 2,
    .instruction = "bfdot",
    .registersFor = registersForDot,
    .emitSteps =
        [](Accumulators &sums, const Steps &steps) {
          emitPairwise(sums, steps, "llvm.aarch64.neon.bfdot");
        },
};

extern const InstructionFamily floatFma;

/// A shift or a mask makes a float of either half of a word, so a step is two
/// of `fma`.
static void emitWidenedPairs(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  auto half = [&](Value words, int64_t step) {
    Formula pairs(k, words);
    return asElements(k, step % 2 == 0 ? pairs << 16 : pairs & 0xFFFF0000,
                      k.getF32Type());
  };
  auto lhs = [&](int64_t step, int64_t row) {
    return half(k.vector.spread(steps.lhs(step / 2, row)), step);
  };
  auto rhs = [&](int64_t step, int64_t vector) {
    return half(steps.rhs(step / 2, vector), step);
  };
  floatFma.emitSteps(sums, {2 * steps.count, lhs, rhs});
}

/// It is slower than `fma`. It lets a CPU without bf16 read weights that were
/// packed for one that has it.
extern constexpr InstructionFamily widenedBf16{
    .factorTypes = {ONNXC_BFLOAT16, ONNXC_BFLOAT16},
    .sumType = ONNXC_FLOAT,
    .kStep = 2,
    .cost = 2.5,
    .unroll = 2,
    .registersFor =
        [](int64_t rows, int64_t vectors) {
          return floatFma.registersFor(rows, vectors) + 1;
        },
    .emitSteps = emitWidenedPairs,
};

} // namespace onnxc::cpu
