// A tile of one factor of a product, in shared memory.
//
// Either factor is seen as rows by depth, and the product is of one by the
// other's transpose. A tile lies in shared memory the same way round as its
// source does in global memory, so it is copied in whole chunks where the
// source has them.

#pragma once

#include "targets/CUDA/Kernel.h"

namespace onnxc::cuda {

/// Where the elements of a factor come from.
struct Factor {
  /// An argument of the kernel, and its axes that run along the rows and the
  /// depth.
  Value tensor;
  Axes rowAxes, depthAxes;

  /// An element that does not exist counts as zero.
  struct Place {
    Point point;
    Int exists;
  };
  std::function<Place(Int row, Int depth)> locate;

  /// If the elements are not stored as they are: gives so many of them at once,
  /// along the depth from a multiple of that count.
  std::function<SmallVector<Value>(Int row, Int depth)> decode = nullptr;
  int64_t decodedCount = 0;

  bool hasDepthInnermost(const Kernel &k) const;
};

class SharedMatrix {
public:
  /// Takes room for several tiles, as a pipeline needs.
  SharedMatrix(Kernel &k, Type element, int64_t rows, int64_t depth,
               bool hasDepthInnermost, int64_t stages = 1);
  /// The bytes of one tile, whichever way round it lies.
  static int64_t bytesFor(Type element, int64_t rows, int64_t depth);

  SharedMatrix stage(const IntOperand &index) const;
  Ptr at(const IntOperand &row, const IntOperand &step) const;

  /// Has the block's threads start to copy the tile that begins at this row and
  /// depth.
  void fill(const Factor &factor, Int firstRow, Int firstStep,
            int64_t threads) const;

  int64_t rows, depth;
  bool hasDepthInnermost;

private:
  Kernel *k;
  int64_t pitch, stageSize;
  Ptr start;
};

/// Closes a group of the copies that this thread has started.
void commitCopies(Kernel &k);
/// Waits until the whole block has done all but its last so many groups.
void awaitCopies(Kernel &k, int64_t pending);

} // namespace onnxc::cuda
