#include "targets/CUDA/Strategies/Tiles.h"

#include "lib/Support/ElementType.h"
#include "targets/CUDA/Strategies/Fragments.h"
#include "targets/CUDA/Strategies/Pipeline.h"

namespace onnxc::cuda {

OperandLayout constantInOrder(Value operand, Axes order) {
  int64_t extent = shapeOf(operand)[order.back()].asStatic().value_or(0);
  return {std::move(order), extent, /*isForConstants=*/true};
}

/// From the largest to the smallest.
static ArrayRef<TileVariant> tilesFor(const Microkernel &microkernel) {
  static constexpr TileVariant
      ofWarps[] = {{128, 128}, {128, 64}, {64, 64}, {64, 32}, {32, 32}},
      ofGroups[] = {{128, 256}, {128, 128}, {64, 128}, {64, 64}};
  return microkernel.scope == Microkernel::WarpGroup
             ? ArrayRef<TileVariant>(ofGroups)
             : ofWarps;
}

/// One if the tile gives enough blocks and is not mostly beyond the edge, and
/// otherwise zero.
static Size suits(const TileVariant &tile, const Product &product) {
  Size blocks = product.batches * ceilDiv(product.rows, tile.rows) *
                ceilDiv(product.columns, tile.columns);
  return clamp(
      min(blocks - enoughBlocks + 1, min(product.rows - tile.rows / 2,
                                         product.columns - tile.columns / 2)),
      0, 1);
}

/// For sizes that are free, this is the tile of typical ones.
SmallVector<Variant> TiledStrategy::variants(Operation *op, Goal) const {
  auto [batches, rows, columns, kSize] = productOf(op);
  Product typical{batches.typical(), rows.typical(), columns.typical(), kSize};
  ArrayRef<TileVariant> tiles = tilesFor(microkernelFor(op, gpu));
  return {*llvm::find_if(tiles.drop_back(), [&](const TileVariant &tile) {
    return suits(tile, typical) == 1;
  })};
}

/// To bound the code, a run chooses among the largest tile that may suit, the
/// smallest, and one between them.
SmallVector<CudaStrategy::Alternative>
TiledStrategy::alternatives(Operation *op) const {
  Product product = productOf(op);
  if (asStatic({product.batches, product.rows, product.columns}))
    return {{variantOf<TileVariant>(op)}};
  ArrayRef<TileVariant> tiles = tilesFor(microkernelFor(op, gpu));
  SmallVector<Alternative> all;
  for (const TileVariant &tile : tiles) {
    Size condition = &tile == &tiles.back() ? 1 : suits(tile, product);
    if (provedAtMost(condition, 0))
      continue;
    all.push_back({tile, condition});
    if (provedAtMost(1, condition))
      break;
  }
  if (all.size() > 3)
    all = {all.front(), all[all.size() / 2], all.back()};
  return all;
}

static Factor withBoundsChecks(Factor factor, const Size &rows,
                               int64_t tileRows, const Size &kSize,
                               int64_t kBlockSize) {
  factor.locate = [=, locate = factor.locate](Int row, Int step) {
    Factor::Element place = locate(row, step);
    if (!provedMultiple(rows, tileRows))
      place.inBounds = place.inBounds & (row < rows);
    if (!provedMultiple(kSize, kBlockSize))
      place.inBounds = place.inBounds & (step < kSize);
    return place;
  };
  return factor;
}

Grid TiledStrategy::emit(Kernel &k, Operation *op) const {
  Product product = productOf(op);
  const Microkernel &microkernel = microkernelFor(op, gpu);
  auto [rows, columns] = *k.variant.as<TileVariant>();
  bool isOfGroups = microkernel.scope == Microkernel::WarpGroup;
  int64_t warpsDown = isOfGroups ? rows / 16 : 2,
          warpsAcross = isOfGroups       ? 1
                        : columns == 128 ? 4
                                         : 2,
          threads = warpsDown * warpsAcross * warpSize;
  // Small tiles come with few blocks, which only longer K blocks keep busy.
  bool isLong = isOfGroups || (rows <= 64 && product.kSize.typical() >= 256);
  int64_t kBlockSize = (isLong ? 128 : 64) /
                       byteWidth(microkernel.elementType(k.getContext())),
          stages = isOfGroups                ? 4
                   : gpu.hasAmpereFeatures() ? 3
                                             : 2;

  Size tilesDown = ceilDiv(product.rows, rows),
       tilesAcross = ceilDiv(product.columns, columns),
       kBlocks = ceilDiv(product.kSize, kBlockSize);
  Int firstColumn = k.block % tilesAcross * columns,
      firstRow = k.block / tilesAcross % tilesDown * rows;
  Int batch = product.batches == 1 ? k(0) : k.block / tilesAcross / tilesDown;
  auto [lhs, rhs] = factorsOf(k, op, batch);
  lhs = withBoundsChecks(lhs, product.rows, rows, product.kSize, kBlockSize);
  rhs = withBoundsChecks(rhs, product.columns, columns, product.kSize,
                         kBlockSize);
  SharedMatrix a(k, microkernel, lhs, rows, kBlockSize, stages),
      b(k, microkernel, rhs, columns, kBlockSize, stages);

  // A warp group starts on one K block before it has finished the last.
  int64_t lag = isOfGroups;
  Pipeline pipeline(
      k,
      {{&a, [&](Int index) { return std::pair(firstRow, index * kBlockSize); }},
       {&b,
        [&](Int index) { return std::pair(firstColumn, index * kBlockSize); }}},
      k(kBlocks), stages, threads, lag);
  Fragments tile(k, microkernel, rows, columns, warpsDown, warpsAcross);
  pipeline.run(tile.sums, [&](Int index) {
    tile.multiply(a.stage(index % stages), b.stage(index % stages), kBlockSize);
    tile.finish(lag);
  });
  tile.finish();

  Span span(k, k.isMultiple(product.columns, 4) ? 4 : 1);
  tile.forEachResult(span, [&](Int row, Int column, Value sums) {
    row = firstRow + row;
    column = firstColumn + column;
    k.when((row < product.rows) & (column < product.columns), [&] {
      k.finishPieces({{sums, locate(op, batch, row, column, span), span}});
    });
  });
  return {product.batches * tilesDown * tilesAcross, threads};
}

} // namespace onnxc::cuda
