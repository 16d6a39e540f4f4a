// The one microkernel behind matrix products and convolutions.
//
// A tile of the result, some rows by some vectors, stays in registers while
//
//   for k in depth:
//     for each row r and vector v:  sums[r][v] += broadcast(a[r][k]) * b[k][v]
//
// Each row of `a` has its own pointer and is read in place, so a row can be a
// token or the pixel under one tap of a filter. `b` is read from a panel that
// is as wide as the tile. The epilogue is applied before the sums are stored.

#pragma once

#include "targets/CPU/Kernel.h"
#include "targets/Common/Products.h"

namespace onnxc::cpu {

class Tile {
public:
  Tile(Kernel &k, Int batch, Int row, Int column, int64_t height,
       ArrayRef<Span> vectors);

  Value sum(int64_t r, size_t vector) const {
    return sums[r * vectors.size() + vector];
  }

  /// Adds `depth` steps. A step moves each of `rows` and `panel` by its stride.
  void accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                  const Size &panelStride, const Size &depth);

  /// A loop that may accumulate.
  void loop(const Size &count, Emitter::Body body) {
    k.loop(0, count, 1, sums, body);
  }

  Kernel &k;
  /// Where the tile starts, and its number of rows.
  const Int batch, row, column;
  const int64_t height;

private:
  friend class TiledStrategy;

  ArrayRef<Span> vectors;
  /// The sums by row and vector. While prefetching, then its address.
  State sums;
  std::optional<Int> prefetchStep;
  bool panelIsPadded = false;
};

/// A strategy for an op that is such a product, with operand 1 as the panels.
/// Its parameters are the rows and the vectors of its tile.
class TiledStrategy : public CpuStrategy {
public:
  using CpuStrategy::CpuStrategy;

  SmallVector<int64_t> adopt(Operation *op, Goal goal) const override;
  std::optional<Size> workspaceToStream(Operation *op) const override {
    return panelTagBytes + panelBytes(op);
  }
  Work emit(Kernel &k, Operation *op) const final;

protected:
  virtual Product productOf(Operation *op) const = 0;
  /// The first element of the panel that a tile multiplies by.
  virtual Point panelOf(Operation *op, Int batch, Int column) const = 0;
  /// Accumulates the whole depth.
  virtual void multiply(Operation *op, Tile &tile, Ptr panel) const = 0;
  /// Where an element of the product lies in the op's result.
  virtual Point locate(Operation *op, Int batch, Int row, Int column) const = 0;

  int64_t panelWidth(Operation *op) const {
    return plan::strategyOf(op).getParameters()[1] * machine.lanes;
  }

private:
  /// As `onnxc_runtime_panel` expects.
  static constexpr int64_t panelTagBytes = 64;
  Size panelBytes(Operation *op) const {
    return productOf(op).depth * panelWidth(op) * sizeof(float);
  }

  struct Strip;
  void emitStrip(Kernel &k, Operation *op, const Strip &strip, Int column,
                 ArrayRef<Span> vectors) const;
};

} // namespace onnxc::cpu
