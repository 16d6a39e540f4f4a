// Ops that rearrange elements in ways that strides can express.

#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"

namespace onnxc::lower {

/// The size that -1 stands for, beside these others.
static Size remainingSize(ArrayRef<Size> from, ArrayRef<Size> others) {
  // Sizes on both sides cancel, which the quotient of the products would hide.
  Shape spare(from), divisors;
  for (const Size &size : others)
    if (Size *same = llvm::find(spare, size); same != spare.end())
      spare.erase(same);
    else
      divisors.push_back(size);
  return floorDiv(product(spare), product(divisors));
}

/// A zero copies the input's dimension if it is a constant, or comes straight
/// from data. A computed dimension that turns out to be zero means zero.
static Results lowerReshape(Node &n) {
  ArrayRef<Size> from = n[0].shape();
  Shape shape = n.sizes(1), isOpen;
  Size opened;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    bool isRaw = dependsOnData(size) && !provedAtMost(0, size);
    bool copies = !n.integer("allowzero") && axis < from.size();
    if (size == 0 && !n.integer("allowzero") && !copies)
      invalid("it copies dimension {0} of the shape {1}", axis, toString(from));
    isOpen.push_back(isRaw || size == -1 ? n.b.name(isEqual(size, -1), {0, 1})
                                         : 0);
    opened += isOpen.back();
    if (size == 0 && copies)
      size = from[axis];
    else if (isRaw && copies)
      size = n.b.name(size + 2 * isOpen.back() + isEqual(size, 0) * from[axis]);
    else
      size += 2 * isOpen.back();
  }
  n.b.require(opened, Relation::AtMost, 1, "its shape has -1 {0} times");
  shape = n.b.asShape(shape);
  Size rest = remainingSize(from, shape);
  for (auto [size, flag] : llvm::zip(shape, isOpen))
    size = valueForAxis(n.b, flag, rest, 1, size);
  return n[0].reshape(shape);
}

static Results lowerFlatten(Node &n) {
  int64_t axis = n.integer("axis"), rank = n[0].rank();
  axis = axis == rank ? axis : resolveAxis(axis, rank);
  ArrayRef<Size> shape = n[0].shape();
  return n[0].reshape(
      {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

static Results lowerSqueeze(Node &n) {
  Expr x = n[0];
  if (!n[1])
    return squeezeAll(n.b, x);
  Shape axes = n.axes(1, x.rank());
  for (auto [axis, size] : llvm::enumerate(x.shape()))
    n.b.require(valueForAxis(n.b, axes, Shape(axes.size(), size),
                             static_cast<int64_t>(axis), 1),
                Relation::Equal, 1, "cannot squeeze a dimension of {0}");
  return x.reshape(withoutAxes(n.b, x.shape(), axes));
}

static Results lowerUnsqueeze(Node &n) {
  int64_t rank = n[0].rank() + std::ssize(n.sizes(1));
  return n[0].reshape(withUnitAxes(n.b, n[0].shape(), n.axes(1, rank)));
}

static Results lowerTranspose(Node &n) {
  int64_t rank = n[0].rank();
  if (!n.attribute("perm"))
    return n[0].transpose(llvm::to_vector(llvm::reverse(axesBetween(0, rank))));
  return n[0].transpose(resolveAxes(n.list("perm", rank, 0), rank));
}

static Results lowerExpand(Node &n) {
  Shape shape = n.b.asShape(n.sizes(1));
  Shape result = n.b.broadcastShapes(n[0].shape(), shape);
  for (auto [size, target] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(result)))
    n.b.require(size, Relation::Broadcasts, target,
                "cannot broadcast a dimension of {0} to {1}");
  return n[0].broadcastTo(result);
}

/// [a, b] tiled [r, s] times is [1, a, 1, b] broadcast to [r, a, s, b].
static Results lowerTile(Node &n) {
  Shape repeats = n.sizes(1), spread, repeated, tiled;
  if (repeats.size() != n[0].shape().size())
    invalid("it has {0} repeats for rank {1}", repeats.size(), n[0].rank());
  for (auto [count, size] : llvm::zip(repeats, n[0].shape())) {
    n.b.require(0, Relation::AtMost, count, "cannot repeat {1} times");
    spread.append({1, size});
    repeated.append({count, size});
  }
  repeated = n.b.asShape(repeated);
  for (size_t axis = 0; axis < repeats.size(); ++axis)
    tiled.push_back(repeated[2 * axis] * repeated[2 * axis + 1]);
  return n[0].reshape(spread).broadcastTo(repeated).reshape(tiled);
}

/// Brings "as far as it goes", which files spell as INT64_MAX, to where sums of
/// it cannot wrap.
static Size tame(const Size &size) {
  constexpr auto far = static_cast<int64_t>(maxElements);
  return size.isStatic() ? clamp(size, -far, far) : size;
}

/// Where a slice of an axis begins, and how many elements it has.
static std::pair<Size, Size> sliceOf(const Size &size, const Size &start,
                                     const Size &end, const Size &stride,
                                     bool isBackward) {
  auto position = [&](const Size &index) {
    return index + isBelow(index, 0) * size;
  };
  Size last = isBackward ? size - 1 : size;
  Size first = clamp(position(start), 0, last);
  // Forwards, the count mentions `size` once, and so stays short in a chain.
  Size stop = min(position(end), last);
  Size span =
      isBackward ? first - max(stop, -1) : min(stop - position(start), stop);
  return {first, ceilDiv(max(span, 0), stride)};
}

static Results lowerSlice(Node &n) {
  Expr x = n[0];
  auto tamed = [&](size_t position) {
    return llvm::map_to_vector(n.sizes(position), tame);
  };
  Shape starts = tamed(1), ends = tamed(2),
        steps = n[4] ? tamed(4) : Shape(starts.size(), 1);
  Shape axes = n[3] ? n.axes(3, x.rank())
                    : Shape(ArrayRef(resolveAxes(
                          axesBetween(0, std::ssize(starts)), x.rank())));
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    invalid("its starts, ends, axes and steps differ in length");

  for (int64_t axis : llvm::seq(x.rank())) {
    if (hasAxis(n.b, axes, axis) == 0)
      continue;
    Size size = x.dim(axis), step = valueForAxis(n.b, axes, steps, axis, 1);
    Size start = valueForAxis(n.b, axes, starts, axis, 0),
         end = valueForAxis(n.b, axes, ends, axis, size);
    Size stride = max(step, -step), isBackward = isBelow(step, 0);
    n.b.require(1, Relation::AtMost, stride, "it has a step of zero");
    auto [first, count] = sliceOf(size, start, end, stride, isBackward == 1);
    if (!isBackward.isStatic()) {
      auto [last, back] =
          sliceOf(size, start, end, stride, /*isBackward=*/true);
      first = n.b.name(choose(isBackward, last, first));
      count = n.b.name(choose(isBackward, back, count), {0, size.bounds().hi});
    }
    // A step that is never taken may be too large to multiply a stride by.
    x = x.slice(axis, first, count, count == 1 ? 1 : step);
  }
  return x;
}

/// `border` is left, top, right, bottom; a `scale` is the height and the width.
static Results lowerCrop(Node &n) {
  Expr x = n[0];
  expectRank(x, 4);
  SmallVector<int64_t> border = boundedList(n, "border", 4, 0);
  for (int64_t axis : {2, 3}) {
    int64_t before = border[3 - axis], after = border[5 - axis];
    Size size = n.integers("scale").empty()
                    ? max(x.dim(axis) - before - after, 0)
                    : Size(boundedList(n, "scale", 2, 0)[axis - 2]);
    n.b.require(max(size, after) + before, Relation::AtMost, x.dim(axis),
                "it reaches {0} in a dimension of {1}");
    x = x.slice(axis, before, size);
  }
  return x;
}

static Results lowerIdentity(Node &n) { return n.inputs[0]; }

static Results lowerSplit(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  auto count = static_cast<int64_t>(n.numOutputs());
  Size size = n[0].dim(axis);
  if (static_cast<bool>(n[1]) == static_cast<bool>(n.attribute("num_outputs")))
    invalid("it needs either the input 'split' or the attribute 'num_outputs'");
  Shape parts = n[1] ? n.sizes(1) : Shape(count, ceilDiv(size, count));
  if (!n[1])
    parts.back() = size - parts.front() * (count - 1);
  if ((n[1] ? static_cast<int64_t>(parts.size()) : n.integer("num_outputs")) !=
      count)
    invalid("the number of parts is not that of its {0} outputs", count);

  Size start;
  Results results;
  for (const Size &part : parts) {
    n.b.require(0, Relation::AtMost, part, "a part cannot have the size {1}");
    n.b.require(start + part, Relation::AtMost, size,
                "its parts reach {0} in a dimension of {1}");
    results.emplace_back(
        n[0].slice(axis, start, dependsOnData(part) ? max(part, 0) : part));
    start += part;
  }
  n.b.require(start, Relation::Equal, size, "its parts add up to {0}, not {1}");
  return results;
}

static Results lowerConcat(Node &n) {
  return n.b.concat(llvm::to_vector_of<Expr>(n.inputs),
                    resolveAxis(n.integer("axis"), n[0].rank()));
}

static Results lowerDepthToSpace(Node &n) {
  Expr x = n[0];
  expectRank(x, 4);
  Size block = n.count("blocksize"), depth = floorDiv(x.dim(1), block * block);
  Expr blocks =
      n.string("mode") == "CRD"
          ? x.reshape({x.dim(0), depth, block, block, x.dim(2), x.dim(3)})
                .transpose({0, 1, 4, 2, 5, 3})
          : x.reshape({x.dim(0), block, block, depth, x.dim(2), x.dim(3)})
                .transpose({0, 3, 4, 1, 5, 2});
  return blocks.reshape({x.dim(0), depth, x.dim(2) * block, x.dim(3) * block});
}

static Results lowerSpaceToDepth(Node &n) {
  Expr x = n[0];
  expectRank(x, 4);
  Size block = n.count("blocksize");
  Size height = floorDiv(x.dim(2), block), width = floorDiv(x.dim(3), block);
  return x.reshape({x.dim(0), x.dim(1), height, block, width, block})
      .transpose({0, 3, 5, 1, 2, 4})
      .reshape({x.dim(0), x.dim(1) * block * block, height, width});
}

static constexpr Rule viewRules[] = {
    {"Concat", "axis", lowerConcat},
    {"Crop", "border scale", lowerCrop},
    {"DepthToSpace", "blocksize mode=CRD", lowerDepthToSpace},
    {"DynamicSlice", "", lowerSlice},
    {"Expand", "", lowerExpand},
    {"Flatten", "axis", lowerFlatten},
    {"Identity", "", lowerIdentity},
    {"MemcpyFromHost", "", lowerIdentity},
    {"MemcpyToHost", "", lowerIdentity},
    {"Reshape", "allowzero", lowerReshape,
     "A dimension of another tensor that turns out to be 0 means 0, and does "
     "not copy"},
    {"Slice", "", lowerSlice},
    {"SpaceToDepth", "blocksize", lowerSpaceToDepth},
    {"Split", "axis num_outputs", lowerSplit},
    {"Squeeze", "", lowerSqueeze},
    {"Tile", "", lowerTile},
    {"Transpose", "perm", lowerTranspose},
    {"Unsqueeze", "", lowerUnsqueeze},
};
constexpr Family viewOps{"", Family::Moves, viewRules};

} // namespace onnxc::lower
