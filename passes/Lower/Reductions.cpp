// The Reduce family, pooling over a whole image, and finding an extreme.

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

/// The index along `axis` of each element of `x`.
static Expr positions(Node &n, Expr x, int64_t axis) {
  return n.b.map(x.shape(), [&](ArrayRef<Expr> i) { return i[axis]; });
}

/// Where along `axis` the extreme is, or the first NaN; the axis stays.
static Expr findExtreme(Node &n, int64_t axis, Combiner which, bool takesLast) {
  Expr x = n[0];
  Expr isIt = equal(x, x.reduce(which, axis)) | logicalNot(equal(x, x));
  return select(isIt, positions(n, x, axis), takesLast ? Size(0) : x.dim(axis))
      .reduce(takesLast ? Combiner::Max : Combiner::Min, axis);
}

template <Combiner which>
static Results lowerArgExtreme(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  n.b.require(1, Relation::AtMost, n[0].dim(axis), "its axis is empty");
  Expr index = findExtreme(n, axis, which, n.integer("select_last_index") != 0);
  Shape shape(index.shape());
  if (!n.integer("keepdims"))
    shape.erase(shape.begin() + axis);
  return index.reshape(shape);
}

static Results lowerHardmax(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  Expr first = findExtreme(n, axis, Combiner::Max, /*takesLast=*/false);
  return equal(positions(n, n[0], axis), first).cast(n[0].elementType());
}

ArrayRef<Rule> reductionRules() {
  constexpr StringLiteral both = "keepdims noop_with_empty_axes";
  static constexpr Rule rules[] = {
      {"ArgMax", "axis keepdims select_last_index",
       lowerArgExtreme<Combiner::Max>},
      {"ArgMin", "axis keepdims select_last_index",
       lowerArgExtreme<Combiner::Min>},
      {"GlobalAveragePool", "", lowerGlobalPool<mean>},
      {"GlobalMaxPool", "", lowerGlobalPool<combine<Combiner::Max>>},
      {"Hardmax", "axis", lowerHardmax},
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
