// A tile of one factor of a product, in shared memory.
//
// Both factors are seen as rows by K, and the product is of one by
// the other's transpose. A tile has the same contiguous axis in shared memory
// as its source in global memory, so it can be copied 16 bytes at a time if the
// source is aligned.

#pragma once

#include "targets/CUDA/Kernel.h"

namespace onnxc::cuda {

/// Where the elements of a factor come from.
struct Factor {
  /// An argument of the kernel, and the axes of its rows and of K.
  Value tensor;
  Axes rowAxes, kAxes;

  /// An element that is out of bounds counts as zero.
  struct Element {
    Point point;
    Int inBounds;
  };
  std::function<Element(Int row, Int step)> locate;

  /// For a quantized factor: gives `decodedCount` consecutive elements along K,
  /// starting at a multiple of that count.
  std::function<SmallVector<Value>(Int row, Int step)> decode = nullptr;
  int64_t decodedCount = 0;

  bool isKContiguous(const Kernel &k) const;
};

class SharedMatrix {
public:
  /// Allocates one tile for each stage of a software pipeline.
  SharedMatrix(Kernel &k, Type element, int64_t rows, int64_t kSize,
               bool isKContiguous, int64_t stages = 1);
  /// The bytes of one tile, whichever axis is contiguous.
  static int64_t bytesFor(Type element, int64_t rows, int64_t kSize);

  SharedMatrix stage(const IntOperand &index) const;
  Ptr at(const IntOperand &row, const IntOperand &step) const;

  /// The block's threads start copying the tile that begins at this row and
  /// step of K. `waitForCopies` waits for them.
  void fill(const Factor &factor, Int firstRow, Int firstStep,
            int64_t threads) const;

  int64_t rows, kSize;
  bool isKContiguous;

private:
  Kernel *k;
  int64_t pitch, stageSize;
  Ptr start;
};

/// Closes a group of the copies that this thread has started.
void commitCopies(Kernel &k);
/// Waits until each thread of the block has at most `pending` unfinished
/// groups.
void waitForCopies(Kernel &k, int64_t pending);

} // namespace onnxc::cuda
