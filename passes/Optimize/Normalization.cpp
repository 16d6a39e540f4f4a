// Layer normalization, RMS normalization, and the residual sum before either.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

namespace {
/// sum / count
struct Mean {
  explicit Mean(Value value) {
    if (auto scaling = matchScaling(value)) {
      sum = scaling->first.getDefiningOp<ReduceOp>();
      factor = scaling->second;
    }
  }
  explicit operator bool() { return sum && sum.getCombiner() == Combiner::Sum; }

  /// Whether it divides by the number of elements along its one axis.
  bool isTrue() {
    std::optional<int64_t> count =
        shapeOf(sum.getInput())[sum.getAxes()[0]].asStatic();
    return count && std::abs(factor * static_cast<double>(*count) - 1) < 1e-7;
  }

  ReduceOp sum;
  double factor = 0;
};

/// x / sqrt(mean(square) + epsilon)
struct Quotient {
  Value x, divisor;
  AddOp guarded;
  double epsilon;
  Mean mean;
};
} // namespace

/// The v of `sqrt(v)`, or with `inverse` of `1 / sqrt(v)` or `v ^ -0.5`.
static Value underRoot(Value value, bool inverse) {
  if (auto power = value.getDefiningOp<PowOp>())
    return realLiteral(power.getRhs()) == (inverse ? -0.5 : 0.5)
               ? power.getLhs()
               : Value();
  if (auto quotient = value.getDefiningOp<DivOp>(); quotient && inverse)
    return realLiteral(quotient.getLhs()) == 1
               ? underRoot(quotient.getRhs(), false)
               : Value();
  auto root = value.getDefiningOp<SqrtOp>();
  return root && !inverse ? root.getInput() : Value();
}

static std::optional<Quotient> matchQuotient(Operation *op) {
  if (!isa<DivOp, MulOp>(op))
    return std::nullopt;
  for (unsigned side = isa<DivOp>(op) ? 1 : 0; side < 2; ++side) {
    Value divisor = op->getOperand(side);
    Value radicand =
        underRoot(withoutBroadcast(divisor), /*inverse=*/isa<MulOp>(op));
    auto guarded = radicand ? radicand.getDefiningOp<AddOp>() : nullptr;
    if (!guarded)
      continue;
    auto [epsilon, variance] = producerAndOther<LiteralOp>(guarded);
    if (epsilon && Mean(variance))
      return Quotient{op->getOperand(1 - side), divisor, guarded,
                      realLiteral(epsilon).value_or(0), Mean(variance)};
  }
  return std::nullopt;
}

/// The mean in `centered = x - mean(...)`, if it is that.
static Mean subtractedMean(Value centered) {
  auto difference = centered.getDefiningOp<SubOp>();
  return Mean(difference ? withoutBroadcast(difference.getRhs()) : centered);
}

static bool isCentered(Value x) {
  return x.getDefiningOp<SubOp>() && subtractedMean(x);
}

/// c / sqrt(mean(c * c) + epsilon), where c = x - mean(x)  ->  normalize(x)
/// x / sqrt(mean(x * x) + epsilon)                         ->  normalize rms(x)
template <bool rms>
static bool fuseNorm(Rewriter &r, Operation *op) {
  std::optional<Quotient> q = matchQuotient(op);
  if (!q || literalValue(q->x) || isCentered(q->x) == rms)
    return false;
  auto square = q->mean.sum.getInput().template getDefiningOp<MulOp>();
  if (!square || square.getLhs() != q->x || square.getRhs() != q->x)
    return r.refuse("the mean is not of the square of what is divided");
  ArrayRef<int64_t> axes = q->mean.sum.getAxes();
  if (axes.size() != 1)
    return r.refuse("it is over several axes");
  if (!q->mean.isTrue())
    return r.refuse("a sum is not divided by its number of elements");
  if (!q->divisor.hasOneUse() || !withoutBroadcast(q->divisor).hasOneUse() ||
      !q->guarded->hasOneUse())
    return r.refuse("the deviation has another user");

  Value x = q->x;
  if (!rms) {
    Mean mean = subtractedMean(x);
    x = x.getDefiningOp()->getOperand(0);
    if (mean.sum.getInput() != x || mean.sum.getAxes() != axes ||
        !mean.isTrue())
      return r.refuse("what is subtracted is not the mean along the same axis");
  }
  return r.replace(op, r(x).normalize(axes[0], q->epsilon, rms));
}

/// normalize(x + skip)  ->  skip_normalize(x, skip), which gives the sum too
static bool fuseSkip(Rewriter &r, NormalizeOp op) {
  auto sum = op.getInput().getDefiningOp<AddOp>();
  if (!sum || sum->getBlock() != op->getBlock())
    return false;
  for (Value operand : sum.getOperands())
    if (isa_and_nonnull<BroadcastOp, LiteralOp>(operand.getDefiningOp()))
      return r.refuse("what is added is broadcast, and so no residual");
  r.setInsertionPoint(sum);
  auto fused = SkipNormalizeOp::create(r, op.getType(), op.getType(),
                                       sum.getLhs(), sum.getRhs(), op.getAxis(),
                                       op.getEpsilon(), op.getRms());
  sum.getResult().replaceAllUsesExcept(fused.getSum(), op);
  return r.replace(op, fused.getResult());
}

constexpr Rule layerNorm{"layer-norm", fuseNorm<false>,
                         needs<&Provider::normalization>};
constexpr Rule rmsNorm{"rms-norm", fuseNorm<true>,
                       needs<&Provider::normalization>};
constexpr Rule skipNorm{"skip-norm", on<NormalizeOp, fuseSkip>,
                        needs<&Provider::skipNormalization>};

} // namespace onnxc::optimize
