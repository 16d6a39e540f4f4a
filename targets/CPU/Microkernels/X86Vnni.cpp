// Bytes with x86's VNNI. In each lane, `vpdpbusd` adds four products of an
// unsigned by a signed byte to an i32.

#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static void emitVpdpbusd(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  int64_t bits = 32 * k.machine.lanes;
  emitLaneWise(sums, steps, [&](const Update<Value> &u) {
    u.sum = callIntrinsic(k, "llvm.x86.avx512.vpdpbusd." + Twine(bits), 32,
                          {u.sum, u.first, u.second});
  });
}

extern constexpr InstructionFamily x86Vnni{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 1,
    .instruction = "vpdpbusd",
    .registersFor = registersForDot,
    .emitSteps = emitVpdpbusd,
};

} // namespace onnxc::cpu
