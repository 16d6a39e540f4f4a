// Bytes on any CPU: they are widened, and multiplied as i32.

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

static Value sumPairsOfProducts(Kernel &k, Value a, Value b) {
  auto wide = [&](Value x) {
    return Formula(k, x).to<arith::ExtSIOp>(k.getI32Type());
  };
  Value products = wide(a) * wide(b);
  auto everyOther = [&](int64_t first) {
    auto lanes =
        llvm::map_to_vector(llvm::seq(k.machine.lanes),
                            [&](int64_t lane) { return first + 2 * lane; });
    return Formula(k, vector::ShuffleOp::create(k, products, products, lanes));
  };
  return everyOther(0) + everyOther(1);
}

static void emitWidenedBytes(Accumulators &sums, const Steps &steps) {
  emitOnWidenedBytes(sums, steps, sumPairsOfProducts);
}

extern constexpr InstructionFamily widenedBytes{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 4,
    .cost = 8,
    .registersFor = registersForWidenedBytes,
    .emitSteps = emitWidenedBytes,
};

} // namespace onnxc::cpu
