// What the strategies that run a RowAlgorithm share on all targets. A target
// adds which team takes which row, and where the row is between passes.

#pragma once

#include "targets/Common/Products.h"
#include "targets/Common/RowAlgorithms.h"
#include "targets/Common/Tensors.h"

namespace onnxc {

/// `Base` is the target's class of strategies, such as CpuStrategy.
template <typename Base>
class RowStrategy : public Base {
public:
  RowStrategy(StringRef namePrefix, const RowAlgorithm &algorithm,
              const auto &processor)
      : Base((namePrefix + algorithm.name).str(), algorithm.opName,
             /*priority=*/10, processor),
        algorithm(algorithm) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    if (product(shapeOf(op->getOperand(0)).drop_front(vectorAxis(op) + 1)) != 1)
      return "the axis is not the last";
    return unlessF32(op);
  }
  bool takesPrologue() const override { return true; }
  int64_t vectorAxis(Operation *op) const override {
    return algorithm.axisOf(op);
  }

protected:
  Size rowCount(Operation *op) const {
    return product(shapeOf(op->getOperand(0)).take_front(vectorAxis(op)));
  }
  Size rowLength(Operation *op) const {
    return shapeOf(op->getOperand(0))[vectorAxis(op)];
  }

  /// Row `index` of the op's input, computed through the kernel's prologue.
  Row::Source inputRow(Tensors &k, Operation *op, Int index) const {
    return [=, this, &k](Lanes position, const Span &active) {
      Lanes x = k.element(op->getOperand(0), at(op, index, position), active);
      return Formula(k.emitter, active.fill(x));
    };
  }

  /// Runs the algorithm on that row, and stores the result through the kernel's
  /// epilogue.
  void emitRow(Tensors &k, Operation *op, Int index, Row &row) const {
    algorithm.apply(row, op);
    row.forEach([&](Formula x, Lanes position, const Span &active) {
      k.finishPieces({{x, at(op, index, position), active}});
    });
  }

  Point at(Operation *op, Int index, Lanes position) const {
    int64_t axis = vectorAxis(op);
    return {{axesBetween(0, axis), index}, {{axis}, position}};
  }

  const RowAlgorithm algorithm;
};

} // namespace onnxc
