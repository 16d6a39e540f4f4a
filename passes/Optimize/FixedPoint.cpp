// Gets from one quantized tensor to the next with no floats.

#include "passes/Decompose.h"
#include "passes/Optimize/Affine.h"
#include "passes/Optimize/Quantized.h"

namespace onnxc::optimize {

/// sum((x - a) * s)  ->  sum(x - a) * s, for a pool or a reduction
static bool sumIntegers(Rewriter &r, Operation *op) {
  auto pool = dyn_cast<PoolOp>(op);
  auto reduce = dyn_cast<ReduceOp>(op);
  if ((!pool && !reduce) || !r(op->getResult(0)).elementType().isF32() ||
      (pool ? pool.getCombiner() : reduce.getCombiner()) != Combiner::Sum)
    return false;
  std::optional<Quantized> x = Quantized::match(r, op->getOperand(0));
  if (!x || !x->scale)
    return false;
  std::optional<int64_t> zero = x->zero ? uniformInteger(x->zero) : 0;
  std::optional<double> scale = realLiteral(x->scale);
  Size count = product(pool ? Shape(pool.getWindow())
                            : pick(x->stored.shape(), reduce.getAxes()));
  if (!zero || !scale || !provedAtMost(count, INT32_MAX / 256))
    return r.refuse("the scale or the zero point varies, or the sums might "
                    "not fit into 32 bits");

  if (x->isSigned() && x->bits() == 8) {
    x->stored = unsignedActivations(r, x->stored);
    *zero += 128;
  }
  Type wide = r.getI32Type();
  auto centered = [&](Expr bytes) { return bytes.cast(wide) - *zero; };
  Expr sums = pool
                  ? poolOver(r, pool, x->stored, centered)
                  : centered(x->stored).reduce(Combiner::Sum, reduce.getAxes());
  return r.replace(op, sums.cast(r.getF32Type()) * *scale);
}

namespace {
/// `clamp(round(scaled) + zero, least, most)`, as QuantizeLinear is lowered.
struct Rounding {
  static std::optional<Rounding> match(CastOp op);

  Value scaled;
  double zero = 0, least, most;
};
} // namespace

std::optional<Rounding> Rounding::match(CastOp op) {
  auto upper = op.getInput().getDefiningOp<MinOp>();
  auto lower = upper ? upper.getLhs().getDefiningOp<SelectOp>() : nullptr;
  auto test = lower ? lower->getOperand(0).getDefiningOp<LessOp>() : nullptr;
  if (!test || test.getRhs() != lower->getOperand(1))
    return std::nullopt;
  Value x = test.getRhs();
  std::optional<double> zero = 0, least = realLiteral(test.getLhs()),
                        most = realLiteral(upper.getRhs());
  if (auto sum = x.getDefiningOp<AddOp>())
    std::tie(x, zero) = std::pair(sum.getLhs(), realLiteral(sum.getRhs()));
  auto round = x.getDefiningOp<RoundOp>();
  auto isWhole = [](std::optional<double> number) {
    return number && *number == std::floor(*number);
  };
  if (!round || !llvm::all_of(std::array{zero, least, most}, isWhole) ||
      least != realLiteral(lower->getOperand(2)))
    return std::nullopt;
  return Rounding{round->getOperand(0), *zero, *least, *most};
}

/// `constant * 2^bits`, as i32 that broadcast to a tensor of this rank.
static Expr inFixedPoint(Rewriter &r, const PerChannel &constant, int bits,
                         int64_t rank) {
  Shape shape(rank, 1);
  if (!constant.isUniform())
    shape[constant.axis] = std::ssize(constant.values);
  return r.tensorOf(TensorType::get(shape, r.getI32Type()),
                    llvm::map_to_vector(constant.values, [&](double value) {
                      return Number(
                          Size(std::llround(std::ldexp(value, bits))));
                    }));
}

/// The bits by which a number of this magnitude can be shifted up in an i32.
static int headroomOf(double bound) { return 30 - std::ilogb(bound + 1); }

/// Each term is shifted to the top of its word, and multiplied by a fraction.
/// Their sum has as many bits after the point as its largest value leaves.
static bool requantizeInFixedPoint(Rewriter &r, CastOp op) {
  constexpr int leastFractionBits = 10;
  auto type = dyn_cast<IntegerType>(elementTypeOf(op.getType()));
  std::optional<Rounding> rounding =
      type && llvm::is_contained({8U, 16U}, type.getWidth())
          ? Rounding::match(op)
          : std::nullopt;
  std::optional<Affine> x =
      rounding ? Affine::match(rounding->scaled) : std::nullopt;
  if (!rounding || !x || x->terms.empty())
    return false;

  // The result is computed without a sign, as products want it.
  double range = std::ldexp(1, static_cast<int>(type.getWidth())),
         sign = type.isUnsigned() ? 0 : range / 2, zero = rounding->zero + sign;
  auto limitFor = [&](double real) {
    return std::clamp(std::nearbyint(real) + zero, rounding->least + sign,
                      rounding->most + sign);
  };
  if (rounding->least > rounding->most || limitFor(-HUGE_VAL) < 0 ||
      limitFor(HUGE_VAL) >= range)
    return false;
  PerChannel start = *x->offset.combine(zero + 0.5, std::plus());
  double largest = start.largestMagnitude() + range;
  for (const Affine::Term &term : x->terms)
    largest += 2 * (term.bound + 1) * term.factor.largestMagnitude();
  if (!std::isfinite(largest) || headroomOf(largest) < leastFractionBits)
    return r.refuse("the sums have too wide a range for 32 bits");

  int fraction = headroomOf(largest) - 1;
  int64_t rank = typeOf(op).getRank();
  Expr sum = inFixedPoint(r, start, fraction, rank);
  for (const Affine::Term &term : x->terms) {
    int shift = headroomOf(term.bound);
    sum = Expr::apply<MulHighOp>(
              r(term.integers)
                      .reshape(term.shape)
                      .broadcastTo(shapeOf(op))
                      .cast(r.getI32Type())
                  << shift,
              inFixedPoint(r, term.factor, 32 + fraction - shift, rank)) +
          sum;
  }
  // Taking one from the last place matters only to a tie, and makes it even.
  sum = sum - (((sum >> fraction) & 1) ^ (std::llround(zero) & 1));
  sum = min(max(sum, std::llround(limitFor(x->least)) << fraction),
            (std::llround(limitFor(x->most) + 1) << fraction) - 1);
  Expr result =
      (sum >> fraction)
          .cast(r.getIntegerType(type.getWidth(), /*isSigned=*/false));
  if (type.isUnsigned())
    return r.replace(op, result);
  // What widens it reads that form too, so that both need not be stored.
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (isa<CastOp>(user) &&
        r(user->getResult(0)).elementType() == r.getI32Type())
      user->getResult(0).replaceAllUsesWith(result.cast(r.getI32Type()) -
                                            std::llround(sign));
  return r.replace(op, (result ^ std::llround(sign)).bitcast(type));
}

static StringRef needsFixedPoint(const Rewriter &r) {
  return r.environment.prefersFixedPoint ? needsFolding(r)
                                         : "floats are fast on this target";
}

constexpr Rule integerSums{"integer-sums", sumIntegers, needsFixedPoint};
constexpr Rule fixedPoint{"fixed-point", on<CastOp, requantizeInFixedPoint>,
                          needsFixedPoint};

} // namespace onnxc::optimize
