// A product by weights of a few bits. Each lane of a panel's line is a word of
// codes of one column, so the weights are read once, as they are stored, and
// nothing is ever summed across lanes.
//
// Either the codes are decoded to floats, or the rows are rounded to bytes, a
// block at a time, and multiplied by the codes themselves. A few rows decode
// the codes in registers. Many rows share a panel that is unpacked once.

#include "targets/CPU/Strategies/BlockMatMul.h"
#include "targets/CPU/Strategies/RoundedRows.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"
#include "targets/Common/BlockWeights.h"

#include <numeric>

namespace onnxc::cpu {

using graph::BlockMatMulOp;

static bool canRoundRows(BlockMatMulOp op) {
  return op.getBlockSize() % RoundedRows::roundedTogether == 0;
}

static bool roundsRows(BlockMatMulOp op) {
  return op.getAccuracy() == 4 && canRoundRows(op);
}

/// Codes are packed in words of so many bytes.
constexpr int64_t bytesPerWord = 4;

/// The microkernel for rows that are rounded to bytes. The codes are unsigned.
static MicrokernelChoice byteMicrokernelOf(BlockMatMulOp op,
                                           const Machine &machine) {
  Factors factors{.lhs = {ONNXC_INT8, INT8_MAX},
                  .rhs = {ONNXC_UINT8, (int64_t{1} << op.getBits()) - 1}};
  return *chooseMicrokernel(machine, factors, /*kStep=*/bytesPerWord);
}

bool isFasterRounded(BlockMatMulOp op, const Machine &machine) {
  return !byteMicrokernelOf(op, machine)->isPortable() && canRoundRows(op) &&
         !unlessCodesAreConstant(op);
}

/// The scale and the zero point of a block, for each vector of a panel.
static SmallVector<BlockWeights>
weightsOf(Kernel &k, BlockMatMulOp op, Int block, Int column, int64_t vectors) {
  return llvm::map_to_vector(llvm::seq(vectors), [&](int64_t v) {
    Int first = column + v * k.vector.width;
    return BlockWeights(k, op, block, first,
                        k.vector.first(k(shapeOf(op).back()) - first));
  });
}

/// The four codes in each word for one step: one from each of its bytes.
static Value codesOfStep(Kernel &k, BlockMatMulOp op, Value words,
                         int64_t step) {
  int64_t bits = op.getBits();
  return Formula(k, words) >> step * bits &
         ((int64_t{1} << bits) - 1) * 0x01010101;
}

namespace {

class BlockStrategy : public TiledStrategy {
public:
  BlockStrategy(StringRef name, int priority, const Machine &machine)
      : TiledStrategy(name, BlockMatMulOp::getOperationName(), priority,
                      machine) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessCodesAreConstant(op);
  }

  StringRef microkernelNameOf(Operation *anchor) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    return (roundsRows(op) ? byteMicrokernelOf(op, machine) : microkernelOf(op))
        ->name;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand.getOperandNumber() == 0)
      return {};
    bool isCodes = operand.getOperandNumber() == 1;
    return {.order = {0, 1},
            .panelWidth = panelWidth(operand.getOwner()),
            .group = isCodes ? bytesPerWord : 1};
  }

  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }
  std::optional<Size> workspaceToStream(Operation *) const override {
    return std::nullopt;
  }

protected:
  /// The tile's own sums are f32, even if each block is summed in integers.
  MicrokernelChoice microkernelOf(Operation *) const override {
    return chooseFloatMicrokernel(machine);
  }
  Product productOf(Operation *op) const override {
    return MatMulAxes(op).product;
  }
  Size outerKOf(Operation *op) const override {
    return cast<BlockMatMulOp>(op).getBlocks();
  }
  Point panelOf(Operation *, Int, Int column) const override {
    return {{{1}, column}};
  }
  Point locate(Operation *op, Int, Int row, Int column) const override {
    MatMulAxes axes(op);
    return {{axes.rows, row}, {{axes.column}, {column, 1}}};
  }

  Size ownWorkspace(Operation *anchor) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    return roundsRows(op) ? RoundedRows::bytesFor(
                                op, min(productOf(op).rows, rowsPerBlock(op)))
                          : 0;
  }

  /// If all codes have one zero point, its term is finished with the rows.
  void beginBlock(Kernel &k, Operation *anchor, Int from,
                  Int to) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    if (!roundsRows(op))
      return;
    int64_t offset = byteMicrokernelOf(op, machine)->unsignedRhsOffset -
                     (1 << (op.getBits() - 1));
    RoundedRows(k, op).fill(from, to,
                            op.getZeros() ? 1 : static_cast<double>(offset));
  }

  /// A line of a panel has a word of codes for each column.
  Ptr lineOf(Kernel &k, BlockMatMulOp op, Ptr panel, Int block,
             Int word) const {
    int64_t wordsPerBlock = op.getBlockSize() / BlockWeights::codesPerWord(op);
    return k.pointer(panel.address, k.getI32Type()) +
           (block * wordsPerBlock + word) * panelWidth(op);
  }

  /// Gives the codes of a vector of columns, so many steps after a word.
  using Codes =
      function_ref<Value(Int firstWord, int64_t step, int64_t vector)>;
  void addAsBytes(BlockMatMulOp op, Tile &tile, const Place &place, Int block,
                  Codes codes) const;
};

} // namespace

/// sum (code - zero) * byte  =  sum code * byte  -  zero * sum byte
void BlockStrategy::addAsBytes(BlockMatMulOp op, Tile &tile, const Place &place,
                               Int block, Codes codes) const {
  Kernel &k = tile.k;
  RoundedRows rows(k, op);
  int64_t perWord = BlockWeights::codesPerWord(op),
          vectors = tile.vectorCount(),
          together = std::gcd<int64_t>(op.getBlockSize(), 32);
  MicrokernelChoice choice = byteMicrokernelOf(op, machine);
  Int firstRow = place.row - place.blockStart;

  State totals(tile.height * vectors,
               k.vector.spread(k.integer(k.getI32Type(), 0)));
  tile.loop(0, op.getBlockSize() / together, totals, [&](Int part) {
    Ptr start = rows.bytesOf(firstRow, block) + part * together;
    auto fourBytes = [&](int64_t step, int64_t r) {
      return k.load(k.getI32Type(), start + (r * RoundedRows::bytesPerRow(op) +
                                             step * bytesPerWord));
    };
    auto fourCodes = [&](int64_t step, int64_t v) {
      return codes(part * (together / perWord), step, v);
    };
    Accumulators sums(k, choice, tile.height, vectors);
    sums.start();
    sums.add({together / bytesPerWord, fourBytes, fourCodes});
    sums.finish();
    for (auto [total, more] : llvm::zip(totals, sums.values))
      total = k.make<arith::AddIOp>(total, more);
  });

  SmallVector<BlockWeights> weights =
      weightsOf(k, op, block, place.column, vectors);
  for (int64_t r = 0; r < tile.height; ++r) {
    auto number = [&](int64_t i) {
      Ptr at = rows.scaleOf(firstRow, block) +
               (r * RoundedRows::bytesPerRow(op) / 4 + i);
      return Formula(k, k.vector.spread(k.load(k.getF32Type(), at)));
    };
    for (auto [v, own] : llvm::enumerate(weights)) {
      Formula sum = Formula(k, totals[r * vectors + v])
                        .to<arith::SIToFPOp>(k.getF32Type());
      Formula centered =
          op.getZeros() ? (own.zero.like(choice->unsignedRhsOffset) - own.zero)
                              .fma(number(1), sum)
                        : sum + number(1);
      tile.sum(r, v) =
          (centered * number(0)).fma(own.scale, Formula(k, tile.sum(r, v)));
    }
  }
}

namespace {

/// Decodes the weights in registers.
class BlockTiles : public BlockStrategy {
public:
  explicit BlockTiles(const Machine &machine,
                      StringRef name = "block_matmul.tiles", int priority = 10)
      : BlockStrategy(name, priority, machine) {}

  /// Tiles are tall, because the weights are decoded once for all rows.
  SmallVector<Variant> variants(Operation *op, Goal) const override {
    SmallVector<Variant> all;
    int64_t usual = machine.registers > 16 ? 2 : 1;
    for (int64_t vectors : {usual, usual + 1}) {
      TileVariant tile{
          .rows = std::clamp<int64_t>(productOf(op).rows.typical(), 1, 8),
          .vectors = vectors};
      while (tile.rows > 1 && !fits(op, tile))
        --tile.rows;
      all.push_back(tile);
    }
    return all;
  }

private:
  /// With bytes each sum needs a second register, for the block under way.
  bool fits(Operation *op, const TileVariant &tile) const override {
    return (roundsRows(cast<BlockMatMulOp>(op))
                ? 2 * (tile.rows + 1) * tile.vectors + 4
                : (tile.rows + 4) * tile.vectors + 2) <= machine.registers;
  }

  SmallVector<Value> loadWords(BlockMatMulOp op, Tile &tile, Ptr panel,
                               Int block, Int word) const {
    Kernel &k = tile.k;
    Ptr line = lineOf(k, op, panel, block, word);
    tile.lookAhead(line, panelWidth(op));
    return llvm::map_to_vector(llvm::seq(tile.vectorCount()), [&](int64_t v) {
      return k.vector.load(line + v * k.vector.width);
    });
  }

  void addAsFloats(BlockMatMulOp op, Tile &tile, const Place &place, Ptr panel,
                   Int block) const {
    Kernel &k = tile.k;
    MatMulAxes axes(op);
    const Memory &lhs = k.memoryOf(op.getLhs());
    int64_t perWord = BlockWeights::codesPerWord(op);
    SmallVector<BlockWeights> weights =
        weightsOf(k, op, block, place.column, tile.vectorCount());
    tile.loop(0, op.getBlockSize() / perWord, [&](Int word) {
      SmallVector<Value> codes = loadWords(op, tile, panel, block, word);
      Int first = block * op.getBlockSize() + word * perWord;
      auto element = [&](int64_t i, int64_t r) {
        Ptr row = lhs.at({{axes.rows, place.row + r}, {{axes.column}, first}});
        return k.load(k.getF32Type(), row + lhs.stride(axes.column) * i);
      };
      auto decoded = [&](int64_t i, int64_t v) -> Value {
        return weights[v].decode(codes[v], i);
      };
      tile.accumulate({perWord, element, decoded});
    });
  }

  void multiply(Operation *anchor, Tile &tile, const Place &place,
                Ptr panel) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    int64_t stepsPerWord = 8 / op.getBits();
    tile.loop(0, op.getBlocks(), [&](Int block) {
      constexpr int64_t scalesAhead = 32;
      if (tile.height == 1 && !machine.isBare())
        prefetchLine(
            tile.k, tile.k.memoryOf(op.getScales())
                        .at({{{0}, block + scalesAhead}, {{1}, place.column}}));
      if (!roundsRows(op))
        return addAsFloats(op, tile, place, panel, block);
      SmallVector<Value> words;
      addAsBytes(
          op, tile, place, block, [&](Int first, int64_t step, int64_t v) {
            if (step % stepsPerWord == 0 && v == 0)
              words = loadWords(op, tile, panel, block,
                                first + step / stepsPerWord);
            return codesOfStep(tile.k, op, words[v], step % stepsPerWord);
          });
    });
  }
};

/// The same for one row, on the panels of a kernel for many.
class BlockVector : public BlockTiles {
public:
  explicit BlockVector(const Machine &machine)
      : BlockTiles(machine, "block_matmul.vector", /*priority=*/20) {}

  Limit limit(Operation *op) const override {
    return {"rows", productOf(op).rows, 1};
  }
  SmallVector<Variant> variants(Operation *, Goal) const override {
    return {TileVariant{.vectors = 2}, TileVariant{.vectors = 1}};
  }
  std::optional<Variant> fastPathVariant(Operation *, const Variant &general,
                                         Goal) const override {
    if (std::optional<TileVariant> tile = general.as<TileVariant>();
        tile && tile->rowsPerPacking)
      return TileVariant{.vectors = tile->vectors};
    return std::nullopt;
  }
};

/// Unpacks each K block of a panel into the workspace, as floats or as a byte
/// for each code, and runs an ordinary tile over that.
class BlockPanels : public BlockStrategy {
public:
  explicit BlockPanels(const Machine &machine)
      : BlockStrategy("block_matmul.panels", /*priority=*/15, machine) {}

  std::optional<std::string> whyUnprofitable(Operation *op,
                                             Goal goal) const override {
    if (goal == Goal::Memory || machine.isBare())
      return "an unpacked panel takes more memory";
    if (provedAtMost(productOf(op).rows, 8))
      return "too few rows would share an unpacked panel";
    return std::nullopt;
  }

  SmallVector<Variant> variants(Operation *anchor, Goal) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    constexpr TileShape forBytes[] = {{4, 3}, {5, 2}, {4, 2},
                                      {2, 2}, {2, 1}, {1, 1}},
                        forFloats[] = {{8, 3}, {4, 3}, {6, 2},
                                       {4, 2}, {4, 1}, {1, 1}};
    SmallVector<Variant> all;
    for (auto [rows, vectors] :
         roundsRows(op) ? ArrayRef(forBytes) : ArrayRef(forFloats)) {
      TileVariant tile{.rows = rows,
                       .vectors = vectors,
                       .kBlocks =
                           kBlocksFor(op, *microkernelOf(op), vectors,
                                      Tile::l1Bytes * (roundsRows(op) ? 3 : 1)),
                       .rowsPerPacking = roundsRows(op) ? 128 : 256};
      if (all.size() < 3 &&
          (rows == 1 || (vectors <= machine.panelVectors && fits(op, tile))))
        all.push_back(tile);
    }
    return all;
  }

private:
  /// With bytes, the floats are touched once in a block, and need no registers.
  bool fits(Operation *anchor, const TileVariant &tile) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    return (roundsRows(op) ? byteMicrokernelOf(op, machine) : microkernelOf(op))
        ->fits(machine, tile.rows, tile.vectors);
  }

  int64_t blocksPerKBlock(BlockMatMulOp op) const {
    return op.getBlocks() / tileOf(op).kBlocks;
  }
  /// The lines that a word of codes is unpacked into.
  static int64_t linesPerWord(BlockMatMulOp op) {
    return BlockWeights::codesPerWord(op) / (roundsRows(op) ? bytesPerWord : 1);
  }
  static int64_t linesPerBlock(BlockMatMulOp op) {
    return op.getBlockSize() / (roundsRows(op) ? bytesPerWord : 1);
  }
  /// The unpacked lines follow the rounded rows.
  Size unpackedAt(Operation *op) const {
    return ceilDiv(BlockStrategy::ownWorkspace(op), cacheLine) * cacheLine;
  }
  Size ownWorkspace(Operation *anchor) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    return unpackedAt(op) + blocksPerKBlock(op) * linesPerBlock(op) *
                                panelWidth(op) * bytesPerWord;
  }

  Ptr beginKBlock(Kernel &k, Operation *anchor, const Place &place,
                  Ptr panel) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    int64_t blocks = blocksPerKBlock(op), width = panelWidth(op),
            words = linesPerBlock(op) / linesPerWord(op);
    Ptr unpacked = k.pointer(
        (k.pointer(k.workspace.address, k.getI8Type()) + unpackedAt(op))
            .address,
        roundsRows(op) ? Type(k.getI32Type()) : k.getF32Type());
    k.loop(0, blocks, 1, [&](Int own) {
      Int block = place.kBlock * blocks + own;
      SmallVector<BlockWeights> weights =
          weightsOf(k, op, block, place.column, tileOf(op).vectors);
      State none;
      k.unrolled(words, roundsRows(op) ? 4 : 1, none, [&](Int word) {
        Ptr line = lineOf(k, op, panel, block, word),
            to = unpacked + (own * words + word) * (linesPerWord(op) * width);
        // The next K block, or the next panel, follows this one in memory.
        for (int64_t column = 0; column < width;
             column += cacheLine / bytesPerWord)
          prefetchLine(k, line + (blocks * words * width + column));
        for (auto [v, ofVector] : llvm::enumerate(weights)) {
          Value codes = k.vector.load(line + v * k.vector.width);
          for (int64_t i : llvm::seq(linesPerWord(op)))
            k.vector.store(roundsRows(op) ? codesOfStep(k, op, codes, i)
                                          : Value(ofVector.decode(codes, i)),
                           to + (i * width + v * k.vector.width));
        }
      });
    });
    return unpacked;
  }

  void multiply(Operation *anchor, Tile &tile, const Place &place,
                Ptr unpacked) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    Kernel &k = tile.k;
    int64_t blocks = blocksPerKBlock(op), width = panelWidth(op);
    if (roundsRows(op))
      return tile.loop(0, blocks, [&](Int own) {
        Ptr lines = unpacked + own * (linesPerBlock(op) * width);
        addAsBytes(op, tile, place, place.kBlock * blocks + own,
                   [&](Int first, int64_t step, int64_t v) {
                     return k.vector.load(
                         lines + (first * linesPerWord(op) + step) * width +
                         v * k.vector.width);
                   });
      });
    MatMulAxes axes(op);
    const Memory &lhs = k.memoryOf(op.getLhs());
    int64_t steps = blocks * op.getBlockSize();
    auto rows = llvm::map_to_vector(llvm::seq(tile.height), [&](int64_t r) {
      return lhs.at(
          {{axes.rows, place.row + r}, {{axes.column}, place.kBlock * steps}});
    });
    tile.readsAhead = steps * width * bytesPerWord > Tile::l1Bytes;
    tile.accumulate(rows, lhs.stride(axes.column), unpacked, width, steps);
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createBlockMatMulTiles(const Machine &machine) {
  return std::make_unique<BlockTiles>(machine);
}

std::unique_ptr<CpuStrategy> createBlockMatMulVector(const Machine &machine) {
  return std::make_unique<BlockVector>(machine);
}

std::unique_ptr<CpuStrategy> createBlockMatMulPanels(const Machine &machine) {
  return std::make_unique<BlockPanels>(machine);
}

} // namespace onnxc::cpu
