// What both kernels of attention start from.

#pragma once

#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tile.h"
#include "targets/Common/Attention.h"

namespace onnxc::cpu {

using graph::AttentionOp;

/// A head in a kernel of the CPU, with a guard against slow denormal weights.
struct Head : AttentionHead {
  Head(Kernel &k, AttentionOp op, Int index)
      : AttentionHead(k, op, index), k(k),
        headSize(shapeOf(op.getQuery()).back()),
        size(shapeOf(op.getValue()).back().constantTerm()) {}

  Formula number(double value) const {
    return {k, k.vector.spread(k.real(k.getF32Type(), value))};
  }

  /// Elements of the keys or the values as floats, before any scale.
  Formula unscaled(Value rows, Int key, Int first, const Span &span) {
    Formula x(k, span.spread(k.element(rows, ofKey(key, {first, 1}), span)));
    return scalesOf(rows) ? x.to<arith::SIToFPOp>(k.getF32Type()) : x;
  }
  /// The same with the row's scale.
  Formula read(Value rows, Int key, Int first, const Span &span) {
    Formula x = unscaled(rows, key, first, span);
    return scalesOf(rows) ? x * scaleAt(rows, key, span) : x;
  }
  /// Null for floats.
  Value scalesOf(Value rows) {
    return rows == op.getKey() ? op.getKeyScales() : op.getValueScales();
  }
  Formula scaleAt(Value rows, Lanes key, const Span &span) {
    Point point = ofKey(k(0), k(0));
    point[1].position = key;
    return {k, span.spread(k.element(scalesOf(rows), point, span))};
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
  Size headSize;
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
    if (op.getKeyScales() &&
        (!shapeOf(op.getKey()).back().isStatic() || machine.isBare()))
      return "there is no workspace to convert keys of bytes in";
    return unlessF32(op);
  }

  StringRef microkernelNameOf(Operation *) const override {
    return chooseFloatMicrokernel(machine)->name;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    auto op = cast<AttentionOp>(operand.getOwner());
    bool isBias = operand.get() == op.getBias();
    if (operand != op.getValueMutable() && !isBias)
      return {};
    // A position bias from a table of embeddings has its heads innermost. All
    // layers share one copy of it.
    return {.order = axesBetween(0, typeOf(operand.get()).getRank()),
            .mayBroadcast = operand != op.getValueMutable()};
  }

  int64_t vectorAxis(Operation *op) const override {
    return typeOf(op->getResult(0)).getRank() - 1;
  }
};

} // namespace onnxc::cpu
