// Softmax and normalization, a row at a time. The row is computed once into the
// thread's workspace, where the later passes find it in the nearest cache.

#include "mlir/Dialect/Math/IR/Math.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu {

using graph::Combiner;

namespace {

/// One row, and the passes over it.
class Row {
public:
  Row(Kernel &k, Value input, int64_t axis, Int index)
      : k(k), input(input), axis(axis), index(index) {}

  Size length() const { return shapeOf(input)[axis]; }

  /// Copies the input to the workspace.
  void fetch() {
    State none;
    k.vector.each(0, length(), none, [&](Int i, const Span &span) {
      k.vector.store(span.spread(k.element(input, at(i), span)),
                     k.workspace + i);
    });
  }

  using Function = function_ref<Value(Value)>;

  /// Combines f(x) over the row, and gives the result in all lanes. With
  /// `keep`, f(x) replaces x.
  Value reduce(Combiner combiner, Function f, bool keep = false) {
    Type type = k.getF32Type();
    Value none =
        k.vector.spread(emitNumber(k, graph::identityOf(combiner, type), type));
    State total{none};
    k.vector.each(0, length(), total, [&](Int i, const Span &span) {
      Value y = f(k.vector.load(k.workspace + i));
      if (keep)
        k.vector.store(y, k.workspace + i);
      total[0] = emitCombine(k, combiner, type, total[0], span.orElse(y, none));
    });
    return k.vector.spread(k.vector.across(combiner, type, total[0]));
  }

  /// Makes f(x) the op's result.
  void finish(Function f) {
    State none;
    k.vector.each(0, length(), none, [&](Int i, const Span &span) {
      k.finishPieces({{f(k.vector.load(k.workspace + i)), at(i), span}});
    });
  }

private:
  Point at(Int i) const {
    return {{axesBetween(0, axis), index}, {{axis}, {i, 1}}};
  }

  Kernel &k;
  Value input;
  int64_t axis;
  Int index;
};

template <typename Op>
class Rows : public CpuStrategy {
public:
  Rows(StringRef name, const Machine &machine)
      : CpuStrategy(name, Op::getOperationName(), /*priority=*/10, machine) {}

  std::optional<std::string> obstacle(Operation *op) const override {
    if (product(shapeOf(op->getResult(0)).drop_front(vectorAxis(op) + 1)) != 1)
      return "the axis is not the last";
    return unlessF32(op);
  }

  bool takesPrologue() const override { return true; }
  int64_t vectorAxis(Operation *op) const override {
    return cast<Op>(op).getAxis();
  }

  /// Whole vectors, so that only what enters and leaves the row needs a mask.
  Size workspace(Operation *op) const override {
    Size length = shapeOf(op->getResult(0))[vectorAxis(op)];
    return ceilDiv(length, machine.lanes) * machine.lanes * sizeof(float);
  }

  Work emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<Op>(anchor);
    k.loop(k.begin, k.end, 1, [&](Int index) {
      Row row(k, op.getInput(), op.getAxis(), index);
      row.fetch();
      compute(k, row, op);
    });
    return {product(shapeOf(op).take_front(op.getAxis())),
            product(shapeOf(op))};
  }

private:
  static void compute(Kernel &k, Row &row, graph::SoftmaxOp op) {
    Value top = row.reduce(Combiner::Max, [](Value x) { return x; });
    auto shifted = [&](Value x) { return k.make<arith::SubFOp>(x, top); };
    Value total = row.reduce(
        Combiner::Sum, [&](Value x) { return k.make<math::ExpOp>(shifted(x)); },
        !op.getLog());
    if (op.getLog()) {
      Value logTotal = k.make<math::LogOp>(total);
      return row.finish(
          [&](Value x) { return k.make<arith::SubFOp>(shifted(x), logTotal); });
    }
    Value scale = k.make<arith::DivFOp>(k.real(total.getType(), 1), total);
    row.finish([&](Value x) { return k.make<arith::MulFOp>(x, scale); });
  }

  /// Measuring from the row's first element keeps the digits that a large mean
  /// would take.
  static void compute(Kernel &k, Row &row, graph::NormalizeOp op) {
    Value count = k.vector.spread(
        k.make<arith::SIToFPOp>(k.getF32Type(), k(row.length())));
    auto mean = [&](Row::Function f, bool keep) {
      return k.make<arith::DivFOp>(row.reduce(Combiner::Sum, f, keep), count);
    };
    Value origin = k.vector.spread(k.load(k.getF32Type(), k.workspace));
    Value center =
        mean([&](Value x) { return k.make<arith::SubFOp>(x, origin); },
             /*keep=*/true);
    auto centered = [&](Value x) { return k.make<arith::SubFOp>(x, center); };
    Value variance = mean(
        [&](Value x) {
          return k.make<arith::MulFOp>(centered(x), centered(x));
        },
        /*keep=*/false);
    Value epsilon = k.real(count.getType(), op.getEpsilon().convertToDouble());
    Value scale = k.make<arith::DivFOp>(
        k.real(count.getType(), 1),
        k.make<math::SqrtOp>(k.make<arith::AddFOp>(variance, epsilon)));
    row.finish(
        [&](Value x) { return k.make<arith::MulFOp>(centered(x), scale); });
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createSoftmaxRows(const Machine &machine) {
  return std::make_unique<Rows<graph::SoftmaxOp>>("softmax.rows", machine);
}

std::unique_ptr<CpuStrategy> createNormalizeRows(const Machine &machine) {
  return std::make_unique<Rows<graph::NormalizeOp>>("normalize.rows", machine);
}

} // namespace onnxc::cpu
