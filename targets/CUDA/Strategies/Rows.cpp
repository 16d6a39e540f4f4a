// Softmax and normalization, with a team for each row.

#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/Team.h"
#include "targets/Common/Formula.h"

namespace onnxc::cuda {

using graph::Combiner;

namespace {

/// The part of a row that one member of a team has. If that is short it is kept
/// in registers, and else computed again for each pass.
class RowShare {
public:
  RowShare(Kernel &k, Team &team, Value input, int64_t axis, Int index);

  using Function = function_ref<Value(Formula)>;
  /// Combines `f` of all the row's elements, and gives that in each lane.
  Formula reduce(Combiner combiner, Function f);
  /// Makes `f` of each element the op's result.
  void finish(Function f);

  Formula first() {
    return {k, span.fill(k.element(input, at(k(0)), k.vector))};
  }
  Formula count() {
    return {k, span.fill(k.make<arith::SIToFPOp>(k.getF32Type(), k(length)))};
  }

private:
  Point at(Lanes position) const {
    return {{axesBetween(0, axis), index}, {{axis}, position}};
  }
  Value compute(Int position) {
    return span.fill(k.element(input, at(span.from(position)), span));
  }
  void each(State &state, function_ref<void(Int position, Formula x)> body);

  Kernel &k;
  Team &team;
  Value input;
  int64_t axis;
  Int index;
  Size length;
  Span span;
  SmallVector<std::pair<Int, Value>> held;
};

} // namespace

RowShare::RowShare(Kernel &k, Team &team, Value input, int64_t axis, Int index)
    : k(k), team(team), input(input), axis(axis), index(index),
      length(shapeOf(input)[axis]),
      span(k, provedMultiple(length, 4) && length.typical() >= 4 * team.size
                  ? 4
                  : 1) {
  constexpr int64_t maxHeld = 32;
  if (!provedAtMost(length, maxHeld * team.size))
    return;
  for (int64_t start = 0; !provedAtMost(length, start);
       start += team.size * span.width) {
    Int position = team.member * span.width + start;
    State x{span.fill(k.real(k.getF32Type(), 0))};
    k.when(position < length, x, [&] { x[0] = compute(position); });
    held.emplace_back(position, x[0]);
  }
}

void RowShare::each(State &state, function_ref<void(Int, Formula)> body) {
  if (held.empty())
    k.loop(team.member * span.width, length, team.size * span.width, state,
           [&](Int position) { body(position, {k, compute(position)}); });
  for (auto [position, x] : held)
    k.when(position < length, state, [&] { body(position, {k, x}); });
}

Formula RowShare::reduce(Combiner combiner, Function f) {
  Type real = k.getF32Type();
  State total{span.fill(emitNumber(k, identityOf(combiner, real), real))};
  each(total, [&](Int, Formula x) {
    total[0] = emitCombine(k, combiner, real, total[0], f(x));
  });
  return {k, span.fill(team.across(combiner, real,
                                   span.across(combiner, real, total[0])))};
}

void RowShare::finish(Function f) {
  State none;
  each(none, [&](Int position, Formula x) {
    k.finishPieces({{f(x), at(span.from(position)), span}});
  });
}

static void compute(RowShare &row, graph::SoftmaxOp op) {
  Formula top = row.reduce(Combiner::Max, [](Formula x) { return x; });
  Formula total = row.reduce(Combiner::Sum,
                             [&](Formula x) { return exponential(x - top); });
  Formula last = op.getLog() ? logarithm(total) : total.like(1.0) / total;
  row.finish([&](Formula x) {
    return op.getLog() ? x - top - last : exponential(x - top) * last;
  });
}

/// Measuring from the row's first element keeps the digits that a large mean
/// would take.
static void compute(RowShare &row, graph::NormalizeOp op) {
  Formula count = row.count(), origin = count.like(0.0), center = origin;
  if (!op.getRms()) {
    origin = row.first();
    center = row.reduce(Combiner::Sum, [&](Formula x) { return x - origin; }) /
             count;
  }
  auto centered = [&](Formula x) { return x - origin - center; };
  Formula variance = row.reduce(Combiner::Sum, [&](Formula x) {
    return centered(x) * centered(x);
  }) / count;
  Formula scale =
      count.like(1.0) / (variance + op.getEpsilon()).with<math::SqrtOp>();
  row.finish([&](Formula x) { return centered(x) * scale; });
}

namespace {

struct RowVariant {
  int64_t threadsPerRow = warpSize;

  void forEachField(auto visit) { visit("threads_per_row", threadsPerRow); }
};

template <typename Op>
class Rows : public CudaStrategy {
public:
  Rows(StringRef name, const Gpu &gpu)
      : CudaStrategy(name, Op::getOperationName(), /*priority=*/10, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessAlongLast(op, vectorAxis(op));
  }

  SmallVector<Variant> variants(Operation *op, Goal) const override {
    bool isLong = shapeOf(op->getResult(0))[vectorAxis(op)].typical() > 1024;
    return {RowVariant{.threadsPerRow = isLong ? Team::wholeBlock : warpSize}};
  }

  bool takesPrologue() const override { return true; }
  int64_t vectorAxis(Operation *op) const override {
    return cast<Op>(op).getAxis();
  }

  Grid emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<Op>(anchor);
    Team team(k, variantOf<RowVariant>(op).threadsPerRow);
    return team.each(
        product(shapeOf(op).take_front(op.getAxis())), [&](Int index) {
          RowShare row(k, team, op.getInput(), op.getAxis(), index);
          compute(row, op);
        });
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createSoftmaxRows(const Gpu &gpu) {
  return std::make_unique<Rows<graph::SoftmaxOp>>("cuda.softmax.rows", gpu);
}

std::unique_ptr<CudaStrategy> createNormalizeRows(const Gpu &gpu) {
  return std::make_unique<Rows<graph::NormalizeOp>>("cuda.normalize.rows", gpu);
}

} // namespace onnxc::cuda
