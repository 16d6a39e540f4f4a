// Softmax and normalization, a row at a time. The row is computed once into the
// thread's workspace, where the later passes find it in the nearest cache.

#include "mlir/Dialect/Math/IR/Math.h"
#include "targets/CPU/Strategies/Row.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/Common/Formula.h"

namespace onnxc::cpu {

using graph::Combiner;

namespace {

template <typename Op>
class Rows : public CpuStrategy {
public:
  Rows(StringRef name, const Machine &machine)
      : CpuStrategy(name, Op::getOperationName(), /*priority=*/10, machine) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessAlongLast(op, vectorAxis(op));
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
      auto at = [&](Int i) -> Point {
        return {{axesBetween(0, op.getAxis()), index},
                {{op.getAxis()}, {i, 1}}};
      };
      Row row{k, k.workspace, shapeOf(op)[op.getAxis()]};
      row.assign([&](Int i, const Span &span) {
        return span.spread(k.element(op.getInput(), at(i), span));
      });
      compute(k, row, op, [&](Row::Function f) {
        row.each([&](Int i, const Span &span) {
          k.finishPieces({{f(row.at(i)), at(i), span}});
        });
      });
    });
    return {product(shapeOf(op).take_front(op.getAxis())),
            product(shapeOf(op))};
  }

private:
  /// Makes f(x) the op's result.
  using Finish = function_ref<void(Row::Function f)>;

  static void compute(Kernel &k, Row &row, graph::SoftmaxOp op, Finish finish) {
    Value top = row.reduce(Combiner::Max, [](Value x) { return x; });
    auto shifted = [&](Value x) { return k.make<arith::SubFOp>(x, top); };
    Value total = row.reduce(
        Combiner::Sum,
        [&](Value x) { return Value(exponential({k, shifted(x)})); },
        !op.getLog());
    if (op.getLog()) {
      Value logTotal = k.make<math::LogOp>(total);
      return finish(
          [&](Value x) { return k.make<arith::SubFOp>(shifted(x), logTotal); });
    }
    Value scale = k.make<arith::DivFOp>(k.real(total.getType(), 1), total);
    finish([&](Value x) { return k.make<arith::MulFOp>(x, scale); });
  }

  /// Measuring from the row's first element keeps the digits that a large mean
  /// would take.
  static void compute(Kernel &k, Row &row, graph::NormalizeOp op,
                      Finish finish) {
    Value count =
        k.vector.spread(k.make<arith::SIToFPOp>(k.getF32Type(), k(row.length)));
    auto mean = [&](Row::Function f, bool keep) {
      return k.make<arith::DivFOp>(row.reduce(Combiner::Sum, f, keep), count);
    };
    Value center;
    if (!op.getRms()) {
      Value origin = k.vector.spread(k.load(k.getF32Type(), row.start));
      center = mean([&](Value x) { return k.make<arith::SubFOp>(x, origin); },
                    /*keep=*/true);
    }
    auto centered = [&](Value x) {
      return center ? k.make<arith::SubFOp>(x, center) : x;
    };
    Value variance = mean(
        [&](Value x) {
          return k.make<arith::MulFOp>(centered(x), centered(x));
        },
        /*keep=*/false);
    Value epsilon = k.real(count.getType(), op.getEpsilon());
    Value scale = k.make<arith::DivFOp>(
        k.real(count.getType(), 1),
        k.make<math::SqrtOp>(k.make<arith::AddFOp>(variance, epsilon)));
    finish([&](Value x) { return k.make<arith::MulFOp>(centered(x), scale); });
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
