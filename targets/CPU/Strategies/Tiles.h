// The loops that cover a product with tiles, and keep its factors in the cache.

#pragma once

#include "targets/CPU/Strategies/Tile.h"
#include "targets/Common/Products.h"

namespace onnxc::cpu {

/// A strategy for an op that is a Product, with operand 1 as the panels. Its
/// parameters are the rows and the vectors of its tile, and the slices that the
/// depth is cut into. For bytes, a bound on the weights' magnitude follows.
class TiledStrategy : public CpuStrategy {
public:
  TiledStrategy(StringRef name, StringRef opName, int priority,
                const Machine &machine, bool takesBytes = false)
      : CpuStrategy(name, opName, priority, machine), takesBytes(takesBytes) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override;
  SmallVector<Parameters> variants(Operation *op, Goal goal) const override;
  Parameters translate(Operation *op, const Machine &other) const override;
  Size workspace(Operation *op) const override;
  std::optional<Size> workspaceToStream(Operation *op) const override {
    return streamedBytes(op) + workspace(op);
  }
  Work emit(Kernel &k, Operation *op) const final;

protected:
  /// Where a tile starts, and which slice of the depth it is to add.
  struct Place {
    Int batch, row, column, blockStart, slice;
    int64_t slices;
  };

  virtual Product productOf(Operation *op) const = 0;
  /// The length of the outermost loop over the depth, which slices divide.
  virtual Size outerDepthOf(Operation *op) const = 0;
  /// The first element of the panel that a tile multiplies by.
  virtual Point panelOf(Operation *op, Int batch, Int column) const = 0;
  virtual void multiply(Operation *op, Tile &tile, const Place &place,
                        Ptr panel) const = 0;
  /// Where an element of the product lies in the op's result.
  virtual Point locate(Operation *op, Int batch, Int row, Int column) const = 0;
  /// Whether the registers hold a tile.
  virtual bool fits(Operation *op, int64_t rows, int64_t vectors) const;
  /// Comes before the tiles of these rows, each time with another panel.
  virtual void beginBlock(Kernel &, Operation *, Int, Int) const {}

  int64_t panelWidth(Operation *op) const {
    return parametersOf(op)[1] * machine.lanes;
  }
  /// The weights, with the columns last in `order` and the depth before them.
  OperandLayout panelsIn(Operation *op, Axes order) const;
  int64_t rowsPerBlock(Operation *op) const;

  const bool takesBytes;

private:
  /// The lines of a panel, each with one lane for each column.
  Size linesOf(Operation *op) const;
  /// A panel, behind the line that `onnxc_runtime_panel` expects.
  Size streamedBytes(Operation *op) const {
    return cacheLine + linesOf(op) * panelWidth(op) * sizeof(float);
  }
  int64_t slicesFor(Operation *op, int64_t vectors, int64_t sliceBytes) const;

  struct Strip;
  void emitStrip(Kernel &k, Operation *op, const Strip &strip, Int column,
                 ArrayRef<Span> vectors) const;
};

/// The cycles that such a product takes in its best tile, with all in the
/// cache.
double cyclesInTiles(const Product &product, const Machine &machine);

} // namespace onnxc::cpu
