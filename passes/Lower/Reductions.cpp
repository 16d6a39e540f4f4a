// The Reduce family, and pooling over a whole image.

#include "passes/Lower/Node.h"

namespace onnxc::lower {

using Reduction = Expr (*)(Expr x, ArrayRef<int64_t> axes);

template <Combiner combiner>
static Expr combine(Expr x, ArrayRef<int64_t> axes) {
  return x.reduce(combiner, axes);
}

static constexpr Reduction sum = combine<Combiner::Sum>;

static Expr mean(Expr x, ArrayRef<int64_t> axes) { return x.mean(axes); }
static Expr sumSquare(Expr x, ArrayRef<int64_t> axes) {
  return sum(x * x, axes);
}
static Expr normL1(Expr x, ArrayRef<int64_t> axes) { return sum(abs(x), axes); }
static Expr logSum(Expr x, ArrayRef<int64_t> axes) { return log(sum(x, axes)); }

static Expr normL2(Expr x, ArrayRef<int64_t> axes) {
  if (!x.isFloat())
    unsupported("it is not implemented for integers");
  return sqrt(sumSquare(x, axes));
}

static Expr logSumExp(Expr x, ArrayRef<int64_t> axes) {
  if (!x.isFloat())
    unsupported("it is not implemented for integers");
  Expr top = x.reduce(Combiner::Max, axes);
  Expr shift = select(abs(top) < HUGE_VAL, top, 0);
  return logSum(exp(x - shift), axes) + shift;
}

template <Reduction reduction>
static Results lowerReduce(Node &n) {
  int64_t rank = n[0].rank();
  Axes axes = n[1] ? resolveAxes(n.integers(1), rank) : Axes();
  if (axes.empty() && !n.integer("noop_with_empty_axes"))
    axes = axesBetween(0, rank);
  llvm::sort(axes);
  Expr result = reduction(n[0], axes);
  if (n.integer("keepdims"))
    return result;
  Axes kept = llvm::filter_to_vector(axesBetween(0, rank), [&](int64_t axis) {
    return !llvm::is_contained(axes, axis);
  });
  return result.reshape(pick(result.shape(), kept));
}

template <Reduction reduction>
static Results lowerGlobalPool(Node &n) {
  expectRankAtLeast(n[0], 2);
  return reduction(n[0], axesBetween(2, n[0].rank()));
}

ArrayRef<Rule> reductionRules() {
  constexpr StringLiteral both = "keepdims noop_with_empty_axes";
  static constexpr Rule rules[] = {
      {"GlobalAveragePool", "", lowerGlobalPool<mean>},
      {"GlobalMaxPool", "", lowerGlobalPool<combine<Combiner::Max>>},
      {"ReduceL1", both, lowerReduce<normL1>},
      {"ReduceL2", both, lowerReduce<normL2>},
      {"ReduceLogSum", both, lowerReduce<logSum>},
      {"ReduceLogSumExp", both, lowerReduce<logSumExp>},
      {"ReduceMax", both, lowerReduce<combine<Combiner::Max>>},
      {"ReduceMean", both, lowerReduce<mean>},
      {"ReduceMin", both, lowerReduce<combine<Combiner::Min>>},
      {"ReduceProd", both, lowerReduce<combine<Combiner::Product>>},
      {"ReduceSum", both, lowerReduce<sum>},
      {"ReduceSumSquare", both, lowerReduce<sumSquare>},
  };
  return rules;
}

} // namespace onnxc::lower
