// A product by weights of a few bits. Each lane of a panel's line is a word of
// codes of one column, so the weights are read once, as they are stored, and
// nothing is ever summed across lanes.
//
// Either the codes are decoded to floats, or the rows are rounded to bytes, a
// block at a time, and multiplied by the codes themselves.

#include "targets/CPU/Strategies/BlockMatMul.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"
#include "targets/Common/BlockWeights.h"

#include <numeric>

namespace onnxc::cpu {

using graph::BlockMatMulOp;

/// The elements that are rounded at once. They fill whole words of codes.
constexpr int64_t roundedTogether = 16;

static bool canRoundRows(BlockMatMulOp op) {
  return op.getBlockSize() % roundedTogether == 0;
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

namespace {

/// A block of rows, rounded to bytes in the workspace. The first cache line
/// records which block it is. Each block along K is followed by its scale and
/// the sum of its bytes.
class RoundedRows {
public:
  RoundedRows(Kernel &k, BlockMatMulOp op) : k(k), op(op) {}

  static int64_t bytesPerRow(BlockMatMulOp op) {
    return op.getBlocks() * (op.getBlockSize() + 8);
  }

  void fill(Int from, Int to);

  Ptr bytesOf(Int row, Int block) {
    return k.pointer(k.workspace.address, k.getI8Type()) + cacheLine +
           row * bytesPerRow(op) + block * (op.getBlockSize() + 8);
  }
  Ptr scaleOf(Int row, Int block) {
    return k.pointer((bytesOf(row, block) + op.getBlockSize()).address,
                     k.getF32Type());
  }

private:
  void round(Int row, Int place, Int block);

  Kernel &k;
  BlockMatMulOp op;
};

} // namespace

/// The bytes are put in the order in which masks and shifts find the codes of a
/// word: first the lowest of each of its bytes.
void RoundedRows::round(Int row, Int place, Int block) {
  Span span(k, roundedTogether);
  Type real = k.getF32Type();
  MatMulAxes axes(op);
  int64_t size = op.getBlockSize();
  auto at = [&](Int i) {
    Point point{{axes.rows, row}, {{axes.column}, {block * size + i, 1}}};
    return Formula(k, span.spread(k.element(op.getLhs(), point, span)));
  };
  // As integers, magnitudes are in the same order, with NaN last.
  State most{span.spread(k.integer(k.getI32Type(), 0))}, total = most;
  k.unrolled(size / span.width, 2, most, [&](Int i) {
    most[0] = k.make<arith::MaxSIOp>(most[0], at(i * span.width).abs().bits());
  });
  Formula top =
      Formula(k, span.across(graph::Combiner::Max, k.getI32Type(), most[0]))
          .to<arith::BitcastOp>(real);
  Formula inverse = (top.like(127.0) / top).unless(top < 1e-30, 0);

  int64_t perByte = 8 / op.getBits(), perWord = BlockWeights::codesPerWord(op);
  auto order = llvm::map_to_vector(llvm::seq(span.width), [&](int64_t i) {
    return i / perWord * perWord + i % 4 * perByte + i % perWord / 4;
  });
  k.unrolled(size / span.width, 2, total, [&](Int i) {
    Formula scaled =
        at(i * span.width) * Formula(k, span.spread(Value(inverse)));
    Formula whole(k,
                  LLVM::FreezeOp::create(
                      k, scaled.round().to<arith::FPToSIOp>(k.getI32Type())));
    total[0] = whole + Formula(k, total[0]);
    Value bytes = whole.to<arith::TruncIOp>(k.getI8Type());
    k.store(vector::ShuffleOp::create(k, bytes, bytes, order),
            bytesOf(place, block) + i * span.width);
  });
  Formula sum(k, span.across(graph::Combiner::Sum, k.getI32Type(), total[0]));
  k.store(top * (1.0 / 127), scaleOf(place, block));
  k.store(sum.to<arith::SIToFPOp>(real), scaleOf(place, block) + 1);
}

void RoundedRows::fill(Int from, Int to) {
  Ptr mark = k.pointer(k.workspace.address, k.getI64Type());
  k.when(unequal(k.wrap(k.load(k.getI64Type(), mark)), from + 1), [&] {
    k.store(from + 1, mark);
    k.loop(from, to, 1, [&](Int row) {
      k.loop(0, op.getBlocks(), 1,
             [&](Int block) { round(row, row - from, block); });
    });
  });
}

namespace {

class BlockMatMulTiles : public TiledStrategy {
public:
  explicit BlockMatMulTiles(const Machine &machine)
      : TiledStrategy("block_matmul.tiles", BlockMatMulOp::getOperationName(),
                      /*priority=*/10, machine) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessCodesAreConstant(op);
  }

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

  Size workspace(Operation *anchor) const override {
    auto op = cast<BlockMatMulOp>(anchor);
    return roundsRows(op)
               ? cacheLine + min(productOf(op).rows, rowsPerBlock(op)) *
                                 RoundedRows::bytesPerRow(op)
               : 0;
  }
  std::optional<Size> workspaceToStream(Operation *) const override {
    return std::nullopt;
  }

private:
  /// The tile's own sums are f32, even if each block is summed in integers.
  MicrokernelChoice microkernelOf(Operation *) const override {
    return chooseFloatMicrokernel(machine);
  }
  /// With bytes each sum needs a second register, for the block under way.
  bool fits(Operation *op, const TileVariant &tile) const override {
    return (roundsRows(cast<BlockMatMulOp>(op))
                ? 2 * (tile.rows + 1) * tile.vectors + 4
                : (tile.rows + 4) * tile.vectors + 2) <= machine.registers;
  }
  Product productOf(Operation *op) const override {
    return MatMulAxes(op).product;
  }
  Size outerKOf(Operation *op) const override { return productOf(op).kSize; }
  Point panelOf(Operation *, Int, Int column) const override {
    return {{{1}, column}};
  }
  Point locate(Operation *op, Int, Int row, Int column) const override {
    MatMulAxes axes(op);
    return {{axes.rows, row}, {{axes.column}, {column, 1}}};
  }

  void beginBlock(Kernel &k, Operation *anchor, Int from,
                  Int to) const override {
    if (auto op = cast<BlockMatMulOp>(anchor); roundsRows(op))
      RoundedRows(k, op).fill(from, to);
  }

  /// Gives a word of codes for each vector of the tile.
  using Words = function_ref<SmallVector<Value>(Int word)>;

  void multiply(Operation *anchor, Tile &tile, const Place &place,
                Ptr panel) const override;
  static void addAsFloats(BlockMatMulOp op, Tile &tile, const Place &place,
                          Int block, ArrayRef<BlockWeights> weights,
                          Words words);
  void addAsBytes(BlockMatMulOp op, Tile &tile, const Place &place, Int block,
                  ArrayRef<BlockWeights> weights, Words words) const;
};

} // namespace

void BlockMatMulTiles::addAsFloats(BlockMatMulOp op, Tile &tile,
                                   const Place &place, Int block,
                                   ArrayRef<BlockWeights> weights,
                                   Words words) {
  Kernel &k = tile.k;
  MatMulAxes axes(op);
  const Memory &lhs = k.memoryOf(op.getLhs());
  int64_t perWord = BlockWeights::codesPerWord(op);
  tile.loop(0, op.getBlockSize() / perWord, [&](Int word) {
    SmallVector<Value> codes = words(word);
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

/// sum (code - zero) * byte  =  sum code * byte  -  zero * sum byte
void BlockMatMulTiles::addAsBytes(BlockMatMulOp op, Tile &tile,
                                  const Place &place, Int block,
                                  ArrayRef<BlockWeights> weights,
                                  Words words) const {
  Kernel &k = tile.k;
  RoundedRows rows(k, op);
  int64_t bits = op.getBits(), perWord = BlockWeights::codesPerWord(op),
          vectors = tile.vectorCount(), largest = (1 << bits) - 1;
  MicrokernelChoice choice = byteMicrokernelOf(op, machine);
  Int firstRow = place.row - place.blockStart;

  // The sums over a number of words, starting at `first`. A step takes one code
  // from each byte of a word.
  int64_t stepsPerWord = 8 / bits;
  auto multiplyWords = [&](Int first, int64_t count) {
    auto fourBytes = [&](int64_t step, int64_t r) {
      Ptr start = rows.bytesOf(firstRow, block) + first * perWord;
      return k.load(k.getI32Type(), start + (r * RoundedRows::bytesPerRow(op) +
                                             step * bytesPerWord));
    };
    SmallVector<SmallVector<Value>> loaded(count);
    auto fourCodes = [&](int64_t step, int64_t v) -> Value {
      int64_t word = step / stepsPerWord;
      if (loaded[word].empty())
        loaded[word] = words(first + word);
      return Formula(k, loaded[word][v]) >> step % stepsPerWord * bits &
             largest * 0x01010101;
    };
    Accumulators sums(k, choice, tile.height, vectors);
    sums.start();
    sums.add({count * stepsPerWord, fourBytes, fourCodes});
    sums.finish();
    return sums.values;
  };
  int64_t unrolled = std::gcd<int64_t>(op.getBlockSize(), 32) / perWord;
  State totals(tile.height * vectors,
               k.vector.spread(k.integer(k.getI32Type(), 0)));
  tile.loop(0, op.getBlockSize() / perWord / unrolled, totals, [&](Int part) {
    for (auto [total, more] :
         llvm::zip(totals, multiplyWords(part * unrolled, unrolled)))
      total = k.make<arith::AddIOp>(total, more);
  });

  for (int64_t r = 0; r < tile.height; ++r) {
    auto number = [&](int64_t i) {
      Ptr at = rows.scaleOf(firstRow, block) +
               (r * RoundedRows::bytesPerRow(op) / 4 + i);
      return Formula(k, k.vector.spread(k.load(k.getF32Type(), at)));
    };
    for (auto [v, own] : llvm::enumerate(weights)) {
      Formula sum = Formula(k, totals[r * vectors + v])
                        .to<arith::SIToFPOp>(k.getF32Type());
      Formula centered = (own.zero.like(choice->unsignedRhsOffset) - own.zero)
                             .fma(number(1), sum);
      tile.sum(r, v) =
          (centered * number(0)).fma(own.scale, Formula(k, tile.sum(r, v)));
    }
  }
}

void BlockMatMulTiles::multiply(Operation *anchor, Tile &tile,
                                const Place &place, Ptr panel) const {
  auto op = cast<BlockMatMulOp>(anchor);
  Kernel &k = tile.k;
  int64_t wordsPerBlock = op.getBlockSize() / BlockWeights::codesPerWord(op);
  tile.loop(0, op.getBlocks(), [&](Int block) {
    SmallVector<BlockWeights> weights;
    for (int64_t v = 0; v < tile.vectorCount(); ++v) {
      Int column = place.column + v * k.vector.width;
      weights.emplace_back(k, op, block, column,
                           k.vector.first(k(shapeOf(op).back()) - column));
    }
    auto words = [&](Int word) {
      Ptr line = k.pointer(panel.address, k.getI32Type()) +
                 (block * wordsPerBlock + word) * panelWidth(op);
      tile.lookAhead(line, panelWidth(op));
      return llvm::map_to_vector(llvm::seq(tile.vectorCount()), [&](int64_t v) {
        return k.vector.load(line + v * k.vector.width);
      });
    };
    roundsRows(op) ? addAsBytes(op, tile, place, block, weights, words)
                   : addAsFloats(op, tile, place, block, weights, words);
  });
}

std::unique_ptr<CpuStrategy> createBlockMatMulTiles(const Machine &machine) {
  return std::make_unique<BlockMatMulTiles>(machine);
}

} // namespace onnxc::cpu
