// f16 on Arm. `fmlal` multiplies four halves by four, and adds the products to
// floats. That is the rate of `fmla`, with half the loads and no conversion.

#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static void emitFmlal(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  emitLaneWise(
      sums, steps,
      [&](Value halves, onnxc_type) {
        // The upper half of the register is not read.
        return asElements(k, shuffle(k, halves, {0, 1, 2, 3, -1, -1, -1, -1}),
                          k.getF16Type());
      },
      [&](const Update<Value> &u) {
        u.sum = callIntrinsic(k, "llvm.aarch64.neon.fmlal", u.sum.getType(),
                              {u.sum, u.first, u.second});
      });
}

extern constexpr InstructionFamily armFmlal{
    .factorTypes = {ONNXC_FLOAT16, ONNXC_FLOAT16},
    .sumType = ONNXC_FLOAT,
    .kStep = 1,
    .cost = 0.9,
    .unroll = 4,
    .instruction = "fmlal",
    .registersFor = registersForDot,
    .emitSteps = emitFmlal,
};

} // namespace onnxc::cpu
