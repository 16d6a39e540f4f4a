// The Reduce family, running totals, pooling over a whole image, and finding an
// extreme.

#include "passes/Lower/Families.h"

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

/// For integers, by way of f64.
template <Reduction reduction>
static Expr inFloats(Expr x, ArrayRef<int64_t> axes) {
  Type type = x.elementType();
  return reduction(x.isFloat() ? x
                               : x.cast(Float64Type::get(type.getContext())),
                   axes)
      .cast(type);
}

static Expr normL2(Expr x, ArrayRef<int64_t> axes) {
  return sqrt(sumSquare(x, axes));
}

static Expr logSumExp(Expr x, ArrayRef<int64_t> axes) {
  Expr top = x.reduce(Combiner::Max, axes);
  Expr shift = select(abs(top) < HUGE_VAL, top, 0);
  return logSum(exp(x - shift), axes) + shift;
}

template <Reduction reduction>
static Results lowerReduce(Node &n) {
  Expr x = n[0];
  Shape axes = n[1] ? n.axes(1, x.rank()) : Shape();
  if (axes.empty() && !n.integer("noop_with_empty_axes"))
    axes = Shape(ArrayRef(axesBetween(0, x.rank())));

  Expr result;
  if (std::optional<Axes> known = asStatic(axes)) {
    llvm::sort(*known);
    result = reduction(x, *known);
  } else {
    // Each axis becomes one that is kept and one that is not; one has size one.
    Shape split, kept;
    Axes reduced;
    for (int64_t axis : llvm::seq(x.rank())) {
      Size isReduced = hasAxis(n.b, axes, axis);
      kept.push_back(valueForAxis(n.b, isReduced, Size(1), 1, x.dim(axis)));
      split.append(
          {kept.back(), valueForAxis(n.b, isReduced, x.dim(axis), 1, 1)});
      reduced.push_back(2 * axis + 1);
    }
    result = reduction(x.reshape(split), reduced).reshape(kept);
  }
  return n.integer("keepdims")
             ? result
             : result.reshape(withoutAxes(n.b, result.shape(), axes));
}

template <Reduction reduction>
static Results lowerGlobalPool(Node &n) {
  expectRankAtLeast(n[0], 2);
  return reduction(n[0], axesBetween(2, n[0].rank()));
}

/// The index along `axis` of each element of `x`, as an i32 if that holds it.
static Expr positions(Node &n, Expr x, int64_t axis) {
  Type type =
      n.b.getIntegerType(provedAtMost(x.dim(axis), INT32_MAX) ? 32 : 64);
  return n.b.map(x.shape(), [&](Indices i) { return i[axis].cast(type); });
}

/// Where along `axis` the extreme is, or the first NaN; the axis stays.
static Expr findExtreme(Node &n, int64_t axis, Combiner which, bool takesLast) {
  Expr x = n[0];
  Expr isIt = equal(x, x.reduce(which, axis)) | isNaN(x);
  return select(isIt, positions(n, x, axis), takesLast ? Size(0) : x.dim(axis))
      .reduce(takesLast ? Combiner::Max : Combiner::Min, axis);
}

template <Combiner which>
static Results lowerArgExtreme(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  Shape others(n[0].shape());
  others[axis] = 1;
  n.b.require(min(product(others), 1), Relation::AtMost, n[0].dim(axis),
              "its axis is empty");
  Expr index = findExtreme(n, axis, which, n.integer("select_last_index") != 0);
  Shape shape(index.shape());
  if (!n.integer("keepdims"))
    shape.erase(shape.begin() + axis);
  return index.cast(n.b.getI64Type()).reshape(shape);
}

static Results lowerHardmax(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  Expr first = findExtreme(n, axis, Combiner::Max, /*takesLast=*/false);
  return equal(positions(n, n[0], axis), first).cast(n[0].elementType());
}

template <Combiner combiner>
static Results lowerCumulative(Node &n) {
  expectRankAtLeast(n[0], 1);
  n.scalar(1);
  Expr x =
      n[0].reshape(aroundAxis(n.b, n[0].shape(), n.axes(1, n[0].rank())[0]));
  auto directed = [&](Expr y) { return n.integer("reverse") ? y.flip(1) : y; };
  x = directed(x);
  if (n.integer("exclusive"))
    x = n.b.pad(x, {0, 1, 0}, x.shape(),
                n.number(x.elementType(),
                         graph::identityOf(combiner, x.elementType())));
  return directed(x.scan(combiner)).reshape(n[0].shape());
}

static constexpr StringLiteral both = "keepdims noop_with_empty_axes";
static constexpr Rule reductionRules[] = {
    {"ArgMax", "axis keepdims select_last_index",
     lowerArgExtreme<Combiner::Max>},
    {"ArgMin", "axis keepdims select_last_index",
     lowerArgExtreme<Combiner::Min>},
    {"CumProd", "exclusive reverse", lowerCumulative<Combiner::Product>},
    {"CumSum", "exclusive reverse", lowerCumulative<Combiner::Sum>},
    {"GlobalAveragePool", "", lowerGlobalPool<mean>},
    {"GlobalMaxPool", "", lowerGlobalPool<combine<Combiner::Max>>},
    {"Hardmax", "axis", lowerHardmax},
    {"ReduceL1", both, lowerReduce<normL1>},
    {"ReduceL2", both, lowerReduce<inFloats<normL2>>},
    {"ReduceLogSum", both, lowerReduce<inFloats<logSum>>},
    {"ReduceLogSumExp", both, lowerReduce<inFloats<logSumExp>>},
    {"ReduceMax", both, lowerReduce<combine<Combiner::Max>>},
    {"ReduceMean", both, lowerReduce<mean>},
    {"ReduceMin", both, lowerReduce<combine<Combiner::Min>>},
    {"ReduceProd", both, lowerReduce<combine<Combiner::Product>>},
    {"ReduceSum", both, lowerReduce<sum>},
    {"ReduceSumSquare", both, lowerReduce<sumSquare>},
};
constexpr Family reductionOps{"", Family::Computes, reductionRules};

} // namespace onnxc::lower
