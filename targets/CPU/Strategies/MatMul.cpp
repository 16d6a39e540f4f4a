// A matrix product in register tiles. When the batch shares one right-hand
// matrix, as it shares a layer's weights, all its rows make one tall product.

#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu {

namespace {

/// The part that each axis of the result plays.
struct Roles {
  explicit Roles(Operation *op)
      : column(typeOf(op->getResult(0)).getRank() - 1),
        depth(typeOf(op->getOperand(1)).getRank() - 2),
        batch(axesBetween(0, depth)), rows(axesBetween(depth, column)) {}

  int64_t column;
  int64_t depth; ///< In the right-hand operand, where the column follows it.
  Axes batch, rows;
};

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

  int64_t vectorAxis(Operation *op) const override { return Roles(op).column; }

private:
  Product productOf(Operation *op) const override {
    Roles roles(op);
    ArrayRef<Size> shape = shapeOf(op->getResult(0));
    return {product(pick(shape, roles.batch)), product(pick(shape, roles.rows)),
            shape.back(), shapeOf(op->getOperand(0)).back()};
  }

  Point panelOf(Operation *op, Int batch, Int column) const override {
    Roles roles(op);
    return {{roles.batch, batch}, {{roles.depth + 1}, column}};
  }

  void multiply(Operation *op, Tile &tile, Ptr panel) const override {
    Roles roles(op);
    const Memory &lhs = tile.k.memoryOf(op->getOperand(0));
    const Memory &rhs = tile.k.memoryOf(op->getOperand(1));
    SmallVector<Ptr> rows;
    for (int64_t r = 0; r < tile.height; ++r)
      rows.push_back(
          lhs.at({{roles.batch, tile.batch}, {roles.rows, tile.row + r}}));
    tile.accumulate(rows, lhs.stride(roles.column), panel,
                    rhs.stride(roles.depth), productOf(op).depth);
  }

  Point locate(Operation *op, Int batch, Int row, Int column) const override {
    Roles roles(op);
    return {
        {roles.batch, batch}, {roles.rows, row}, {{roles.column}, {column, 1}}};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createMatMulTiles(const Machine &machine) {
  return std::make_unique<MatMulTiles>(machine);
}

} // namespace onnxc::cpu
