// Ops whose elements come from computed positions.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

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

  return n.b.map(shape, [&](Indices i) {
    Expr index = n.checked(indices.read(i.slice(axis, indices.rank())), extent);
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
  return n.b.map(indices.shape(), [&](Indices i) {
    SmallVector<Expr> from(i);
    from[axis] = n.checked(indices.read(i), x.dim(axis));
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
  return n.b.map(shape, [&](Indices i) {
    SmallVector<Expr> picked;
    for (int64_t k : llvm::seq(*depth))
      picked.push_back(n.checked(
          indices.read(joined<Expr>(i.take_front(outer), n.b.index(k))),
          x.dim(batch + k)));
    return x.read(
        joined<Expr>(i.take_front(batch), picked, i.drop_front(outer)));
  });
}

/// Where a padding mode finds position `i` of an axis that has `size`.
static Expr foldInto(Expr i, const Size &size, StringRef mode) {
  if (mode == "edge")
    return min(max(i, 0), size - 1);
  if (mode == "wrap") {
    Expr rest = i % size;
    return select(rest >= 0, rest, rest + size);
  }
  Size period = max(2 * (size - 1), 1);
  Expr phase = abs(i) % period;
  return min(phase, period - phase);
}

static Results lowerPad(Node &n) {
  Expr x = n[0];
  Axes all = axesBetween(0, x.rank());
  Shape axes = n[3] ? n.axes(3, x.rank()) : Shape(ArrayRef(all));
  Shape pads = n.sizes(1, 2 * std::ssize(axes)), before(x.rank(), 0),
        shape(x.shape());
  // One that has saturated fails too.
  constexpr auto most = static_cast<int64_t>(maxElements) - 1;
  for (const Size &pad : pads) {
    n.b.require(pad, Relation::AtMost, most, "its pads are too large");
    n.b.require(-most, Relation::AtMost, pad, "its pads are too large");
  }

  // Negative pads cut first, and the modes see only what is left.
  for (int64_t axis : all) {
    Size head = valueForAxis(n.b, axes, pads, axis, 0);
    Size tail = valueForAxis(n.b, axes, ArrayRef(pads).drop_front(axes.size()),
                             axis, 0);
    Size kept = x.dim(axis) + min(head, 0) + min(tail, 0);
    n.b.require(0, Relation::AtMost, kept, "its pads leave a dimension of {1}");
    x = x.slice(axis, max(-head, 0), kept);
    before[axis] = max(head, 0);
    shape[axis] += head + tail;
  }
  shape = n.b.asShape(shape);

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

  for (int64_t axis : all)
    if (shape[axis] != x.dim(axis))
      n.b.require(min(product(shape), 1), Relation::AtMost, x.dim(axis),
                  "it has no element to pad with");
  return n.b.map(shape, [&](Indices i) {
    SmallVector<Expr> from(i);
    for (int64_t axis : all)
      if (shape[axis] != x.dim(axis))
        from[axis] = foldInto(i[axis] - before[axis], x.dim(axis), mode);
    return x.read(from);
  });
}

static Results lowerTrilu(Node &n) {
  Expr x = n[0], k = n.scalar(1);
  expectRankAtLeast(x, 2);
  return n.b.map(x.shape(), [&](Indices i) {
    Expr diagonal = i.back() - i[i.size() - 2];
    Expr limit = k ? k.read({}) : n.b.index(0);
    return x.read(i,
                  n.integer("upper") ? diagonal >= limit : diagonal <= limit);
  });
}

static Results lowerCenterCropPad(Node &n) {
  Expr x = n[0];
  Axes axes = n.attribute("axes") ? resolveAxes(n.integers("axes"), x.rank())
                                  : axesBetween(0, x.rank());
  Shape sizes = n.b.asShape(n.sizes(1, std::ssize(axes))), shape(x.shape()),
        before(x.rank(), 0);
  for (auto [axis, size] : llvm::zip(axes, sizes)) {
    before[axis] = floorDiv(max(size - shape[axis], 0), 2) -
                   floorDiv(max(shape[axis] - size, 0), 2);
    shape[axis] = size;
  }
  return n.b.pad(x, before, shape);
}

static Results lowerOneHot(Node &n) {
  Expr indices = widened(n[0]), values = n[2].reshape(Size(2));
  int64_t axis = resolveAxis(n.integer("axis"), indices.rank() + 1);
  Size depth = n.b.asShape(n.b.sizesOf(widened(n.scalar(1))))[0];
  return n.b.map(
      joined<Size>(indices.shape().take_front(axis), depth,
                   indices.shape().drop_front(axis)),
      [&](Indices i) {
        Expr index =
            indices.read(joined(i.take_front(axis), i.drop_front(axis + 1)))
                .cast(n.b.getI64Type());
        return select(equal(index, i[axis]) | equal(index + depth, i[axis]),
                      values.read(n.b.index(1)), values.read(n.b.index(0)));
      });
}

static Results lowerReverseSequence(Node &n) {
  Expr x = n[0];
  expectRankAtLeast(x, 2);
  Axes axes = resolveAxes({n.integer("time_axis"), n.integer("batch_axis")}, 2);
  Expr lengths = n[1].reshape(x.dim(axes[1]));
  n.requireAll((lengths >= 0) & (lengths <= x.dim(axes[0])),
               "{0} of its lengths are out of range");
  return n.b.map(x.shape(), [&](Indices i) {
    SmallVector<Expr> from(i);
    Expr length = lengths.read(i[axes[1]]), time = i[axes[0]];
    from[axes[0]] = select(time < length, length - 1 - time, time);
    return x.read(from);
  });
}

static Results lowerTensorScatter(Node &n) {
  Expr past = n[0], update = n[1];
  int64_t axis = resolveAxis(n.integer("axis"), past.rank());
  expectRank(update, past.rank());
  if (axis == 0)
    invalid("its axis cannot be that of the batch");
  Shape shape(past.shape());
  Size capacity = std::exchange(shape[axis], update.dim(axis));
  for (auto [size, expected] : llvm::zip(update.shape(), shape))
    n.b.require(size, Relation::Equal, expected,
                "its update has a dimension of {0} where its cache has {1}");
  n.b.require(shape[axis], Relation::AtMost, capacity,
              "its update has a length of {0}, and its cache of {1}");
  Expr starts = n[2] ? n[2].reshape(past.dim(0))
                     : n.b.zeros(past.dim(0), n.b.getI64Type());
  bool wraps = n.string("mode") == "circular";
  if (!wraps && n[2])
    n.requireAll((starts >= 0) & (starts <= capacity - shape[axis]),
                 "{0} of its updates do not fit into the cache");
  return n.b.map(past.shape(), [&](Indices i) {
    SmallVector<Expr> from(i);
    from[axis] = i[axis] - starts.read(i[0]);
    if (wraps)
      from[axis] = foldInto(from[axis], capacity, "wrap");
    Expr isNew = (from[axis] >= 0) & (from[axis] < shape[axis]);
    return select(isNew, update.read(from, isNew), past.read(i));
  });
}

static constexpr Rule indexingRules[] = {
    {"CenterCropPad", "axes", lowerCenterCropPad},
    {"Gather", "axis", lowerGather},
    {"GatherElements", "axis", lowerGatherElements},
    {"GatherND", "batch_dims", lowerGatherND,
     "The last dimension of the indices must be known"},
    {"OneHot", "axis", lowerOneHot},
    {"Pad", "mode=edge|reflect|wrap", lowerPad},
    {"ReverseSequence", "batch_axis time_axis", lowerReverseSequence},
    {"TensorScatter", "axis mode=circular", lowerTensorScatter},
    {"Trilu", "upper", lowerTrilu},
};
constexpr Family indexingOps{"", Family::Moves, indexingRules};

} // namespace onnxc::lower
