#include "targets/CPU/Strategies/Tiles.h"

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"

namespace onnxc::cpu {

//===--- Choosing a tile --------------------------------------------------===//

/// Each row may need a general register for its pointer.
constexpr int64_t maxTileRows = 8;

/// The cycles of one step of a whole product, with its edges.
static double stepCycles(const Product &product, int64_t rows, int64_t vectors,
                         const Machine &machine) {
  int64_t m = product.rows.typical();
  int64_t n = llvm::divideCeilSigned(product.columns.typical(), machine.lanes);
  auto panel = [&](int64_t width) {
    int64_t whole = m / rows;
    return static_cast<double>(whole) * Tile::stepCycles(rows, width, machine) +
           Tile::stepCycles(m % rows, width, machine);
  };
  int64_t whole = n / vectors;
  return static_cast<double>(whole) * panel(vectors) + panel(n % vectors);
}

static auto fastestTilesFirst(const Product &product, const Machine &machine) {
  auto tiles = Tile::shapes(machine, maxTileRows);
  llvm::stable_sort(tiles, [&](auto a, auto b) {
    return stepCycles(product, a.first, a.second, machine) <
           stepCycles(product, b.first, b.second, machine);
  });
  return tiles;
}

double cyclesInTiles(const Product &product, const Machine &machine) {
  auto [rows, vectors] = fastestTilesFirst(product, machine).front();
  return stepCycles(product, rows, vectors, machine) *
         static_cast<double>((product.batches * product.depth).typical());
}

/// The fewest that leave a slice of a panel with no more than these bytes.
int64_t TiledStrategy::slicesFor(Operation *op, int64_t vectors,
                                 int64_t sliceBytes) const {
  Product product = productOf(op);
  std::optional<int64_t> outer = outerDepthOf(op).asStatic();
  if (!outer || product.rows.typical() <= maxTileRows)
    return 1;
  int64_t wanted = llvm::divideCeilSigned(
      (product.depth * vectors * machine.lanes * sizeof(float)).typical(),
      sliceBytes);
  for (int64_t slices = std::max<int64_t>(std::min(wanted, *outer), 1);
       slices <= 2 * wanted; ++slices)
    if (*outer % slices == 0)
      return slices;
  return 1;
}

std::optional<std::string> TiledStrategy::whyUnsupported(Operation *op) const {
  if (!takesBytes)
    return unlessF32(op);
  if (!multipliesBytes(op))
    return "the operands are not bytes";
  if (!plan::isPackable(op->getOperand(1)) || !productOf(op).depth.isStatic() ||
      !asStatic(shapeOf(op->getOperand(1))))
    return "the weights are not a constant";
  return std::nullopt;
}

/// Weights with a reduced range, of seven bits, spare x86 a third of its work.
static int64_t boundOnWeights(Operation *op) {
  OwnedBytes weights = constantBytes(
      rootOf(op->getOperand(1)).getDefiningOp<graph::ConstantOp>().getValue());
  return llvm::all_of(weights.data,
                      [](char byte) {
                        return std::abs(static_cast<int8_t>(byte)) <= 64;
                      })
             ? 64
             : 128;
}

SmallVector<Parameters> TiledStrategy::variants(Operation *op,
                                                Goal goal) const {
  Product product = productOf(op);
  uint64_t needed = std::max<int64_t>(
      llvm::divideCeilSigned(product.columns.typical(), machine.lanes), 1);
  auto tiles = fastestTilesFirst(product, machine);
  int64_t bound = takesBytes ? boundOnWeights(op) : 0;
  llvm::erase_if(tiles, [&](std::pair<int64_t, uint64_t> tile) {
    if (takesBytes && !ByteProducts(machine, UINT8_MAX, bound)
                           .fits(tile.first, static_cast<int64_t>(tile.second)))
      return true;
    // The last panel is padded to the width of the tile.
    return tile.first > std::max<int64_t>(product.rows.typical(), 1) ||
           tile.second > needed ||
           (goal == Goal::Memory &&
            llvm::alignTo(needed, tile.second) > needed + needed / 32);
  });
  if (takesBytes)
    return llvm::map_to_vector(ArrayRef(tiles).take_front(4), [&](auto tile) {
      return Parameters{tile.first, tile.second, 1, bound};
    });
  if (goal == Goal::Memory)
    return {{tiles.front().first, tiles.front().second, 1}};

  SmallVector<Parameters> all;
  auto add = [&](std::pair<int64_t, int64_t> tile, int64_t sliceBytes) {
    Parameters variant{tile.first, tile.second,
                       slicesFor(op, tile.second, sliceBytes)};
    if (!llvm::is_contained(all, variant))
      all.push_back(variant);
  };
  // The cache is for this slice, the next, and the rows, and another thread of
  // the core may have half of it.
  for (int64_t sliceBytes :
       {machine.cacheBytes / 8, machine.cacheBytes / 3, INT64_MAX / 2})
    add(tiles.front(), sliceBytes);
  for (auto tile : ArrayRef(tiles).take_front(6))
    add(tile, machine.cacheBytes / 8);
  return all;
}

bool TiledStrategy::fits(Operation *op, int64_t rows, int64_t vectors) const {
  return takesBytes ? ByteProducts(machine, UINT8_MAX, parametersOf(op)[3])
                          .fits(rows, vectors)
                    : Tile::fits(machine, rows, vectors);
}

Parameters TiledStrategy::translate(Operation *op, const Machine &other) const {
  Parameters own(parametersOf(op));
  own[1] = own[1] * other.lanes / machine.lanes;
  while (own[0] > 1 && !fits(op, own[0], own[1]))
    --own[0];
  return own;
}

OperandLayout TiledStrategy::panelsIn(Operation *op, Axes order) const {
  bool isBytes = typeOf(op->getOperand(1)).getElementType().isInteger(8);
  return {.order = std::move(order),
          .panelWidth = panelWidth(op),
          .group = isBytes ? ByteProducts::perLane : 1};
}

Size TiledStrategy::linesOf(Operation *op) const {
  OperandLayout panels = layoutOf(op->getOpOperand(1));
  if (panels.group == 1)
    return productOf(op).depth;
  Shape shape = pick(shapeOf(op->getOperand(1)), panels.order);
  shape.pop_back();
  shape.back() = ceilDiv(shape.back(), panels.group);
  return floorDiv(product(shape), productOf(op).batches);
}

int64_t TiledStrategy::rowsPerBlock(Operation *op) const {
  Product product = productOf(op);
  Size rowBytes = floorDiv(typeOf(op->getOperand(0)).getNumBytes(),
                           max(product.batches * product.rows, 1));
  return static_cast<int64_t>(llvm::alignTo(
      std::clamp<int64_t>(machine.cacheBytes / 4 / (rowBytes.typical() + 1), 56,
                          256),
      parametersOf(op)[0]));
}

/// Between slices, the sums of a block wait there.
Size TiledStrategy::workspace(Operation *op) const {
  return parametersOf(op)[2] == 1 ? 0
                                  : min(productOf(op).rows, rowsPerBlock(op)) *
                                        panelWidth(op) * sizeof(float);
}

//===--- The loops --------------------------------------------------------===//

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
  int64_t height = parametersOf(op)[0], slices = parametersOf(op)[2],
          width = panelWidth(op);
  Size depth = floorDiv(linesOf(op), slices);
  const Memory &weights = k.memoryOf(op->getOperand(1));
  int64_t lineBytes = width * byteWidth(weights.base.element) *
                      layoutOf(op->getOpOperand(1)).group;
  std::optional<ByteProducts> bytes;
  if (takesBytes)
    bytes.emplace(machine, UINT8_MAX, parametersOf(op)[3], &k);
  plan::PanelsAttr panels = weights.layout.getPanels();
  Ptr panel = weights.at(panelOf(op, strip.batch, column)),
      waiting = k.workspace;
  bool isStreamed = panels && panels.getStreamed();
  if (isStreamed) {
    panel.address = k.callRuntime(
        "panel",
        {k.workspace.address, panel.address, k(linesOf(op) * lineBytes)},
        k.pointerType());
    waiting = waiting + floorDiv(streamedBytes(op), sizeof(float));
  }

  auto emitTile = [&](Int slice, Int row, int64_t rows) {
    // A packed panel is padded.
    Tile tile =
        panels ? Tile(k, rows, std::ssize(vectors)) : Tile(k, rows, vectors);
    if (bytes)
      tile.takeBytes(*bytes);
    Ptr own = waiting + (row - strip.blockStart) * width;
    tile.when(slice > 0, [&] { tile.load(own, width); });
    // Weights come from far away. The tiles of a block each fetch their share
    // of the next slice, or panel.
    if (panels && !isStreamed && rows == height && height > 1 &&
        strip.tilesPerBlock != 1) {
      Size step = ceilDiv(lineBytes, strip.tilesPerBlock);
      Ptr next = panel + k.wrap(k.select(slice < slices - 1,
                                         (slice + 1) * (depth * width),
                                         k(panels.getStride())));
      tile.prefetch(k.pointer(next.address, k.getI8Type()) +
                        (row - strip.blockStart) / height * (step * depth),
                    step);
    } else if (panels && !isStreamed && rows == 1 &&
               weights.base.element.isInteger(8)) {
      // One row alone has so much to do that it would not keep memory busy.
      constexpr int64_t bytesAhead = 4 << 10;
      tile.prefetch(panel + bytesAhead, lineBytes);
    }
    tile.readsAhead = rows > 1 && depth.typical() * lineBytes > Tile::nearBytes;
    multiply(op, tile,
             {strip.batch, row, column, strip.blockStart, slice, slices},
             panel);

    k.when(slice < slices - 1, [&] { tile.store(own, width); });
    k.when(equal(slice, slices - 1), [&] {
      std::vector<Kernel::Piece> pieces;
      for (int64_t r = 0; r < rows; ++r)
        for (auto [v, span] : llvm::enumerate(vectors))
          pieces.push_back(
              {tile.result(r, v),
               locate(op, strip.batch, row + r, column + v * span.width),
               span});
      k.finishPieces(pieces);
    });
  };

  k.loop(0, slices, 1, [&](Int slice) {
    State next{strip.to - (strip.to - strip.from) % height};
    k.loop(strip.from, k.wrap(next[0]), height,
           [&](Int row) { emitTile(slice, row, height); });
    for (int64_t rows : edgeHeights(product.rows, height)) {
      Int row = k.wrap(next[0]);
      k.when(row + rows <= strip.to, next, [&] {
        emitTile(slice, row, rows);
        next[0] = row + rows;
      });
    }
  });
}

/// A task is a tile. They are ordered by batch, block of rows, panel and row: a
/// panel stays in cache for a block, and a block for all panels.
Work TiledStrategy::emit(Kernel &k, Operation *op) const {
  Product product = productOf(op);
  int64_t height = parametersOf(op)[0], vectors = parametersOf(op)[1],
          width = panelWidth(op);
  Size tiles = ceilDiv(product.rows, height);
  Size blocks = ceilDiv(tiles, rowsPerBlock(op) / height);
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
    beginBlock(k, op, start, min(start + perBlock * height, product.rows));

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

  auto cycles =
      static_cast<int64_t>(Tile::stepCycles(height, vectors, machine));
  return {product.batches * blocks * panels * perBlock,
          product.batches * tiles * panels * (product.depth + 4) * cycles};
}

} // namespace onnxc::cpu
