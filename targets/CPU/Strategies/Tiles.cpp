#include "targets/CPU/Strategies/Tiles.h"

#include "dialects/Graph/Builder.h"
#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"

namespace onnxc::cpu {

//===--- Choosing a tile --------------------------------------------------===//

/// Each row may need a general register for its pointer.
constexpr int64_t maxTileRows = 8;

/// The cycles of one step along K of a whole product, with its edges. A vector
/// of sums takes so many registers.
static double stepCycles(const Product &product, TileShape tile,
                         int64_t registers, const Machine &machine) {
  // No tile should be chosen for dividing a number that is only a guess.
  int64_t m = product.rows.typical();
  if (!product.rows.isStatic() && m > maxTileRows)
    m = std::max(m, Size::middling);
  int64_t n = llvm::divideCeilSigned(product.columns.typical(), machine.lanes);
  auto panel = [&](int64_t vectors) {
    int64_t whole = m / tile.rows;
    return static_cast<double>(whole) *
               stepCycles({tile.rows, vectors * registers}, machine) +
           stepCycles({m % tile.rows, vectors * registers}, machine);
  };
  int64_t whole = n / tile.vectors;
  return static_cast<double>(whole) * panel(tile.vectors) +
         panel(n % tile.vectors);
}

static SmallVector<TileShape> fastestTilesFirst(const Product &product,
                                                const Microkernel &microkernel,
                                                const Machine &machine) {
  if (const auto &runs = microkernel.runs; runs.emit) {
    int64_t rows = std::clamp<int64_t>(product.rows.typical(), 1, runs.rows);
    return {{rows, runs.vectors}, {rows, 1}};
  }
  SmallVector<TileShape> tiles = tileShapes(machine, microkernel, maxTileRows);
  int64_t registers = llvm::divideCeilSigned(microkernel.sumBytes(), 4);
  llvm::stable_sort(tiles, [&](TileShape a, TileShape b) {
    return stepCycles(product, a, registers, machine) <
           stepCycles(product, b, registers, machine);
  });
  return tiles;
}

double cyclesInTiles(const Product &product, const Machine &machine) {
  TileShape best =
      fastestTilesFirst(product, *chooseFloatMicrokernel(machine), machine)
          .front();
  return stepCycles(product, best, /*registers=*/1, machine) *
         static_cast<double>((product.batches * product.kSize).typical());
}

/// The fewest K blocks that leave no more than these bytes of a panel in each.
int64_t TiledStrategy::kBlocksFor(Operation *op, const Microkernel &microkernel,
                                  int64_t vectors, int64_t blockBytes) const {
  Product product = productOf(op);
  std::optional<int64_t> outer = outerKOf(op).asStatic();
  if (!outer || product.rows.typical() <= maxTileRows)
    return 1;
  Size panelBytes = ceilDiv(product.kSize, microkernel.kStep) * vectors *
                    machine.lanes * microkernel.wordBytes();
  int64_t wanted = llvm::divideCeilSigned(panelBytes.typical(), blockBytes);
  for (int64_t blocks = std::max<int64_t>(std::min(wanted, *outer), 1);
       blocks <= 2 * wanted; ++blocks)
    if (*outer % (blocks * microkernel.kStep) == 0)
      return blocks;
  return 1;
}

static const ElementType &elementTypeOf(Value tensor) {
  return *ElementType::find(typeOf(tensor).getElementType());
}

/// The microkernel for the types of an op's operands. In a product of bytes the
/// rows are unsigned and the weights signed.
static std::optional<MicrokernelChoice>
microkernelFor(Operation *op, const Machine &machine,
               const TileVariant &variant = {}) {
  auto typeCode = [](Type type) {
    return static_cast<onnxc_type>(ElementType::find(type)->code);
  };
  auto factor = [&](unsigned operand) {
    return Factor{typeCode(
        variant.rowBits ? precisionOf(op)
                        : typeOf(op->getOperand(operand)).getElementType())};
  };
  Factors factors =
      multipliesBytes(op)
          ? Factors{{variant.rowBits ? ONNXC_INT16 : ONNXC_UINT8, UINT8_MAX},
                    {ONNXC_INT8, variant.weightBound.value_or(-INT8_MIN)}}
          : Factors{factor(0), factor(1)};
  return chooseMicrokernel(machine, factors);
}

MicrokernelChoice TiledStrategy::microkernelOf(Operation *op) const {
  return *microkernelFor(op, machine, tileOf(op));
}

/// Only packing can put the factors of a word side by side.
static bool canPackWords(Operation *op, const Product &product) {
  return plan::isPackable(op->getOperand(1)) && product.kSize.isStatic() &&
         asStatic(shapeOf(op->getOperand(1)));
}

std::optional<std::string> TiledStrategy::whyUnsupported(Operation *op) const {
  if (multipliesBytes(op) != takesBytes)
    return takesBytes ? "the operands are not bytes" : "the operands are bytes";
  std::optional<MicrokernelChoice> choice = microkernelFor(op, machine);
  if (!choice)
    return formatv("no microkernel multiplies {0} by {1}",
                   elementTypeOf(op->getOperand(0)).name,
                   elementTypeOf(op->getOperand(1)).name);
  if ((*choice)->kStep > 1 && !canPackWords(op, productOf(op)))
    return "the weights are not a constant";
  return std::nullopt;
}

bool TiledStrategy::gainsBy16Bits(Operation *op,
                                  const TileVariant &variant) const {
  if (!mayCopyRows(op) || !canPackWords(op, productOf(op)))
    return false;
  if (Type half = precisionOf(op);
      !takesBytes &&
      (!half || typeOf(rootOf(op->getOperand(1))).getElementType() != half))
    return false;
  TileVariant other = variant;
  other.rowBits = 16;
  std::optional<MicrokernelChoice> choice = microkernelFor(op, machine, other);
  return choice && costOf(**choice, machine) <
                       costOf(**microkernelFor(op, machine, variant), machine);
}

/// Widening a bf16 takes two instructions, which a tile of f32 has no room for.
bool TiledStrategy::gainsByWidening(Operation *op,
                                    const TileVariant &variant) const {
  Product product = productOf(op);
  return typeOf(rootOf(op->getOperand(1))).getElementType().isBF16() &&
         !variant.rowBits && !machine.isBare() && canPackWords(op, product) &&
         product.rows.typical() >= 6 * variant.rows;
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

SmallVector<Variant> TiledStrategy::variants(Operation *op, Goal goal) const {
  TileVariant common;
  if (takesBytes)
    common.weightBound = boundOnWeights(op);
  SmallVector<Variant> all = variantsLike(common, op, goal);
  if (gainsBy16Bits(op, common)) {
    common.rowBits = 16;
    SmallVector<Variant> better = variantsLike(common, op, goal);
    all.insert(all.begin(), better.begin(), better.end());
  }
  return all;
}

/// Those that take their microkernel from `common`.
SmallVector<Variant> TiledStrategy::variantsLike(const TileVariant &common,
                                                 Operation *op,
                                                 Goal goal) const {
  Product product = productOf(op);
  const Microkernel &microkernel = **microkernelFor(op, machine, common);

  SmallVector<TileShape> tiles =
      fastestTilesFirst(product, microkernel, machine);
  int64_t needed = std::max<int64_t>(
      llvm::divideCeilSigned(product.columns.typical(), machine.lanes), 1);
  llvm::erase_if(tiles, [&](TileShape tile) {
    // The last panel is padded to the width of the tile.
    int64_t padded =
        llvm::divideCeilSigned(needed, tile.vectors) * tile.vectors;
    return tile.rows > std::max<int64_t>(product.rows.typical(), 1) ||
           tile.vectors > needed ||
           (goal == Goal::Memory && padded > needed + needed / 32);
  });

  SmallVector<Variant> all;
  auto add = [&](TileShape tile, std::optional<int64_t> blockBytes = {}) {
    TileVariant variant = common;
    variant.rows = tile.rows;
    variant.vectors = tile.vectors;
    if (blockBytes)
      variant.kBlocks = kBlocksFor(op, microkernel, tile.vectors, *blockBytes);
    if (!llvm::is_contained(all, Variant(variant)))
      all.push_back(variant);
  };
  if (takesBytes) {
    // Weights that are widened as they are loaded want more rows to share them.
    if (common.rowBits)
      std::ranges::stable_partition(tiles, [](TileShape tile) {
        return tile.vectors > 1 && tile.rows >= 2 * tile.vectors;
      });
    for (TileShape tile : ArrayRef(tiles).take_front(4))
      add(tile);
  } else if (goal == Goal::Memory) {
    add(tiles.front());
  } else {
    // A K block in the L1 cache spares the bandwidth of the L2 cache, which
    // another thread of the core may share. It must be long enough to repay
    // storing the sums.
    constexpr int64_t leastSteps = 192;
    int64_t vectors = tiles.front().vectors;
    if (vectors * machine.lanes * microkernel.wordBytes() * leastSteps <=
            Tile::l1Bytes &&
        kBlocksFor(op, microkernel, vectors, Tile::l1Bytes) > 1)
      add(tiles.front(), Tile::l1Bytes);
    // Otherwise half of the L2 cache holds this K block, the next one and the
    // rows.
    add(tiles.front(), machine.cacheBytes / 8);
    add(tiles.front(), machine.cacheBytes / 3);
    add(tiles.front());
    for (TileShape tile : ArrayRef(tiles).take_front(6))
      add(tile, machine.cacheBytes / 8);
    if (TileVariant first = *all.front().as<TileVariant>();
        gainsByWidening(op, first)) {
      first.rowsPerPacking = 256;
      all.insert(all.begin(), first);
    }
  }
  return all;
}

bool TiledStrategy::fits(Operation *op, const TileVariant &variant) const {
  return (*microkernelFor(op, machine, variant))
      ->fits(machine, variant.rows, variant.vectors);
}

/// The tile covers the same panel, with as many of its rows as fit.
Variant TiledStrategy::translate(Operation *op, const Variant &planned,
                                 const Machine &plannedFor) const {
  TileVariant own = *planned.as<TileVariant>();
  own.vectors = own.vectors * plannedFor.lanes / machine.lanes;
  while (own.rows > 1 && !fits(op, own))
    --own.rows;
  return own;
}

OperandLayout TiledStrategy::panelsIn(Operation *op, Axes order) const {
  return {.order = std::move(order),
          .panelWidth = panelWidth(op),
          .group = microkernelOf(op)->kStep};
}

OperandLayout TiledStrategy::filterPanels(Operation *op) const {
  Axes order{0}; // [G, M, C, window...] as [G, window..., C, M]
  llvm::append_range(order,
                     axesBetween(3, typeOf(op->getOperand(1)).getRank()));
  order.append({2, 1});
  return panelsIn(op, order);
}

Size TiledStrategy::linesOf(Operation *op) const {
  OperandLayout panels = layoutOf(op->getOpOperand(1));
  if (panels.group == 1)
    return productOf(op).kSize;
  Shape shape = pick(shapeOf(op->getOperand(1)), panels.order);
  shape.pop_back();
  shape.back() = ceilDiv(shape.back(), panels.group);
  return floorDiv(product(shape), productOf(op).batches);
}

/// The products that read one tensor share its copy. If they are its only
/// users, the kernel that makes the tensor writes that copy instead.
static Value copyOfRows(Operation *op, Type type) {
  Value rows = op->getOperand(0);
  for (Operation *user : rows.getUsers())
    if (isa<graph::CastOp>(user) && user->getBlock() == op->getBlock() &&
        user->isBeforeInBlock(op) &&
        typeOf(user->getResult(0)).getElementType() == type)
      return user->getResult(0);
  graph::Builder b(op);
  return graph::CastOp::create(b, graph::withElementType(rows.getType(), type),
                               rows);
}

/// A tile reads its rows one element at a time, which is too slow a way to
/// convert them. So they are first copied, in the type of the microkernel.
void TiledStrategy::prepare(Operation *op) const {
  graph::Builder b(op);
  graph::Expr rows = b(op->getOperand(0));
  Type stored = typeOf(rootOf(rows)).getElementType();
  if (!tileOf(op).rowBits) {
    if (stored != rows.elementType())
      op->setOperand(0, rows.cast(stored).cast(rows.elementType()));
  } else if (takesBytes) {
    op->setOperand(0, copyOfRows(op, b.getI16Type()));
  } else if (stored != precisionOf(op) ||
             !Value(rows).getDefiningOp<graph::WidenOp>()) {
    op->setOperand(0, graph::WidenOp::create(b, Value(rows).getType(),
                                             copyOfRows(op, precisionOf(op))));
  }
}

int64_t TiledStrategy::rowsPerBlock(Operation *op) const {
  if (std::optional<int64_t> rows = tileOf(op).rowsPerPacking)
    return llvm::divideCeilSigned(*rows, tileOf(op).rows) * tileOf(op).rows;
  // With no cache, a block need only repay starting a panel.
  if (machine.isBare())
    return llvm::divideCeilSigned(int64_t{16}, tileOf(op).rows) *
           tileOf(op).rows;
  Product product = productOf(op);
  Size rowBytes = floorDiv(typeOf(op->getOperand(0)).getNumBytes(),
                           max(product.batches * product.rows, 1));
  return static_cast<int64_t>(llvm::alignTo(
      std::clamp<int64_t>(machine.cacheBytes / 4 / (rowBytes.typical() + 1), 56,
                          256),
      tileOf(op).rows));
}

/// By default it is a K block of a panel, widened.
Size TiledStrategy::ownWorkspace(Operation *op) const {
  if (!tileOf(op).rowsPerPacking)
    return 0;
  return floorDiv(linesOf(op), tileOf(op).kBlocks) * panelWidth(op) *
         sizeof(float);
}

/// What it returns has only the lines of this K block.
Ptr TiledStrategy::beginKBlock(Kernel &k, Operation *op, const Place &place,
                               Ptr panel) const {
  if (!tileOf(op).rowsPerPacking)
    return panel;
  Size count = floorDiv(linesOf(op), place.kBlocks) * panelWidth(op);
  Int first = place.kBlock * count;
  Ptr widened = k.workspace;
  if (k.memoryOf(op->getOperand(1)).layout.getPanels().getStreamed())
    widened = widened + floorDiv(streamedBytes(op), sizeof(float));
  State none;
  k.unrolled(floorDiv(count, k.vector.width), 4, none, [&](Int v) {
    k.vector.store(k.vector.load(panel + first + v * k.vector.width),
                   widened + v * k.vector.width);
  });
  return widened + (0 - first);
}

/// The workspace holds the sums of a block of rows between K blocks.
Size TiledStrategy::workspace(Operation *op) const {
  if (tileOf(op).kBlocks == 1)
    return ownWorkspace(op);
  return partialSumsAt(op) + min(productOf(op).rows, rowsPerBlock(op)) *
                                 panelWidth(op) * microkernelOf(op)->sumBytes();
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

/// Fetches the lines that a tile's epilogue will touch while it multiplies.
void TiledStrategy::prefetchResult(Kernel &k, Operation *op, const Place &place,
                                   int64_t rows) const {
  int64_t width = panelWidth(op);
  for (const Memory *tensor : coldEpilogueTensors(k, op)) {
    int64_t perLine = cacheLine / byteWidth(tensor->base.element);
    for (int64_t r = 0; r < rows; ++r) {
      Ptr start =
          tensor->at(locate(op, place.batch, place.row + r, place.column));
      for (int64_t end = perLine; end < width + perLine; end += perLine)
        prefetchLine(k, start + (std::min(end, width) - 1), /*isUrgent=*/true);
    }
  }
}

void TiledStrategy::emitStrip(Kernel &k, Operation *op, const Strip &strip,
                              Int column, ArrayRef<Span> vectors) const {
  Product product = productOf(op);
  int64_t height = tileOf(op).rows, kBlocks = tileOf(op).kBlocks,
          width = panelWidth(op);
  MicrokernelChoice choice = microkernelOf(op);
  Size lines = floorDiv(linesOf(op), kBlocks);
  const Memory &weights = k.memoryOf(op->getOperand(1));
  int64_t lineLength = width * layoutOf(op->getOpOperand(1)).group,
          lineBytes = lineLength * byteWidth(weights.base.element);
  plan::PanelsAttr panels = weights.layout.getPanels();
  Ptr panel = weights.at(panelOf(op, strip.batch, column));
  Ptr partialSums =
      k.pointer(k.workspace.address,
                ElementType::find(choice->sumType)->get(k.getContext())) +
      floorDiv(partialSumsAt(op), choice->sumBytes());
  bool isStreamed = panels && panels.getStreamed();
  if (isStreamed) {
    panel.address = k.callRuntime(
        "panel",
        {k.workspace.address, panel.address, k(linesOf(op) * lineBytes)},
        k.pointerType());
    partialSums = partialSums + floorDiv(streamedBytes(op), choice->sumBytes());
  }

  Ptr current;
  auto emitTile = [&](Int kBlock, Int row, int64_t rows) {
    // A packed panel is padded.
    SmallVector<Span> whole(vectors.size(), k.vector);
    Tile tile(k, choice, rows,
              panels || tileOf(op).rowsPerPacking ? whole : vectors);
    Ptr own = partialSums + (row - strip.blockStart) * width;
    tile.when(kBlock > 0, [&] { tile.load(own, width); });
    // Weights come from main memory. The tiles of a block each prefetch their
    // share of the next K block, or of the next panel.
    bool prefetches =
        panels && !isStreamed &&
        (!tileOf(op).rowsPerPacking || isHalf(weights.base.element));
    if (prefetches && rows == height && height > 1 &&
        strip.tilesPerBlock != 1) {
      Size step = ceilDiv(lineBytes, strip.tilesPerBlock);
      Ptr next = panel + k.wrap(k.select(kBlock < kBlocks - 1,
                                         (kBlock + 1) * (lines * lineLength),
                                         k(panels.getStride())));
      tile.prefetch(k.pointer(next.address, k.getI8Type()) +
                        (row - strip.blockStart) / height * (step * lines),
                    step);
    } else if (prefetches && rows == 1 && weights.base.element.isInteger(8)) {
      // Bytes take so much arithmetic that the loads of a single row would not
      // keep memory busy.
      constexpr int64_t bytesAhead = 8 << 10;
      tile.prefetch(panel + bytesAhead, lineBytes);
    }
    tile.readsAhead =
        rows > 1 && lines.typical() * lineLength * byteWidth(current.element) >
                        Tile::l1Bytes;
    Place place{strip.batch, row, column, strip.blockStart, kBlock, kBlocks};
    if (rows == height && rows > 1)
      k.when(equal(kBlock, kBlocks - 1),
             [&] { prefetchResult(k, op, place, rows); });
    multiply(op, tile, place, current);

    k.when(kBlock < kBlocks - 1, [&] { tile.store(own, width); });
    k.when(equal(kBlock, kBlocks - 1), [&] {
      std::vector<Kernel::Piece> pieces;
      for (int64_t r = 0; r < rows; ++r) {
        Int exists = isInResult(k, op, strip.batch, row + r);
        std::vector<Kernel::Piece> ofRow;
        for (auto [v, span] : llvm::enumerate(vectors))
          (exists.known() ? pieces : ofRow)
              .push_back(
                  {tile.sum(r, v),
                   locate(op, strip.batch, row + r, column + v * span.width),
                   span});
        k.when(exists, [&] { k.finishPieces(ofRow); });
      }
      k.finishPieces(pieces);
    });
  };

  k.loop(0, kBlocks, 1, [&](Int kBlock) {
    current = beginKBlock(
        k, op,
        {strip.batch, strip.from, column, strip.blockStart, kBlock, kBlocks},
        panel);
    State next{strip.to - (strip.to - strip.from) % height};
    k.loop(strip.from, k.wrap(next[0]), height,
           [&](Int row) { emitTile(kBlock, row, height); });
    for (int64_t rows : edgeHeights(product.rows, height)) {
      Int row = k.wrap(next[0]);
      k.when(row + rows <= strip.to, next, [&] {
        emitTile(kBlock, row, rows);
        next[0] = row + rows;
      });
    }
  });
}

/// A task is a tile. They are ordered by batch, block of rows, panel and row: a
/// panel stays in cache for a block, and a block for all panels.
Work TiledStrategy::emit(Kernel &k, Operation *op) const {
  Product product = productOf(op);
  int64_t height = tileOf(op).rows, vectors = tileOf(op).vectors,
          width = panelWidth(op);
  Size tiles = ceilDiv(product.rows, height);
  Size blocks = ceilDiv(tiles, rowsPerBlock(op) / height);
  Size perBlock = ceilDiv(tiles, blocks),
       panels = ceilDiv(product.columns, width);

  k.loop(k.begin / perBlock, (k.end - 1) / perBlock + 1, 1, [&](Int index) {
    Int column = index % panels * width, pair = index / panels;
    Int block = interleavesBatches() ? pair / product.batches : pair % blocks,
        batch = interleavesBatches() ? pair % product.batches : pair / blocks;
    Int start = block * perBlock * height;
    auto rowOf = [&](Int task) {
      return min(start +
                     min(max(task - index * perBlock, 0), perBlock) * height,
                 product.rows);
    };
    Strip strip{batch, start, rowOf(k.begin), rowOf(k.end), perBlock};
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

  auto cycles = static_cast<int64_t>(stepCycles({height, vectors}, machine));
  return {product.batches * blocks * panels * perBlock,
          product.batches * tiles * panels * (product.kSize + 4) * cycles};
}

} // namespace onnxc::cpu
