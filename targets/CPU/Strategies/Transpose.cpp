#include "targets/CPU/Strategies/Transpose.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace onnxc::cpu {

/// Each round swaps one bit of the line's number with that bit of the lane's.
SmallVector<Value> transposed(Kernel &k, ArrayRef<Value> lines) {
  int64_t width = k.vector.width;
  SmallVector<Value> all(lines);
  for (int64_t bit = 1; bit < width; bit *= 2) {
    Axes lows, highs;
    for (int64_t lane = 0; lane < width; ++lane) {
      lows.push_back(lane & bit ? width + lane - bit : lane);
      highs.push_back(lows.back() + bit);
    }
    for (int64_t line = 0; line < width; ++line)
      if (!(line & bit)) {
        Value a = all[line], b = all[line + bit];
        all[line] = vector::ShuffleOp::create(k, a, b, lows);
        all[line + bit] = vector::ShuffleOp::create(k, a, b, highs);
      }
  }
  return all;
}

void transposeBlock(Kernel &k, Type element, const IntOperand &produced,
                    function_ref<Value(Int)> produce,
                    const IntOperand &consumed,
                    function_ref<void(Int, Value)> consume) {
  int64_t width = k.vector.width;
  Ptr square = k.stackArray(element, width * width);
  k.loop(0, min(k(produced), width), 1, [&](Int line) {
    k.vector.store(produce(line), square + line * width);
  });
  auto lines = llvm::map_to_vector(llvm::seq(width), [&](int64_t line) {
    return k.vector.load(square + line * width);
  });
  for (auto [line, value] : llvm::enumerate(transposed(k, lines)))
    k.vector.store(value, square + line * width);
  k.loop(0, min(k(consumed), width), 1, [&](Int line) {
    consume(line, k.vector.load(square + line * width));
  });
}

} // namespace onnxc::cpu
