// What both kernels of attention start from.

#pragma once

#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tile.h"
#include "targets/Common/Formula.h"

namespace onnxc::cpu {

using graph::AttentionOp;

/// One head of the queries, and the keys and the values that it sees.
struct Head {
  Head(Kernel &k, AttentionOp op, Int index)
      : k(k), op(op), index(index), rank(op.getResult().getType().getRank()),
        queries(shapeOf(op.getQuery())[rank - 2]),
        keys(shapeOf(op.getKey())[rank - 2]),
        depth(shapeOf(op.getQuery()).back()),
        size(shapeOf(op.getValue()).back().constantTerm()) {}

  /// In the queries, a mask or the result.
  Point ofQuery(Int query, Lanes column) const {
    return {{axesBetween(0, rank - 2), index},
            {{rank - 2}, query},
            {{rank - 1}, column}};
  }
  /// In the keys or the values.
  Point ofKey(Int key, Lanes column) {
    Size own = shapeOf(op.getQuery())[rank - 3],
         shared = shapeOf(op.getKey())[rank - 3];
    return {{axesBetween(0, rank - 2),
             own == shared ? index : index / floorDiv(own, shared)},
            {{rank - 2}, key},
            {{rank - 1}, column}};
  }

  Formula number(double value) const {
    return {k, k.vector.spread(k.real(k.getF32Type(), value))};
  }
  /// The result, from the weighted sum of values and the total of the weights.
  /// That is at least one, unless a score is NaN or no key counts.
  Formula normalized(Value sum, Formula total) {
    Value isKept = op.getZeroesNaN() ? Value(total > 0.5) : k(keys) > 0;
    return {k,
            k.select(isKept, number(1) / total * Formula(k, sum), number(0))};
  }

  Kernel &k;
  AttentionOp op;
  Int index;
  int64_t rank;
  Size queries, keys, depth;
  int64_t size; ///< Of a value.
};

class AttentionStrategy : public CpuStrategy {
public:
  AttentionStrategy(StringRef name, int priority, const Machine &machine)
      : CpuStrategy(name, AttentionOp::getOperationName(), priority, machine) {}

  std::optional<std::string> obstacle(Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    if (op.getPastKey() || op.getCos())
      return "it has a cache or a rotary embedding inside";
    if (!shapeOf(op.getValue()).back().isStatic())
      return "the size of a value is not static";
    return unlessF32(op);
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand != cast<AttentionOp>(operand.getOwner()).getValueMutable())
      return {};
    return {axesBetween(0, typeOf(operand.get()).getRank())};
  }

  int64_t vectorAxis(Operation *op) const override {
    return typeOf(op->getResult(0)).getRank() - 1;
  }
};

} // namespace onnxc::cpu
