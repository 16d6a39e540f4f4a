#include "targets/CUDA/Strategies/Tiles.h"

#include "targets/CUDA/Strategies/Fragments.h"

namespace onnxc::cuda {

OperandLayout constantInOrder(Value operand, Axes order) {
  int64_t extent = shapeOf(operand)[order.back()].asStatic().value_or(0);
  return {std::move(order), extent, /*isForConstants=*/true};
}

/// The largest tile that gives each multiprocessor of a large GPU a block, and
/// is not mostly beyond the edge.
SmallVector<Variant> TiledStrategy::variants(Operation *op, Goal) const {
  constexpr int64_t enoughBlocks = 100;
  Product product = productOf(op);
  int64_t m = product.rows.typical(), n = product.columns.typical();
  for (TileVariant tile :
       {TileVariant{128, 128}, {128, 64}, {64, 64}, {64, 32}})
    if (2 * m > tile.rows && 2 * n > tile.columns &&
        product.batches.typical() * llvm::divideCeilSigned(m, tile.rows) *
                llvm::divideCeilSigned(n, tile.columns) >=
            enoughBlocks)
      return {tile};
  return {TileVariant{.rows = 32, .columns = 32}};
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
  auto [rows, columns] = variantOf<TileVariant>(op);
  int64_t warpsDown = 2, warpsAcross = columns == 128 ? 4 : 2,
          threads = warpsDown * warpsAcross * warpSize;
  Type factorType = factorTypeOf(op, gpu),
       sharedType = sharedTypeOf(factorType);
  // Small tiles come with few blocks, which only longer K blocks keep busy.
  int64_t kBlockSize = (isHalf(sharedType) ? 32 : 16) *
                       (rows <= 64 && product.kSize.typical() >= 256 ? 2 : 1);
  int64_t stages = gpu.hasAmpereFeatures() ? 3 : 2;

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
  SharedMatrix a(k, sharedType, rows, kBlockSize, lhs.isKContiguous(k), stages),
      b(k, sharedType, columns, kBlockSize, rhs.isKContiguous(k), stages);

  auto fetch = [&](Int index) {
    k.when(index < kBlocks, [&] {
      a.stage(index % stages).fill(lhs, firstRow, index * kBlockSize, threads);
      b.stage(index % stages)
          .fill(rhs, firstColumn, index * kBlockSize, threads);
    });
    commitCopies(k);
  };
  Fragments tile(k, factorType, rows, columns, warpsDown, warpsAcross);
  k.loop(0, stages - 1, 1, fetch);
  k.loop(0, kBlocks, 1, tile.sums, [&](Int index) {
    // After the barrier, no thread still reads the stage that is filled next.
    waitForCopies(k, stages - 2);
    fetch(index + (stages - 1));
    tile.multiply(a.stage(index % stages), b.stage(index % stages));
  });

  Span span(k, provedMultiple(product.columns, 4) ? 4 : 1);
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
