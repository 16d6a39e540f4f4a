// The loops that cover a product with tiles, and keep its factors in the cache.

#pragma once

#include "targets/CPU/Strategies/Tile.h"
#include "targets/Common/Products.h"

namespace onnxc::cpu {

struct TileVariant {
  int64_t rows = 1, vectors = 1;
  /// K is cut into so many blocks, so that a block of a panel fits the cache.
  int64_t kBlocks = 1;
  /// For bytes, the largest magnitude that a weight may have.
  std::optional<int64_t> weightBound = {};
  /// If the kernel packs, unpacks or widens each K block of a panel into its
  /// workspace: the rows that share that.
  std::optional<int64_t> rowsPerPacking = {};
  /// 16 if the rows are first copied to so many bits: floats to the model's
  /// half precision, and bytes to i16.
  std::optional<int64_t> rowBits = {};

  void forEachField(auto visit) {
    visit("rows", rows);
    visit("vectors", vectors);
    visit("k_blocks", kBlocks);
    visit("weight_bound", weightBound);
    visit("rows_per_packing", rowsPerPacking);
    visit("row_bits", rowBits);
  }
};

/// A strategy for an op that is a Product, with operand 1 as the panels.
class TiledStrategy : public CpuStrategy {
public:
  TiledStrategy(StringRef name, StringRef opName, int priority,
                const Machine &machine, bool takesBytes = false)
      : CpuStrategy(name, opName, priority, machine), takesBytes(takesBytes) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override;
  SmallVector<Variant> variants(Operation *op, Goal goal) const override;
  Variant translate(Operation *op, const Variant &planned,
                    const Machine &plannedFor) const override;
  StringRef microkernelNameOf(Operation *op) const override {
    return microkernelOf(op)->name;
  }
  void prepare(Operation *op) const override;
  Size workspace(Operation *op) const override;
  std::optional<Size> workspaceToStream(Operation *op) const override {
    return streamedBytes(op) + workspace(op);
  }
  Work emit(Kernel &k, Operation *op) const final;

protected:
  /// Where a tile starts, and which of the K blocks it is to add.
  struct Place {
    Int batch, row, column, blockStart, kBlock;
    int64_t kBlocks;
  };

  virtual Product productOf(Operation *op) const = 0;
  /// The length of the outermost loop over K, which the K blocks divide.
  virtual Size outerKOf(Operation *op) const = 0;
  /// The first element of the panel that a tile multiplies by.
  virtual Point panelOf(Operation *op, Int batch, Int column) const = 0;
  virtual void multiply(Operation *op, Tile &tile, const Place &place,
                        Ptr panel) const = 0;
  /// Where an element of the product lies in the op's result.
  virtual Point locate(Operation *op, Int batch, Int row, Int column) const = 0;
  /// Whether a row of the product is in the result at all.
  virtual Int isInResult(Kernel &k, Operation *, Int /*batch*/,
                         Int /*row*/) const {
    return k.trueValue();
  }
  /// Whether the batches' rows share cache lines, as the groups of a
  /// convolution do. All batches then take their turns at one block of rows.
  virtual bool interleavesBatches() const { return false; }
  /// Whether its variants may have `rowBits`.
  virtual bool mayCopyRows(Operation *) const { return true; }
  /// The bytes at the start of the workspace that are the derived strategy's.
  virtual Size ownWorkspace(Operation *op) const;
  /// Comes before the tiles of a K block, and returns the panel for them.
  virtual Ptr beginKBlock(Kernel &k, Operation *op, const Place &place,
                          Ptr panel) const;
  /// The microkernel of the tiles.
  virtual MicrokernelChoice microkernelOf(Operation *op) const;
  /// Whether the registers hold the tile of a variant.
  virtual bool fits(Operation *op, const TileVariant &variant) const;
  /// Comes before the tiles of these rows, each time with another panel.
  virtual void beginBlock(Kernel &, Operation *, Int, Int) const {}

  TileVariant tileOf(Operation *op) const { return variantOf<TileVariant>(op); }
  int64_t panelWidth(Operation *op) const {
    return tileOf(op).vectors * machine.lanes;
  }
  /// The weights, with the columns last in `order` and K before them.
  OperandLayout panelsIn(Operation *op, Axes order) const;
  /// Those of a convolution.
  OperandLayout filterPanels(Operation *op) const;
  int64_t rowsPerBlock(Operation *op) const;
  int64_t kBlocksFor(Operation *op, const Microkernel &microkernel,
                     int64_t vectors, int64_t blockBytes) const;

private:
  SmallVector<Variant> variantsLike(const TileVariant &common, Operation *op,
                                    Goal goal) const;
  bool gainsByWidening(Operation *op, const TileVariant &variant) const;
  bool gainsBy16Bits(Operation *op, const TileVariant &variant) const;
  /// The lines of a panel, each with one word for each column.
  Size linesOf(Operation *op) const;
  /// A panel, behind the line that `onnxc_runtime_panel` expects.
  Size streamedBytes(Operation *op) const {
    return cacheLine +
           linesOf(op) * panelWidth(op) * microkernelOf(op)->wordBytes();
  }
  Size partialSumsAt(Operation *op) const {
    return ceilDiv(ownWorkspace(op), cacheLine) * cacheLine;
  }

  void prefetchResult(Kernel &k, Operation *op, const Place &place,
                      int64_t rows) const;

  struct Strip;
  void emitStrip(Kernel &k, Operation *op, const Strip &strip, Int column,
                 ArrayRef<Span> vectors) const;

  const bool takesBytes;
};

/// The cycles that a product of f32 takes in its best tile, with all in the
/// cache.
double cyclesInTiles(const Product &product, const Machine &machine);

} // namespace onnxc::cpu
