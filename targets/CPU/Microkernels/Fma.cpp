// Floats on any CPU. LLVM fuses the multiplication and the addition where the
// CPU can.

#include "targets/CPU/Microkernels/Microkernel.h"

namespace onnxc::cpu {

/// The factors of the tile's shorter side stay in registers, and those of the
/// other side pass through one register.
static int64_t registersForFma(int64_t rows, int64_t vectors) {
  return rows * vectors + std::min(rows, vectors) + 1;
}

static void emitFma(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  for (int64_t step = 0; step < steps.count; ++step) {
    SmallVector<Value> lhs(sums.rows), rhs(sums.vectors);
    auto multiply = [&](int64_t r, int64_t v) {
      if (!rhs[v]) {
        if (v > 0 && sums.rows > 1 && sums.rows < sums.vectors)
          keepLoadsBelow(k);
        rhs[v] = steps.rhs(step, v);
      }
      if (!lhs[r])
        lhs[r] = k.vector.spread(steps.lhs(step, r));
      sums.at(r, v) = k.fma(lhs[r], rhs[v], sums.at(r, v));
    };
    for (int64_t i = 0; i < sums.rows * sums.vectors; ++i)
      if (sums.rows < sums.vectors)
        multiply(i % sums.rows, i / sums.rows);
      else
        multiply(i / sums.vectors, i % sums.vectors);
  }
}

extern constexpr InstructionFamily floatFma{
    .factorTypes = {ONNXC_FLOAT, ONNXC_FLOAT},
    .sumType = ONNXC_FLOAT,
    .kStep = 1,
    .cost = 1,
    .unroll = 4,
    .registersFor = registersForFma,
    .emitSteps = emitFma,
};

/// WebAssembly fuses them only with relaxed SIMD: see SelectRelaxedSimd.
extern constexpr InstructionFamily wasmRelaxedMadd = [] {
  InstructionFamily fused = floatFma;
  fused.cost = 0.9;
  fused.instruction = "f32x4.relaxed_madd";
  return fused;
}();

/// A vector has as many lanes as one of floats, and so takes two registers.
static int64_t registersForDoubleFma(int64_t rows, int64_t vectors) {
  return 2 * rows * vectors + (rows < vectors ? rows + 2 : 2 * vectors + 1);
}

extern constexpr InstructionFamily doubleFma{
    .factorTypes = {ONNXC_DOUBLE, ONNXC_DOUBLE},
    .sumType = ONNXC_DOUBLE,
    .kStep = 1,
    .cost = 2,
    .unroll = 4,
    .registersFor = registersForDoubleFma,
    .emitSteps = emitFma,
};

} // namespace onnxc::cpu
