// Ops whose elements come from computed positions.

#include "passes/Lower/Node.h"

namespace onnxc::lower {

template <typename T>
static SmallVector<T> joined(ArrayRef<T> a, ArrayRef<T> b, ArrayRef<T> c = {}) {
  return llvm::to_vector_of<T>(llvm::concat<const T>(a, b, c));
}

/// An index that was read from a tensor, checked against its axis.
static Expr checked(Node &n, Expr index, const Size &extent) {
  return n.b.make<graph::CheckedIndexOp>(index.cast(n.b.getI64Type()), extent,
                                         n.name());
}

/// A bad index is replaced by zero, so an axis that is indexed must have one.
static void requireIndexable(Node &n, ArrayRef<Size> result,
                             const Size &extent) {
  n.b.require(min(product(result), 1), Relation::AtMost, extent,
              "cannot index a dimension of 0");
}

static Results lowerGather(Node &n) {
  Expr x = n[0], indices = n[1];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  Size extent = x.dim(axis);
  Shape shape = joined(x.shape().take_front(axis), indices.shape(),
                       x.shape().drop_front(axis + 1));

  // One known index picks a slice, which needs no kernel.
  if (auto known = graph::evaluate(indices, 1); known && known->size() == 1) {
    Size index = std::get<Size>(known->front());
    n.b.require(index, Relation::AtMost, extent - 1,
                "index {0} is past the last, {1}");
    n.b.require(-extent, Relation::AtMost, index,
                "index {1} is before the first, {0}");
    return x.slice(axis, index + clamp(-index, 0, 1) * extent, 1)
        .reshape(shape);
  }

  requireIndexable(n, shape, extent);
  return n.b.map(shape, [&](ArrayRef<Expr> i) {
    Expr index =
        checked(n, indices.read(i.slice(axis, indices.rank())), extent);
    return x.read(joined<Expr>(i.take_front(axis), index,
                               i.drop_front(axis + indices.rank())));
  });
}

static Results lowerGatherElements(Node &n) {
  Expr x = n[0], indices = n[1];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  if (indices.rank() != x.rank())
    invalid("its indices have rank {0}, and its data {1}", indices.rank(),
            x.rank());
  for (int64_t other : llvm::seq(x.rank()))
    if (other != axis)
      n.b.require(indices.dim(other), Relation::AtMost, x.dim(other),
                  "its indices have a dimension of {0} where its data has {1}");
  requireIndexable(n, indices.shape(), x.dim(axis));
  return n.b.map(indices.shape(), [&](ArrayRef<Expr> i) {
    SmallVector<Expr> from(i);
    from[axis] = checked(n, indices.read(i), x.dim(axis));
    return x.read(from);
  });
}

static Results lowerGatherND(Node &n) {
  Expr x = n[0], indices = n[1];
  int64_t batch = n.integer("batch_dims"), outer = indices.rank() - 1;
  if (batch < 0 || batch > outer || batch >= x.rank())
    invalid("batch_dims is {0}, for ranks {1} and {2}", batch, x.rank(),
            indices.rank());
  std::optional<int64_t> depth = indices.dim(-1).asStatic();
  if (!depth)
    unsupported("its rank depends on the dimension {0}", indices.dim(-1));
  if (*depth > x.rank() - batch)
    invalid("it has {0} indices for {1} axes", *depth, x.rank() - batch);

  Shape shape =
      joined(indices.shape().drop_back(), x.shape().drop_front(batch + *depth));
  for (int64_t axis : llvm::seq(batch))
    n.b.require(indices.dim(axis), Relation::Equal, x.dim(axis),
                "its indices have a batch of {0}, and its data of {1}");
  for (int64_t k : llvm::seq(*depth))
    requireIndexable(n, shape, x.dim(batch + k));
  return n.b.map(shape, [&](ArrayRef<Expr> i) {
    SmallVector<Expr> picked;
    for (int64_t k : llvm::seq(*depth))
      picked.push_back(checked(
          n, indices.read(joined<Expr>(i.take_front(outer), n.b.index(k))),
          x.dim(batch + k)));
    return x.read(
        joined<Expr>(i.take_front(batch), picked, i.drop_front(outer)));
  });
}

/// Where a padding mode finds position `i` of an axis that has `size`.
static Expr foldInto(Expr i, const Size &size, StringRef mode) {
  if (mode == "edge")
    return min(max(i, 0), size - 1);
  if (mode == "wrap")
    return (i % size + size) % size;
  Size period = max(2 * (size - 1), 1);
  Expr phase = abs(i) % period;
  return min(phase, period - phase);
}

static Results lowerPad(Node &n) {
  Expr x = n[0];
  Axes axes =
      n[3] ? resolveAxes(n.integers(3), x.rank()) : axesBetween(0, x.rank());
  Shape pads = n.sizes(1), before(x.rank(), 0), shape(x.shape());
  if (pads.size() != 2 * axes.size())
    invalid("it has {0} pads for {1} axes", pads.size(), axes.size());

  // Negative pads cut first, and the modes see only what is left.
  for (auto [k, axis] : llvm::enumerate(axes)) {
    const Size &head = pads[k], &tail = pads[k + axes.size()];
    Size kept = x.dim(axis) + min(head, 0) + min(tail, 0);
    n.b.require(0, Relation::AtMost, kept, "its pads leave a dimension of {1}");
    x = x.slice(axis, max(-head, 0), kept);
    before[axis] = max(head, 0);
    shape[axis] += head + tail;
  }
  StringRef mode = n.string("mode");
  if (mode == "constant") {
    Expr value =
        n[2] ? n.scalar(2)
             : n.b.filled(TensorType::get({}, x.elementType()), Size(0));
    // A list of sizes is padded by a map, which can be evaluated.
    if (x.rank() <= 1)
      return n.b.pad(x, before, shape, value);
    return n.b.make<graph::PadOp>(TensorType::get(shape, x.elementType()), x,
                                  value, before);
  }

  for (int64_t axis : axes)
    requireIndexable(n, shape, x.dim(axis));
  return n.b.map(shape, [&](ArrayRef<Expr> i) {
    SmallVector<Expr> from(i);
    for (int64_t axis : axes)
      if (shape[axis] != x.dim(axis))
        from[axis] = foldInto(i[axis] - before[axis], x.dim(axis), mode);
    return x.read(from);
  });
}

static Results lowerTrilu(Node &n) {
  Expr x = n[0], k = n.scalar(1);
  expectRankAtLeast(x, 2);
  return n.b.map(x.shape(), [&](ArrayRef<Expr> i) {
    Expr diagonal = i.back() - i[i.size() - 2];
    Expr limit = k ? k.read({}) : n.b.index(0);
    return x.read(i,
                  n.integer("upper") ? diagonal >= limit : diagonal <= limit);
  });
}

ArrayRef<Rule> indexingRules() {
  static constexpr Rule rules[] = {
      {"Gather", "axis", lowerGather},
      {"GatherElements", "axis", lowerGatherElements},
      {"GatherND", "batch_dims", lowerGatherND},
      {"Pad", "mode=edge|reflect|wrap", lowerPad},
      {"Trilu", "upper", lowerTrilu},
  };
  return rules;
}

} // namespace onnxc::lower
