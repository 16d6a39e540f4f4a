// A tile of one factor of a product, in shared memory.
//
// Both factors are seen as rows by K, and the product is of one by the other's
// transpose. A tile has the same contiguous axis in shared memory as its source
// in global memory, so it can be copied 16 bytes at a time if the source is
// aligned. Its *lines* run along that axis, and are cut into *strips* of up to
// 128 bytes. Within a line of a strip, the pieces of 16 bytes change places by
// the line's number, so that a column of them lies in different banks.

#pragma once

#include "targets/CUDA/Kernel.h"
#include "targets/CUDA/Microkernels.h"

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
  /// If the factor is simply a matrix within the tensor: where it lies along
  /// the other axes.
  std::optional<Point> origin = std::nullopt;

  /// For a quantized factor: gives `decodedCount` consecutive elements along K,
  /// starting at a multiple of that count.
  std::function<SmallVector<Value>(Int row, Int step)> decode = nullptr;
  int64_t decodedCount = 0;

  bool isKContiguous(const Kernel &k) const;
};

class SharedMatrix {
public:
  /// Allocates one tile for each stage of a pipeline. With no tensor in its
  /// factor, the kernel writes it by itself.
  SharedMatrix(Kernel &k, const Microkernel &microkernel, Factor factor,
               int64_t rows, int64_t kSize, int64_t stages = 1);

  SharedMatrix stage(const IntOperand &index) const;
  Ptr at(const IntOperand &row, const IntOperand &step) const;
  /// What `wgmma` takes for the part that starts there.
  Value descriptorAt(const IntOperand &row, int64_t step) const;
  int64_t bytes() const;

  /// Whether the tensor memory accelerator copies it.
  bool hasTensorMap() const { return map != nullptr; }
  /// The block's threads start copying the tile that begins at this row and
  /// step of K.
  void fill(Int firstRow, Int firstStep, int64_t threads) const;
  /// One thread starts that, and the copy counts its bytes at an mbarrier.
  void fillByTensorMap(Int firstRow, Int firstStep, Ptr barrier) const;

  int64_t rows, kSize;
  bool isKContiguous, isReadByWarpGroups;

private:
  int64_t lines() const { return isKContiguous ? rows : kSize; }
  int64_t lineLength() const { return isKContiguous ? kSize : rows; }
  void makeTensorMap();

  Kernel *k;
  Factor factor;
  Ptr start;
  /// In elements.
  int64_t stripWidth;
  Value map;
  /// Of the map's axes after the first two.
  SmallVector<Value> coordinates;
};

} // namespace onnxc::cuda
