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

  /// Whether any lane of so many vectors of sums is infinite or NaN.
  Value overflows(Ptr sums, const Size &vectors, const Size &stride) const {
    State zero{number(0)};
    k.loop(0, vectors, 1, zero, [&](Int i) {
      zero[0] = Formula(k, k.vector.load(sums + i * stride))
                    .fma(0, Formula(k, zero[0]));
    });
    return k.anyOf(Formula(k, zero[0]).isNaN());
  }
  /// A key that scores 87 to 104 below the best has a denormal weight, and on
  /// many processors each product with one takes a hundred cycles. So `attend`
  /// gets a gain for the weights, which makes them all normal, and cancels in
  /// the result. It returns whether that has made a sum overflow, and is then
  /// called again with a gain of one.
  void withGain(function_ref<Value(Formula gain)> attend) const {
    State gain{k.real(k.getF32Type(), 0x1p40)};
    k.repeat(gain, [&]() -> Value {
      Formula used(k, std::exchange(gain[0], k.real(k.getF32Type(), 1)));
      return (used > 1) & Formula(k, attend({k, k.vector.spread(Value(used))}));
    });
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

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<AttentionOp>(anchor);
    if (!shapeOf(op.getValue()).back().isStatic())
      return "the size of a value is not static";
    return unlessF32(op);
  }

  StringRef microkernelNameOf(Operation *) const override {
    return chooseFloatMicrokernel(machine)->name;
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
