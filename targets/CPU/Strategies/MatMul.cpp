// A matrix product in register tiles.

#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu {

namespace {

class MatMulTiles : public TiledStrategy {
public:
  explicit MatMulTiles(const Machine &machine)
      : TiledStrategy("matmul.tiles", graph::MatMulOp::getOperationName(),
                      /*priority=*/10, machine) {}

  std::optional<std::string> obstacle(Operation *op) const override {
    return unlessF32(op);
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand.getOperandNumber() == 0)
      return {};
    return {axesBetween(0, typeOf(operand.get()).getRank()),
            panelWidth(operand.getOwner())};
  }

  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }

private:
  Product productOf(Operation *op) const override {
    return MatMulAxes(op).product;
  }

  Point panelOf(Operation *op, Int batch, Int column) const override {
    MatMulAxes axes(op);
    return {{axes.batch, batch}, {{axes.depth + 1}, column}};
  }

  void multiply(Operation *op, Tile &tile, Ptr panel) const override {
    MatMulAxes axes(op);
    const Memory &lhs = tile.k.memoryOf(op->getOperand(0));
    const Memory &rhs = tile.k.memoryOf(op->getOperand(1));
    SmallVector<Ptr> rows;
    for (int64_t r = 0; r < tile.height; ++r)
      rows.push_back(
          lhs.at({{axes.batch, tile.batch}, {axes.rows, tile.row + r}}));
    tile.accumulate(rows, lhs.stride(axes.column), panel,
                    rhs.stride(axes.depth), productOf(op).depth);
  }

  Point locate(Operation *op, Int batch, Int row, Int column) const override {
    MatMulAxes axes(op);
    return {
        {axes.batch, batch}, {axes.rows, row}, {{axes.column}, {column, 1}}};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createMatMulTiles(const Machine &machine) {
  return std::make_unique<MatMulTiles>(machine);
}

} // namespace onnxc::cpu
