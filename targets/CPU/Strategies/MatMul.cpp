// A matrix product in register tiles, or for a single row in streams.

#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu {

namespace {

class MatMulTiles : public TiledStrategy {
public:
  MatMulTiles(const Machine &machine, StringRef name, int priority = 10,
              bool takesBytes = false)
      : TiledStrategy(name, graph::MatMulOp::getOperationName(), priority,
                      machine, takesBytes) {}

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
    MatMulAxes axes(op);
    const Memory &lhs = tile.k.memoryOf(op->getOperand(0));
    Size stride = tile.k.memoryOf(op->getOperand(1)).stride(axes.kAxis);
    SmallVector<Ptr> rows;
    for (int64_t r = 0; r < tile.height; ++r)
      rows.push_back(lhs.at({{axes.batch, place.batch},
                             {axes.rows, place.row + r},
                             {{axes.column}, first}}));
    tile.accumulate(rows, lhs.stride(axes.column), panel + first * stride,
                    stride, count);
  }

  Point locate(Operation *op, Int batch, Int row, Int column) const override {
    MatMulAxes axes(op);
    return {
        {axes.batch, batch}, {axes.rows, row}, {{axes.column}, {column, 1}}};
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
  std::optional<Variant> fastPathVariant(Operation *, const Variant &general,
                                         Goal) const override {
    if (std::optional<TileVariant> tile = general.as<TileVariant>())
      return TileVariant{.vectors = tile->vectors};
    return std::nullopt;
  }

private:
  void multiply(Operation *op, Tile &tile, const Place &place,
                Ptr panel) const override {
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

std::unique_ptr<CpuStrategy> createMatMulTiles(const Machine &machine) {
  return std::make_unique<MatMulTiles>(machine, "matmul.tiles");
}

std::unique_ptr<CpuStrategy> createMatMulBytes(const Machine &machine) {
  return std::make_unique<MatMulTiles>(machine, "matmul.bytes", /*priority=*/5,
                                       /*takesBytes=*/true);
}

} // namespace onnxc::cpu
