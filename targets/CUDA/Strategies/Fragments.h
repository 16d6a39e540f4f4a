// A block's tile of a product, in the registers of its warps.
//
// The tile is made of fragments of 16 rows by 8 columns, as tensor cores take
// them. Lane `4 * g + t` of a warp holds four sums of each:
//
//              column 2t   2t + 1
//   row g          0          1
//   row g + 8      2          3
//
// All microkernels use that arrangement, so only the innermost step differs.

#pragma once

#include "targets/CUDA/Strategies/SharedMatrix.h"

namespace onnxc::cuda {

class Fragments {
public:
  /// The block has `warpsDown` by `warpsAcross` warps. The warps take turns
  /// with the rows, 16 at a time, and each has a range of the columns whose
  /// length is a multiple of 16. In a warp group, each warp has one turn and
  /// all columns.
  Fragments(Kernel &k, const Microkernel &microkernel, int64_t rows,
            int64_t columns, int64_t warpsDown, int64_t warpsAcross);

  /// Adds the product of `a` and the transpose of `b`, over so many steps of K.
  /// A warp group only starts that.
  void multiply(const SharedMatrix &a, const SharedMatrix &b, int64_t steps);
  /// The same with other sums as the left factor, for a microkernel of halves.
  void multiply(Fragments &a, const SharedMatrix &b);
  /// Waits until no more than `pending` calls of those are unfinished.
  void finish(int64_t pending = 0);

  /// This thread's sum `i`, as numbered above, in the fragment at row `m` and
  /// column `n` of its warp's fragments.
  Value &sum(int64_t m, int64_t n, int64_t i) {
    return sums[(m * width + n) * 4 + i];
  }
  Int rowOf(int64_t m, int64_t i) const {
    return firstRow + (m * warpsDown * 16 + i / 2 * 8) + k.lane / 4;
  }
  Int columnOf(int64_t n, int64_t i) const {
    return firstColumn + (n * 8 + i % 2) + k.lane % 4 * 2;
  }

  /// Passes all sums to `body` through shared memory, which nothing else may be
  /// using. That way the epilogue is emitted once, and neighbouring threads
  /// store neighbouring elements of a row.
  void forEachResult(const Span &span,
                     function_ref<void(Int row, Int column, Value sums)> body);

  /// The rows and columns of one warp's fragments.
  const int64_t height, width;
  State sums;

private:
  SmallVector<Value> loadMatrixX4(const SharedMatrix &matrix, Int row, Int step,
                                  bool rowsFirst);
  void emitMma(int64_t m, int64_t n, ValueRange a, ValueRange b);
  void stepByWarp(ArrayRef<SmallVector<Value>> a, const SharedMatrix &b,
                  int64_t step);
  void stepByWarpGroup(ValueRange a, bool transposesA, const SharedMatrix &b,
                       int64_t step);
  void stepTf32(const SharedMatrix &a, const SharedMatrix &b, Int step);
  void stepByThread(const SharedMatrix &a, const SharedMatrix &b, Int step);

  Kernel &k;
  const Microkernel &microkernel;
  int64_t warpsDown, warpsAcross;
  Int firstRow, firstColumn;
};

} // namespace onnxc::cuda
