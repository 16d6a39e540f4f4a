// Ops that pick and order elements by their values.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// The sum of the elements of a vector up to each, with that.
static Expr runningTotal(Expr x) {
  return x.reshape({1, x.dim(0), 1}).scan(Combiner::Sum).flatten();
}

/// A vector of zeros with `values[i]` at each `positions[i]` that is not -1.
static Expr place(graph::Builder &b, const Size &length, Expr positions,
                  Expr values) {
  return b.zeros({length, 1}, values.elementType())
      .scatter(positions, values)
      .flatten();
}

Expr positionsOfSet(graph::Builder &b, Expr mask) {
  Type counter =
      b.getIntegerType(provedAtMost(mask.dim(0), INT32_MAX) ? 32 : 64);
  Size count =
      b.countOf(mask.cast(counter).reduce(Combiner::Sum, 0), mask.dim(0));
  return b.call(Purity::Operands, "positions_of_set", mask,
                TensorType::get(count, b.getI64Type()))[0];
}

/// `x` at these positions of an axis, which are known to be in range.
static Expr takeAt(graph::Builder &b, Expr x, int64_t axis, Expr positions) {
  Shape shape(x.shape());
  shape[axis] = positions.dim(0);
  return b.map(shape, [&](Indices i) {
    SmallVector<Expr> at(i);
    at[axis] = positions.read(i[axis]);
    return x.read(at);
  });
}

static Expr sortKeys(graph::Builder &b, Expr x) {
  return isString(x.elementType()) ? x : orderedKeys(b, x);
}

/// The positions of the `count` least keys of each row of `[rows, length,
/// width]`.
static Expr sortRows(graph::Builder &b, Expr keys, const Size &count) {
  return b.call(isString(keys.elementType()) ? Purity::Run : Purity::Operands,
                "sort", keys,
                TensorType::get({keys.dim(0), count}, b.getI64Type()))[0];
}

static Results lowerNonZero(Node &n) {
  Expr x = n[0];
  Expr flat = positionsOfSet(n.b, x.flatten().cast(n.b.getI1Type()));
  SmallVector<Expr> rows{n.b.zeros({0, flat.dim(0)}, n.b.getI64Type())};
  for (auto [size, stride] : llvm::zip(x.shape(), rowMajorStrides(x.shape())))
    rows.push_back((flat / stride % size).unsqueeze(0));
  return n.b.concat(rows, 0);
}

static Results lowerCompress(Node &n) {
  Expr x = n.attribute("axis") ? n[0] : n[0].flatten();
  int64_t axis =
      n.attribute("axis") ? resolveAxis(n.integer("axis"), x.rank()) : 0;
  expectRank(n[1], 1);
  return takeAt(
      n.b, x, axis,
      positionsOfSet(n.b, n[1].slice(0, 0, min(n[1].dim(0), x.dim(axis)))));
}

static Results lowerTopK(Node &n) {
  Expr x = n[0];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  Size count = n.b.asShape(n.size(1))[0];
  n.b.require(count, Relation::AtMost, x.dim(axis),
              "it wants {0} elements of {1}");
  Axes order = axesBetween(0, x.rank());
  std::swap(order[axis], order.back());
  Expr keys = sortKeys(n.b, x.transpose(order));
  ArrayRef<Size> others = keys.shape().drop_back();
  keys = (n.integer("largest") ? keys ^ -1 : keys)
             .reshape({product(others), x.dim(axis), 1});
  Expr indices = sortRows(n.b, keys, count)
                     .reshape(joined<Size>(others, count))
                     .transpose(order);
  return {n.as("GatherElements", {x, indices}, n.option("axis", axis))[0],
          indices};
}

/// After sorting, equal slices lie together, the first of them first.
static Results lowerUnique(Node &n) {
  graph::Builder &b = n.b;
  Expr x = n.attribute("axis") ? n[0] : n[0].flatten();
  int64_t axis =
      n.attribute("axis") ? resolveAxis(n.integer("axis"), x.rank()) : 0;
  Axes front = axesBetween(0, x.rank());
  std::rotate(front.begin(), front.begin() + axis, front.begin() + axis + 1);
  Expr keys = sortKeys(b, x.transpose(front));
  Size length = x.dim(axis), width = product(keys.shape().drop_front());
  keys = keys.reshape({1, length, width});
  Expr order = sortRows(b, keys, length).flatten();
  Expr isFirst = b.map(length, [&](Indices i) {
    Expr own = order.read(i), previous = order.read(max(i[0] - 1, 0));
    return equal(i[0], 0) | b.fold(Combiner::Max, width, [&](Indices k) {
      return logicalNot(equal(keys.read({b.index(0), own, k[0]}),
                              keys.read({b.index(0), previous, k[0]})));
    });
  });

  Expr starts = positionsOfSet(b, isFirst),
       firsts = takeAt(b, order, 0, starts);
  Size count = starts.dim(0);
  Expr counts =
      b.pad(starts, Size(-1), count, n.number(b.getI64Type(), length)) - starts;
  Expr groups =
      place(b, length, order, runningTotal(isFirst.cast(b.getI64Type())) - 1);
  if (!n.integer("sorted")) {
    Expr seen = sortRows(b, firsts.reshape({1, count, 1}), count).flatten();
    groups = takeAt(b, place(b, count, seen, b.iota(count)), 0, groups);
    firsts = takeAt(b, firsts, 0, seen);
    counts = takeAt(b, counts, 0, seen);
  }
  return {takeAt(b, x, axis, firsts), firsts, groups, counts};
}

static Results lowerNonMaxSuppression(Node &n) {
  graph::Builder &b = n.b;
  Expr scores = n[1];
  expectRank(n[0], 3);
  expectRank(scores, 3);
  Size length = scores.dim(2);
  Expr boxes = n[0].reshape({scores.dim(0), length, 4});
  Expr p = boxes.slice(2, 0, 2), q = boxes.slice(2, 2, 2);
  if (n.integer("center_point_box"))
    std::tie(p, q) = std::pair(p - q * 0.5, p + q * 0.5);
  Expr keys = sortKeys(b, scores) ^ -1;
  if (n[4])
    keys = select(scores > n.scalar(4), keys, INT32_MAX);
  Expr overlap = n[3] ? n.scalar(3) : n.number(b.getF32Type(), 0.0);

  Size most = n[2] ? clamp(n.size(2), 0, length) : 0,
       capacity = scores.dim(0) * scores.dim(1) * most;
  Type index = b.getI64Type();
  SmallVector<Expr> results =
      b.call(Purity::Operands, "suppress",
             {b.concat({min(p, q), max(p, q)}, 2), keys, overlap},
             {TensorType::get({capacity, 3}, index), TensorType::get({}, index),
              TensorType::get(length, index),
              TensorType::get({5, most}, b.getF32Type())});
  return results[0].slice(0, 0, b.countOf(results[1], capacity));
}

static constexpr Rule selectionRules[] = {
    {"Compress", "axis", lowerCompress},
    {"NonMaxSuppression", "center_point_box", lowerNonMaxSuppression},
    {"NonZero", "", lowerNonZero},
    {"TopK", "axis largest sorted", lowerTopK},
    {"Unique", "axis sorted", lowerUnique},
};
constexpr Family selectionOps{"", Family::Moves, selectionRules};

} // namespace onnxc::lower
