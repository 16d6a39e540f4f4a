// A matrix product in register tiles, or for a single row in streams.

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"
#include "targets/CPU/Strategies/Transpose.h"

namespace onnxc::cpu {

/// Whether the views of a matrix leave its rows contiguous, as far as can be
/// told before layouts are assigned.
static bool hasContiguousRows(Value matrix) {
  std::optional<plan::Strided> layout = plan::findLayout(matrix);
  return !layout || layout->strides.back() == 1;
}

static bool hasComputedPanels(Operation *op) {
  return !plan::isPackable(op->getOperand(1));
}

namespace {

class MatMulTiles : public TiledStrategy {
public:
  MatMulTiles(const Machine &machine, StringRef name, int priority = 10,
              bool takesBytes = false)
      : TiledStrategy(name, graph::MatMulOp::getOperationName(), priority,
                      machine, takesBytes) {}

  std::optional<std::string> whyUnprofitable(Operation *op,
                                             Goal) const override {
    Product product = productOf(op);
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    bool isByColumn = product.columns == 1 && hasContiguousRows(lhs),
         isOfRow = product.rows == 1 && hasComputedPanels(op) &&
                   !hasContiguousRows(rhs);
    if ((isByColumn || isOfRow) && !multipliesBytes(op) &&
        product.kSize.typical() >= 2 * machine.lanes &&
        shapeOf(lhs).back() == shapeOf(rhs).end()[-2])
      return "dot products along K fill the vectors better";
    return std::nullopt;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand.getOperandNumber() == 0)
      return {};
    return panelsIn(operand.getOwner(),
                    axesBetween(0, typeOf(operand.get()).getRank()));
  }

  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }

protected:
  Product productOf(Operation *op) const override {
    return MatMulAxes(op).product;
  }

  Size outerKOf(Operation *op) const override { return productOf(op).kSize; }

  Point panelOf(Operation *op, Int batch, Int column) const override {
    MatMulAxes axes(op);
    return {{axes.batch, batch}, {{axes.kAxis + 1}, column}};
  }

  void multiply(Operation *op, Tile &tile, const Place &place,
                Ptr panel) const override {
    Size count = floorDiv(productOf(op).kSize, place.kBlocks);
    addSteps(op, tile, place, panel, place.kBlock * count, count);
  }

  static void addSteps(Operation *op, Tile &tile, const Place &place, Ptr panel,
                       Int first, const Size &count) {
    Size stride =
        tile.k.memoryOf(op->getOperand(1)).stride(MatMulAxes(op).kAxis);
    addLines(op, tile, place, panel + first * stride, stride, first, count);
  }

  /// `lines` are those of the panel from step `first` on.
  static void addLines(Operation *op, Tile &tile, const Place &place, Ptr lines,
                       const Size &stride, Int first, const Size &count) {
    MatMulAxes axes(op);
    const Memory &lhs = tile.k.memoryOf(op->getOperand(0));
    SmallVector<Ptr> rows;
    for (int64_t r = 0; r < tile.height; ++r)
      rows.push_back(lhs.at({{axes.batch, place.batch},
                             {axes.rows, place.row + r},
                             {{axes.column}, first}}));
    tile.accumulate(rows, lhs.stride(axes.column), lines, stride, count);
  }

  Point locate(Operation *op, Int batch, Int row, Int column) const override {
    MatMulAxes axes(op);
    return {
        {axes.batch, batch}, {axes.rows, row}, {{axes.column}, {column, 1}}};
  }
};

/// For a right-hand matrix that is computed in the run. Its lines lie far
/// apart, often in the same sets of the cache, or it is transposed. So each K
/// block of a panel is copied together before a tall block of rows is
/// multiplied by it.
class MatMulPacking : public MatMulTiles {
public:
  explicit MatMulPacking(const Machine &machine)
      : MatMulTiles(machine, "matmul.packing", /*priority=*/15) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    if (!hasComputedPanels(op))
      return "the weights are packed at compile time";
    return MatMulTiles::whyUnsupported(op);
  }

  std::optional<std::string> whyUnprofitable(Operation *op,
                                             Goal goal) const override {
    Product product = productOf(op);
    int64_t bytes = (product.kSize * product.columns).typical() *
                    byteWidth(typeOf(op->getResult(0)).getElementType());
    if (bytes <= Tile::l1Bytes)
      return "the right-hand matrix fits the L1 cache";
    if (hasContiguousRows(op->getOperand(1)) &&
        (product.rows.typical() < 16 || goal == Goal::Memory))
      return "too few rows would share a packed panel, or memory is short";
    int64_t blocks = variants(op, goal).front().as<TileVariant>()->kBlocks;
    if (!provedAtMost(product.kSize, blocks << 13))
      return "a packed panel could be of any size";
    return MatMulTiles::whyUnprofitable(op, goal);
  }

  SmallVector<Variant> variants(Operation *op, Goal goal) const override {
    return llvm::map_to_vector(MatMulTiles::variants(op, goal),
                               [](const Variant &variant) {
                                 TileVariant tile = *variant.as<TileVariant>();
                                 tile.rowsPerPacking = 512;
                                 return Variant(tile);
                               });
  }

  OperandLayout layoutOf(OpOperand &) const override { return {}; }
  std::optional<Size> workspaceToStream(Operation *) const override {
    return std::nullopt;
  }

private:
  Size ownWorkspace(Operation *op) const override {
    return ceilDiv(stepsPerBlock(op), machine.lanes) * machine.lanes *
           panelWidth(op) * microkernelOf(op)->wordBytes();
  }
  Size stepsPerBlock(Operation *op) const {
    return floorDiv(productOf(op).kSize, tileOf(op).kBlocks);
  }

  /// Past the last column, a panel repeats that one or has zeros.
  Ptr beginKBlock(Kernel &k, Operation *op, const Place &place,
                  Ptr) const override {
    MatMulAxes axes(op);
    Value rhs = op->getOperand(1);
    Size steps = stepsPerBlock(op), columns = axes.product.columns;
    int64_t width = panelWidth(op), lanes = k.vector.width;
    Ptr packed = k.pointer(k.workspace.address, typeOf(rhs).getElementType());
    Int first = place.kBlock * steps;
    auto read = [&](Lanes step, Lanes column, const Span &span) {
      return span.spread(k.element(rhs,
                                   {{axes.batch, place.batch},
                                    {{axes.kAxis}, step},
                                    {{axes.kAxis + 1}, column}},
                                   span));
    };

    if (k.memoryOf(rhs).stride(axes.kAxis) == 1) {
      k.loop(0, min(columns - place.column, width), lanes, [&](Int offset) {
        State none;
        k.vector.each(0, steps, none, [&](Int step, const Span &span) {
          auto lines = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
            return read(span.from(first + step),
                        min(place.column + offset + i, columns - 1), span);
          });
          for (auto [i, line] : llvm::enumerate(transposed(k, lines)))
            k.vector.store(line, packed + (step + i) * width + offset);
        });
      });
      return packed;
    }
    k.loop(0, steps, 1, [&](Int step) {
      State none;
      k.vector.each(0, min(columns - place.column, width), none,
                    [&](Int offset, const Span &span) {
                      k.vector.store(read(first + step,
                                          span.from(place.column + offset),
                                          span),
                                     packed + step * width + offset);
                    });
    });
    return packed;
  }

  /// In a dense transposed matrix, the next panel is one stretch of memory. The
  /// tiles share its fetching, so that packing it does not wait.
  void prefetchSource(Operation *op, Tile &tile, const Place &place) const {
    MatMulAxes axes(op);
    Kernel &k = tile.k;
    const Memory &rhs = k.memoryOf(op->getOperand(1));
    if (rhs.stride(axes.kAxis) != 1 ||
        rhs.stride(axes.kAxis + 1) != axes.product.kSize)
      return;
    int64_t width = panelWidth(op), height = tileOf(op).rows,
            tiles =
                std::clamp<int64_t>(axes.product.rows.typical() / height, 1, 8),
            share = llvm::divideCeilSigned(width * byteWidth(rhs.base.element),
                                           tiles);
    Ptr next = rhs.at(
        {{axes.batch, place.batch}, {{axes.kAxis + 1}, place.column + width}});
    Int turn = min((place.row - place.blockStart) / height, tiles - 1);
    tile.prefetch(k.pointer(next.address, k.getI8Type()) +
                      (place.kBlock * tiles + turn) *
                          (stepsPerBlock(op) * share),
                  share);
  }

  void multiply(Operation *op, Tile &tile, const Place &place,
                Ptr packed) const override {
    prefetchSource(op, tile, place);
    addLines(op, tile, place, packed, panelWidth(op),
             place.kBlock * stepsPerBlock(op), stepsPerBlock(op));
  }
};

/// Each weight is used once, so memory bandwidth limits the speed. Several
/// sequential streams get more bandwidth than one, so the kernel reads several
/// parts of K at once.
class MatMulVector : public MatMulTiles {
public:
  explicit MatMulVector(const Machine &machine)
      : MatMulTiles(machine, "matmul.vector", /*priority=*/20) {}

  Limit limit(Operation *op) const override {
    return {"rows", productOf(op).rows, 1};
  }

  SmallVector<Variant> variants(Operation *op, Goal goal) const override {
    if (goal == Goal::Memory ||
        provedAtMost(productOf(op).columns, machine.lanes))
      return {TileVariant{.vectors = 1}};
    int64_t usual =
        std::clamp<int64_t>(machine.registers / 8, 2, machine.panelVectors);
    return {TileVariant{.vectors = usual}, TileVariant{.vectors = usual / 2},
            TileVariant{.vectors = usual * 2}};
  }

  /// As the fast path of another kernel, reuse that kernel's weight packing.
  std::optional<Variant> fastPathVariant(Operation *op, const Variant &general,
                                         Goal) const override {
    if (std::optional<TileVariant> tile = general.as<TileVariant>();
        tile && (!tile->rowsPerPacking || !hasComputedPanels(op)))
      return TileVariant{.vectors = tile->vectors, .rowBits = tile->rowBits};
    return std::nullopt;
  }

private:
  void multiply(Operation *op, Tile &tile, const Place &place,
                Ptr panel) const override {
    // Sums of a form of their own would be converted at each step.
    if (microkernelOf(op)->emitStart)
      return MatMulTiles::multiply(op, tile, place, panel);
    Kernel &k = tile.k;
    int64_t vectors = tile.vectorCount();
    int64_t streams =
        std::clamp<int64_t>((machine.registers - 4) / vectors, 1, 4);
    int64_t kStep = microkernelOf(op)->kStep;
    Size count = productOf(op).kSize, steps = floorDiv(count, streams * kStep),
         length = steps * kStep;
    State sums(streams * vectors, tile.sum(0, 0));
    k.loop(0, steps, 1, sums, [&](Int step) {
      for (int64_t stream = 0; stream < streams; ++stream) {
        Tile part = tile;
        MutableArrayRef<Value> own(&sums[stream * vectors], vectors);
        llvm::copy(own, &part.sum(0, 0));
        addSteps(op, part, place, panel, step * kStep + length * stream, kStep);
        std::copy_n(&part.sum(0, 0), vectors, own.begin());
      }
    });
    for (auto [index, sum] : llvm::enumerate(sums))
      tile.sum(0, index % vectors) =
          std::cmp_less(index, vectors)
              ? sum
              : k.make<arith::AddFOp>(tile.sum(0, index % vectors), sum);
    addSteps(op, tile, place, panel, k(length * streams),
             count - length * streams);
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createMatMulVector(const Machine &machine) {
  return std::make_unique<MatMulVector>(machine);
}

std::unique_ptr<CpuStrategy> createMatMulPacking(const Machine &machine) {
  return std::make_unique<MatMulPacking>(machine);
}

std::unique_ptr<CpuStrategy> createMatMulTiles(const Machine &machine) {
  return std::make_unique<MatMulTiles>(machine, "matmul.tiles");
}

std::unique_ptr<CpuStrategy> createMatMulBytes(const Machine &machine) {
  return std::make_unique<MatMulTiles>(machine, "matmul.bytes", /*priority=*/5,
                                       /*takesBytes=*/true);
}

} // namespace onnxc::cpu
