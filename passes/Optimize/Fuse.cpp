#include "dialects/Graph/Builder.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_FUSE
#include "passes/Passes.h.inc"

using namespace graph;

static Value withoutBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

static std::optional<double> realLiteral(Value value) {
  std::optional<Number> number = literalValue(value);
  const double *real = number ? std::get_if<double>(&*number) : nullptr;
  return real ? std::optional(*real) : std::nullopt;
}

/// Matches sum(x, axis) / size(x, axis), and returns the sum.
static ReduceOp matchMean(Value value) {
  auto quotient = value.getDefiningOp<DivOp>();
  auto sum = quotient ? quotient.getLhs().getDefiningOp<ReduceOp>() : nullptr;
  if (!sum || sum.getCombiner() != Combiner::Sum || sum.getAxes().size() != 1)
    return nullptr;
  std::optional<int64_t> count =
      shapeOf(sum.getInput())[sum.getAxes()[0]].asStatic();
  return count && realLiteral(quotient.getRhs()) == *count ? sum : nullptr;
}

/// c / sqrt(mean(c * c) + epsilon), where c = x - mean(x)  ->  normalize(x)
static void fuseLayerNorm(DivOp quotient) {
  auto centered = quotient.getLhs().getDefiningOp<SubOp>();
  auto deviation = withoutBroadcast(quotient.getRhs()).getDefiningOp<SqrtOp>();
  auto guarded =
      deviation ? deviation.getInput().getDefiningOp<AddOp>() : nullptr;
  if (!centered || !guarded)
    return;
  Value variance = guarded.getLhs(), epsilon = guarded.getRhs();
  if (literalValue(variance))
    std::swap(variance, epsilon);

  std::optional<double> guard = realLiteral(epsilon);
  ReduceOp sum = matchMean(withoutBroadcast(centered.getRhs()));
  ReduceOp sumOfSquares = matchMean(variance);
  if (!guard || !sum || !sumOfSquares || sum.getInput() != centered.getLhs() ||
      sum.getAxes() != sumOfSquares.getAxes())
    return;
  auto square = sumOfSquares.getInput().getDefiningOp<MulOp>();
  if (!square || square.getLhs() != centered || square.getRhs() != centered)
    return;

  graph::Builder b(quotient);
  b.setLoc(b.getFusedLoc({sum.getLoc(), centered.getLoc(), square.getLoc(),
                          sumOfSquares.getLoc(), guarded.getLoc(),
                          deviation.getLoc(), quotient.getLoc()}));
  quotient.replaceAllUsesWith(Value(b.make<NormalizeOp>(
      quotient.getType(), sum.getInput(), sum.getAxes()[0], APFloat(*guard))));
}

namespace {
struct Fuse : impl::FuseBase<Fuse> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      for (DivOp quotient : model.getOps<DivOp>())
        fuseLayerNorm(quotient);
  }
};
} // namespace

} // namespace onnxc
