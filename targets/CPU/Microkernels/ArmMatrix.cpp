// Arm's matrix instructions. Each multiplies the words of two rows by those of
// two columns, and a word has 64 bits. So a register of sums is a square, and
// two of them stand for a vector of columns in two rows:
//
//   a0 a1 a2 a3      a0 a1 b0 b1
//   b0 b1 b2 b3  ->  a2 a3 b2 b3

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Microkernels/Emit.h"

namespace onnxc::cpu {

/// It is its own inverse.
static void exchangeHalves(Accumulators &sums) {
  for (int64_t r = 0; r < sums.rows; r += 2)
    for (int64_t v = 0; v < sums.vectors; ++v) {
      Value a = sums.at(r, v), b = sums.at(r + 1, v);
      sums.at(r, v) = vector::ShuffleOp::create(sums.k, a, b, {0, 1, 4, 5});
      sums.at(r + 1, v) = vector::ShuffleOp::create(sums.k, a, b, {2, 3, 6, 7});
    }
}

static void makeSquares(Accumulators &sums) {
  if (sums.rows % 2 != 0)
    sums.addZeroRow();
  exchangeHalves(sums);
}

static void makeRows(Accumulators &sums) {
  exchangeHalves(sums);
  sums.dropZeroRows();
}

static void emitSquares(Accumulators &sums, const Steps &steps,
                        StringRef intrinsic, Type factor) {
  Kernel &k = sums.k;
  for (int64_t step = 0; step < steps.count; ++step) {
    SmallVector<Value> columns;
    for (int64_t v = 0; v < sums.vectors; ++v) {
      Value words = steps.rhs(step, v);
      for (int64_t first : {0, 2})
        columns.push_back(
            asElements(k, shuffle(k, words, {first, first + 1}), factor));
    }
    for (int64_t r = 0; r < sums.rows; r += 2) {
      Value words = Span(k, 2).spread(steps.lhs(step, r));
      if (r + 1 < sums.rows)
        words = vector::InsertOp::create(k, steps.lhs(step, r + 1), words, 1);
      Value rows = asElements(k, words, factor);
      for (auto [i, pair] : llvm::enumerate(columns)) {
        Value &sum = sums.at(r + static_cast<int64_t>(i % 2),
                             static_cast<int64_t>(i / 2));
        sum = callIntrinsic(k, intrinsic, sum.getType(), {sum, rows, pair});
      }
    }
  }
}

static int64_t registersForSquares(int64_t rows, int64_t vectors) {
  return (rows + rows % 2 + 2) * vectors + 1;
}

extern constexpr InstructionFamily armUsmmla{
    .factorTypes = {ONNXC_UINT8, ONNXC_INT8},
    .sumType = ONNXC_INT32,
    .kStep = 8,
    .cost = 1.25,
    .instruction = "usmmla",
    .isExactFor =
        [](const Factors &factors) { return factors.lhs.type == ONNXC_UINT8; },
    .registersFor = registersForSquares,
    .emitSteps =
        [](Accumulators &sums, const Steps &steps) {
          emitSquares(sums, steps, "llvm.aarch64.neon.usmmla",
                      sums.k.getI8Type());
        },
    .emitStart = makeSquares,
    .emitFinish = makeRows,
};

extern constexpr InstructionFamily armBfmmla{
    .factorTypes = {ONNXC_BFLOAT16, ONNXC_BFLOAT16},
    .sumType = ONNXC_FLOAT,
    .kStep = 4,
    .cost = 1.25,
    .instruction = "bfmmla",
    .registersFor = registersForSquares,
    .emitSteps =
        [](Accumulators &sums, const Steps &steps) {
          emitSquares(sums, steps, "llvm.aarch64.neon.bfmmla",
                      sums.k.getBF16Type());
        },
    .emitStart = makeSquares,
    .emitFinish = makeRows,
};

} // namespace onnxc::cpu
