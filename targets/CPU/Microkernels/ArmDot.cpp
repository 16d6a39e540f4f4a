// Bytes with Arm's dot product. In each lane, `sdot` adds four products of
// signed bytes to an i32. Unsigned bytes up to 127 can pass as signed. Larger
// ones need `usdot`, or else are offset:
//
//   sum u * s  =  sum (u - 128) * s  -  sum (0 - 128) * s

#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static void addSdot(Kernel &k, const Update<Value> &u) {
  u.sum = callIntrinsic(
      k, "llvm.aarch64.neon.sdot", 32,
      {u.sum, asIntegers(k, u.first, 8), asIntegers(k, u.second, 8)});
}

static void emitSdot(Accumulators &sums, const Steps &steps) {
  emitLaneWise(sums, steps,
               [&](const Update<Value> &u) { addSdot(sums.k, u); });
}

extern constexpr InstructionFamily armSdot{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 1,
    .instruction = "sdot",
    .isExactFor =
        [](const Factors &factors) {
          return factors.ofType(ONNXC_UINT8).bound <= INT8_MAX;
        },
    .registersFor = registersForDot,
    .emitSteps = emitSdot,
};

static void emitUsdot(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  emitLaneWise(sums, steps, [&](const Update<Value> &u) {
    u.sum = callIntrinsic(
        k, "llvm.aarch64.neon.usdot", 32,
        {u.sum, asIntegers(k, u.first, 8), asIntegers(k, u.second, 8)});
  });
}

extern constexpr InstructionFamily armUsdot{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 1,
    .instruction = "usdot",
    .registersFor = registersForDot,
    .emitSteps = emitUsdot,
};

static void emitSdotWithOffset(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  emitLaneWise(
      sums, steps,
      [&](Value words, onnxc_type type) -> Value {
        return type == ONNXC_UINT8 ? Formula(k, words) ^ 0x80808080 : words;
      },
      [&](const Update<Value> &u) { addSdot(k, u); });
}

/// If the rows are unsigned, a row of zeros computes the last sum of the
/// equation above. If the weights are, see `unsignedRhsOffset`.
static void addOffsetRow(Accumulators &sums) {
  if (sums.choice.factors.lhs.type == ONNXC_UINT8)
    sums.addZeroRow();
}

static void subtractOffsetRow(Accumulators &sums) {
  if (sums.zeroRows == 0)
    return;
  for (int64_t r = 0; r < sums.rows; ++r)
    for (int64_t v = 0; v < sums.vectors; ++v)
      sums.at(r, v) =
          sums.k.make<arith::SubIOp>(sums.at(r, v), sums.at(sums.rows, v));
  sums.dropZeroRows();
}

extern constexpr InstructionFamily armSdotWithOffset{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 1.5,
    .instruction = "sdot",
    .unsignedRhsOffset = 128,
    // The row of zeros, and a register for the offset.
    .registersFor =
        [](int64_t rows, int64_t vectors) {
          return registersForDot(rows + 1, vectors) + 1;
        },
    .emitSteps = emitSdotWithOffset,
    .emitStart = addOffsetRow,
    .emitFinish = subtractOffsetRow,
};

} // namespace onnxc::cpu
