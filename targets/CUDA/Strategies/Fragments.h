// A block's tile of a product, in the registers of its warps.
//
// The tile is made of fragments of 16 rows by 8 columns, as tensor cores take
// them. Lane `4 * g + t` of a warp holds four sums of each:
//
//              column 2t   2t + 1
//   row g          0          1
//   row g + 8      2          3
//
// Plain f32 uses the same arrangement, so only the innermost step differs.

#pragma once

#include "targets/CUDA/Strategies/SharedMatrix.h"

namespace onnxc::cuda {

/// What the factors of an op are rounded to: f16, bf16, TF32, or else f32.
Type factorTypeOf(Operation *op, const Gpu &gpu);
/// The same as shared memory holds them.
Type stagedType(Type factorType);

class Fragments {
public:
  /// The block has `down` by `across` warps. A warp has every `down`-th band of
  /// 16 rows, and a stretch of the columns that is a multiple of 16.
  Fragments(Kernel &k, Type factorType, int64_t rows, int64_t columns,
            int64_t down, int64_t across);

  /// Adds the product of `a` and the transpose of `b`.
  void multiply(const SharedMatrix &a, const SharedMatrix &b);

  /// One of this thread's sums: in its band `m` and fragment `n`, as numbered
  /// above.
  Value &sum(int64_t m, int64_t n, int64_t i) {
    return sums[(m * width + n) * 4 + i];
  }
  Int rowOf(int64_t m, int64_t i) const {
    return firstRow + (m * down * 16 + i / 2 * 8) + k.lane / 4;
  }
  Int columnOf(int64_t n, int64_t i) const {
    return firstColumn + (n * 8 + i % 2) + k.lane % 4 * 2;
  }

  /// Hands all sums to `body`, by way of shared memory that nothing else may be
  /// using. So the epilogue is emitted once, and neighbouring threads store
  /// along a row.
  void drain(const Span &span,
             function_ref<void(Int row, Int column, Value sums)> body);

  /// The bands and the fragments of one warp.
  const int64_t height, width;
  State sums;

private:
  SmallVector<Value> loadQuarters(const SharedMatrix &matrix, Int row, Int step,
                                  bool rowsFirst);
  void onTensorCores(int64_t m, int64_t n, ValueRange a, ValueRange b);
  void stepHalves(const SharedMatrix &a, const SharedMatrix &b, Int step);
  void stepTf32(const SharedMatrix &a, const SharedMatrix &b, Int step);
  void stepPlain(const SharedMatrix &a, const SharedMatrix &b, Int step);

  Kernel &k;
  Type factorType;
  int64_t down, across;
  Int firstRow, firstColumn;
};

} // namespace onnxc::cuda
