#include "targets/CPU/Strategies/Transpose.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace onnxc::cpu {

/// Transposes the squares of four by four. Zipping within four lanes is one
/// instruction on every CPU.
static void transposeQuads(Kernel &k, MutableArrayRef<Value> lines) {
  int64_t width = k.vector.width;
  auto zip = [&](Value a, Value b, int64_t half) -> Value {
    Axes picked = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
      return lane % 2 * width + lane / 4 * 4 + 2 * half + lane % 4 / 2;
    });
    return vector::ShuffleOp::create(k, a, b, picked);
  };
  for (int round = 0; round < 2; ++round)
    for (Value *quad = lines.begin(); quad != lines.end(); quad += 4)
      llvm::copy(std::array{zip(quad[0], quad[2], 0), zip(quad[0], quad[2], 1),
                            zip(quad[1], quad[3], 0), zip(quad[1], quad[3], 1)},
                 quad);
}

/// Each round swaps one bit of the line's number with that bit of the lane's.
SmallVector<Value> transposed(Kernel &k, ArrayRef<Value> lines) {
  int64_t width = k.vector.width;
  SmallVector<Value> all(lines);
  if (width >= 4)
    transposeQuads(k, all);
  for (int64_t bit = width >= 4 ? 4 : 1; bit < width; bit *= 2) {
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

void transposeSquare(Kernel &k, Type element, Int produced,
                     function_ref<Value(Int, const Span &)> produce,
                     Int consumed,
                     function_ref<void(Int, Value, const Span &)> consume) {
  int64_t width = k.vector.width;
  Int least = min(produced, consumed);
  k.when(least >= width, [&] {
    auto lines = llvm::map_to_vector(llvm::seq(width), [&](int64_t line) {
      return produce(k(line), k.vector);
    });
    for (auto [line, value] : llvm::enumerate(transposed(k, lines)))
      consume(k(line), value, k.vector);
  });
  k.when(least < width, [&] {
    Span read = k.vector.first(consumed), written = k.vector.first(produced);
    transposeBlock(
        k, element, produced, [&](Int line) { return produce(line, read); },
        consumed,
        [&](Int line, Value value) { consume(line, value, written); });
  });
}

} // namespace onnxc::cpu
