// Bytes on a Cortex-M. With the DSP extension a "vector" is four general
// registers, each of which holds two factors of 16 bits at a time. Helium has
// real vectors, which it widens as it loads them.

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

/// The even and the odd bytes of a word, each as a pair of i16.
static std::array<Value, 2> pairsOf(Kernel &k, Value word, onnxc_type type) {
  Formula bytes(k, word);
  auto widen = [&](Value x) {
    return callIntrinsic(
        k, type == ONNXC_UINT8 ? "llvm.arm.uxtb16" : "llvm.arm.sxtb16",
        k.getI32Type(), x);
  };
  return {widen(bytes), widen(bytes >> 8 | bytes << 24)};
}

static void emitSmlad(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  const auto &[lhs, rhs] = sums.choice.factors;
  for (int64_t step = 0; step < steps.count; ++step)
    for (int64_t r = 0; r < sums.rows; ++r) {
      std::array row = pairsOf(k, steps.lhs(step, r), lhs.type);
      for (int64_t v = 0; v < sums.vectors; ++v) {
        Value words = steps.rhs(step, v), &all = sums.at(r, v);
        for (int64_t lane : llvm::seq(k.vector.width)) {
          Value sum = k.vector.lane(all, lane);
          for (auto [a, b] :
               llvm::zip(row, pairsOf(k, k.vector.lane(words, lane), rhs.type)))
            sum =
                callIntrinsic(k, "llvm.arm.smlad", k.getI32Type(), {a, b, sum});
          all = vector::InsertOp::create(k, sum, all, lane);
        }
      }
    }
}

// The 13 general registers hold one vector of sums, with its factors.
extern constexpr InstructionFamily armSmlad{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 5.75,
    .unroll = 16,
    .instruction = "smlad",
    .registersFor = [](int64_t rows,
                       int64_t vectors) { return 4 * rows * vectors + 3; },
    .emitSteps = emitSmlad,
};

static void emitVmla(Accumulators &sums, const Steps &steps) {
  Kernel &k = sums.k;
  auto widen = [&](Value bytes, onnxc_type type) {
    Formula x(k, bytes);
    return type == ONNXC_UINT8 ? x.to<arith::ExtUIOp>(k.getI32Type())
                               : x.to<arith::ExtSIOp>(k.getI32Type());
  };
  const auto &[lhs, rhs] = sums.choice.factors;
  for (int64_t step = 0; step < steps.count; ++step) {
    auto columns = llvm::map_to_vector(llvm::seq(sums.vectors), [&](int64_t v) {
      return widen(steps.rhs(step, v), rhs.type);
    });
    for (int64_t r = 0; r < sums.rows; ++r) {
      Value row = k.vector.spread(Value(widen(steps.lhs(step, r), lhs.type)));
      for (auto [v, column] : llvm::enumerate(columns))
        sums.at(r, v) = column * Formula(k, row) + Formula(k, sums.at(r, v));
    }
  }
}

// A row's factor stays in a general register.
extern constexpr InstructionFamily heliumVmla{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 1,
    .cost = 1,
    .unroll = 4,
    .instruction = "vmla.",
    .registersFor = [](int64_t rows,
                       int64_t vectors) { return (rows + 1) * vectors; },
    .emitSteps = emitVmla,
};

} // namespace onnxc::cpu
