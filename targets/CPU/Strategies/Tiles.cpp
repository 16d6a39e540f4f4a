#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu {

//===--- Choosing a tile --------------------------------------------------===//

/// Each row may need a general register for its pointer.
constexpr int64_t maxTileRows = 8;

/// The cycles of one step of a tile, on a core that starts two FMAs and two
/// loads a cycle, takes four for an FMA, and gets 24 bytes a cycle of the
/// panel.
static double stepCycles(int64_t rows, int64_t vectors,
                         const Machine &machine) {
  if (rows == 0 || vectors == 0)
    return 0;
  auto r = static_cast<double>(rows), v = static_cast<double>(vectors);
  double streaming =
      v * static_cast<double>(machine.lanes * sizeof(float)) / 24;
  // The bounds do not overlap perfectly, which settles ties for fewer loads.
  return std::max({r * v / 2, (r + v) / 2, 4.0, streaming}) +
         (r + streaming) / 16;
}

/// The same for a whole product, with its edges.
static double stepCycles(const Product &product, int64_t rows, int64_t vectors,
                         const Machine &machine) {
  int64_t m = product.rows.typical();
  int64_t n = llvm::divideCeilSigned(product.columns.typical(), machine.lanes);
  auto panel = [&](int64_t width) {
    int64_t whole = m / rows;
    return static_cast<double>(whole) * stepCycles(rows, width, machine) +
           stepCycles(m % rows, width, machine);
  };
  int64_t whole = n / vectors;
  return static_cast<double>(whole) * panel(vectors) + panel(n % vectors);
}

SmallVector<int64_t> TiledStrategy::adopt(Operation *op, Goal goal) const {
  Product product = productOf(op);
  // The last panel is padded to the width of the tile.
  auto isWasteful = [&](int64_t vectors) {
    uint64_t needed =
        llvm::divideCeilSigned(product.columns.typical(), machine.lanes);
    return goal == Goal::Memory &&
           llvm::alignTo(needed, vectors) > needed + needed / 32;
  };
  SmallVector<int64_t> best;
  double least = HUGE_VAL;
  for (int64_t rows = 1; rows <= maxTileRows; ++rows)
    // The sums, one row of the panel and one broadcast must fit in registers.
    for (int64_t vectors = 1; (rows + 1) * vectors + 1 <= machine.registers;
         ++vectors)
      if (double cycles = stepCycles(product, rows, vectors, machine);
          cycles < least && !isWasteful(vectors)) {
        least = cycles;
        best = {rows, vectors};
      }
  return best;
}

//===--- The microkernel --------------------------------------------------===//

Tile::Tile(Kernel &k, Int batch, Int row, Int column, int64_t height,
           ArrayRef<Span> vectors)
    : k(k), batch(batch), row(row), column(column), height(height),
      vectors(vectors), sums(height * vectors.size(),
                             k.vector.spread(k.real(k.getF32Type(), 0))) {}

void Tile::accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                      const Size &panelStride, const Size &depth) {
  k.unrolled(depth, /*factor=*/4, sums, [&](Int step) {
    SmallVector<Value> b;
    for (auto [v, span] : llvm::enumerate(vectors))
      b.push_back((panelIsPadded ? k.vector : span)
                      .load(panel + step * panelStride + v * span.width));
    if (prefetchStep) {
      LLVM::Prefetch::create(k, sums.back(), /*rw=*/0, /*hint=*/2, /*cache=*/1);
      sums.back() =
          (k.pointer(sums.back(), k.getI8Type()) + *prefetchStep).address;
    }
    Value *sum = sums.begin();
    for (Ptr row : rows) {
      Value a = k.vector.spread(k.load(k.getF32Type(), row + step * rowStride));
      for (Value vector : b) {
        *sum = k.fma(a, vector, *sum);
        ++sum;
      }
    }
  });
}

//===--- The loops around it ----------------------------------------------===//

/// Consecutive rows of one block, to be multiplied by one panel.
struct TiledStrategy::Strip {
  Int batch, blockStart, from, to;
  Size tilesPerBlock;
};

/// The heights of the tiles that finish what whole ones leave of `rows`.
static SmallVector<int64_t> edgeHeights(const Size &rows, int64_t height) {
  if (rows.isStatic())
    return SmallVector<int64_t>(rows.constantTerm() % height ? 1 : 0,
                                rows.constantTerm() % height);
  SmallVector<int64_t> heights;
  for (int64_t part = llvm::bit_floor<uint64_t>(height - 1); part > 0;
       part /= 2)
    heights.push_back(part);
  return heights;
}

void TiledStrategy::emitStrip(Kernel &k, Operation *op, const Strip &strip,
                              Int column, ArrayRef<Span> vectors) const {
  Product product = productOf(op);
  int64_t height = plan::strategyOf(op).getParameters()[0];
  const Memory &weights = k.memoryOf(op->getOperand(1));
  plan::PanelsAttr panels = weights.layout.getPanels();
  Ptr panel = weights.at(panelOf(op, strip.batch, column));
  bool isStreamed = panels && panels.getStreamed();
  if (isStreamed)
    panel.address = k.callRuntime(
        "panel", {k.workspace.address, panel.address, k(panelBytes(op))},
        k.pointerType());

  auto emitTile = [&](Int row, int64_t rows) {
    Tile tile(k, strip.batch, row, column, rows, vectors);
    tile.panelIsPadded = static_cast<bool>(panels);
    // Weights come from far away. The tiles of a block each fetch their share
    // of the next panel, which follows this one in memory.
    if (panels && !isStreamed && rows == height && strip.tilesPerBlock != 1) {
      Size step =
          ceilDiv(panels.getWidth() * sizeof(float), strip.tilesPerBlock);
      Ptr next = k.pointer((panel + panels.getStride()).address, k.getI8Type());
      tile.sums.push_back(
          (next + (row - strip.blockStart) / height * (step * product.depth))
              .address);
      tile.prefetchStep = k(step);
    }
    multiply(op, tile, panel);

    std::vector<Kernel::Piece> pieces;
    for (int64_t r = 0; r < rows; ++r)
      for (auto [v, span] : llvm::enumerate(vectors))
        pieces.push_back(
            {tile.sum(r, v),
             locate(op, strip.batch, row + r, column + v * span.width), span});
    k.finishPieces(pieces);
  };

  State next{strip.to - (strip.to - strip.from) % height};
  k.loop(strip.from, k.wrap(next[0]), height,
         [&](Int row) { emitTile(row, height); });
  for (int64_t rows : edgeHeights(product.rows, height)) {
    Int row = k.wrap(next[0]);
    k.when(row + rows <= strip.to, next, [&] {
      emitTile(row, rows);
      next[0] = row + rows;
    });
  }
}

/// A task is a tile. They are ordered by batch, block of rows, panel and row: a
/// panel stays in cache for a block, and a block for all panels.
Work TiledStrategy::emit(Kernel &k, Operation *op) const {
  Product product = productOf(op);
  int64_t height = plan::strategyOf(op).getParameters()[0];
  int64_t vectors = plan::strategyOf(op).getParameters()[1],
          width = panelWidth(op);

  int64_t rowBytes =
      (product.depth.typical() + 1) * static_cast<int64_t>(sizeof(float));
  int64_t blockRows =
      std::clamp<int64_t>(machine.cacheBytes / 2 / rowBytes, 128, 256);
  Size tiles = ceilDiv(product.rows, height);
  Size blocks = ceilDiv(tiles, llvm::divideCeilSigned(blockRows, height));
  Size perBlock = ceilDiv(tiles, blocks),
       panels = ceilDiv(product.columns, width);

  k.loop(k.begin / perBlock, (k.end - 1) / perBlock + 1, 1, [&](Int index) {
    Int column = index % panels * width, block = index / panels % blocks;
    Int start = block * perBlock * height;
    auto rowOf = [&](Int task) {
      return min(start +
                     min(max(task - index * perBlock, 0), perBlock) * height,
                 product.rows);
    };
    Strip strip{index / panels / blocks, start, rowOf(k.begin), rowOf(k.end),
                perBlock};

    Size whole = floorDiv(product.columns, width) * width;
    if (whole != 0)
      k.when(column < whole, [&] {
        emitStrip(k, op, strip, column, SmallVector<Span>(vectors, k.vector));
      });
    if (whole == product.columns)
      return;
    // The last panel gets an exact tile, or one vector at a time if its width
    // is known only at run time.
    k.when(column >= whole, [&] {
      std::optional<int64_t> rest = (product.columns - whole).asStatic();
      int64_t step = rest.value_or(machine.lanes);
      k.loop(whole, product.columns, step, [&](Int first) {
        SmallVector<Span> spans;
        for (int64_t done = 0; done < step; done += machine.lanes)
          spans.push_back(k.vector.first(product.columns - first - done));
        emitStrip(k, op, strip, first, spans);
      });
    });
  });

  auto cycles = static_cast<int64_t>(stepCycles(height, vectors, machine));
  return {product.batches * blocks * panels * perBlock,
          product.batches * tiles * panels * (product.depth + 4) * cycles};
}

} // namespace onnxc::cpu
