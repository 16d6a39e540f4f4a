// Ops that rearrange elements in ways that strides can express.

#include "passes/Lower/Families.h"
#include "passes/Lower/OpenRank.h"

namespace onnxc::lower {

static Results lowerFlatten(Node &n) {
  int64_t axis = n.integer("axis"), rank = n[0].rank();
  axis = axis == rank ? axis : resolveAxis(axis, rank);
  ArrayRef<Size> shape = n[0].shape();
  return n[0].reshape(
      {product(shape.take_front(axis)), product(shape.drop_front(axis))});
}

static Results lowerSqueeze(Node &n) {
  Expr x = n[0];
  // An empty list is no list, as in TensorFlow and ONNX Runtime.
  if (!n[1] || product(n[1].shape()) == 0)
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
  Shape repeats = n.sizes(1, n[0].rank()), spread, repeated, tiled;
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

/// Going backwards, exporters too write the largest int32 or int64 for "as far
/// as it goes". By the text, such a slice would be empty.
static Size backwardEnd(graph::Builder &b, const Size &end) {
  if (!end.isStatic() && !dependsOnData(end))
    return end;
  Size isLargest = isEqual(end, INT32_MAX) + 1 - isBelow(end, tame(INT64_MAX));
  return b.name(choose(b.name(isLargest, {0, 1}), tame(INT64_MIN), end));
}

namespace {
struct SliceLists {
  Shape starts, ends, axes, steps;
};
} // namespace

/// The four lists are equally long, so one whose length is known is enough.
/// Failing that, the default axes let the lists be filled up with whole axes.
static SliceLists sliceLists(Node &n) {
  int64_t rank = n[0].rank();
  auto lengthOf = [&](size_t input) { return product(n[input].shape()); };
  auto lists = llvm::seq<size_t>(1, 5);
  auto known = llvm::find_if(lists, [&](size_t input) {
    return n[input] && lengthOf(input).isStatic();
  });
  bool isFilledUp = known == lists.end() && !n[3];
  int64_t length = 0;
  if (isFilledUp)
    while (length < rank && !provedAtMost(lengthOf(1), length))
      ++length;
  else
    length = std::ssize(n.sizes(known == lists.end() ? 3 : *known));

  auto read = [&](size_t input, int64_t otherwise) {
    if (!n[input])
      return Shape(length, otherwise);
    if (!isFilledUp)
      return llvm::map_to_vector(n.sizes(input, length), tame);
    n.b.require(lengthOf(input), Relation::Equal, min(lengthOf(1), rank),
                "it has a list of {0} entries for {1} axes");
    Type type = n.b.getI64Type();
    return n.b.sizesOf(n.b.pad(n[input].flatten().cast(type), Size(0),
                               Size(length), n.number(type, tame(otherwise))));
  };
  return {.starts = read(1, 0),
          .ends = read(2, INT64_MAX),
          .axes =
              n[3] ? n.axes(3, rank, length)
                   : Shape(ArrayRef(resolveAxes(axesBetween(0, length), rank))),
          .steps = read(4, 1)};
}

static Results lowerSlice(Node &n) {
  Expr x = n[0];
  auto [starts, ends, axes, steps] = sliceLists(n);
  for (int64_t axis : llvm::seq(x.rank())) {
    if (hasAxis(n.b, axes, axis) == 0)
      continue;
    Size size = x.dim(axis), step = valueForAxis(n.b, axes, steps, axis, 1);
    Size start = valueForAxis(n.b, axes, starts, axis, 0),
         end = valueForAxis(n.b, axes, ends, axis, size);
    Size stride = max(step, -step), isBackward = isBelow(step, 0);
    n.b.require(1, Relation::AtMost, stride, "it has a step of zero");
    auto backwards = [&] {
      return sliceOf(size, start, backwardEnd(n.b, end), stride,
                     /*isBackward=*/true);
    };
    auto [first, count] = isBackward == 1 ? backwards()
                                          : sliceOf(size, start, end, stride,
                                                    /*isBackward=*/false);
    // This bound lets `list[i : i + 1]` be the shape operand of another node.
    if (Size width = end - start; isBackward == 0 && width.isStatic() &&
                                  provedAtMost(1, width) &&
                                  dependsOnData(count))
      count = min(count, width);
    if (!isBackward.isStatic()) {
      auto [last, back] = backwards();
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
  Shape parts = n[1] ? n.sizes(1, count) : Shape(count, ceilDiv(size, count));
  if (!n[1])
    parts.back() = size - parts.front() * (count - 1);
  if (!n[1] && n.integer("num_outputs") != count)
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

/// A part that adds nothing along the axis may have any other sizes: callers
/// pass such a placeholder for the first cache, and loops start from one. The
/// result has those of the part that is least likely to be a placeholder. A
/// state must have the result's sizes, to be extended in place.
static Results lowerConcat(Node &n) {
  int64_t axis = resolveAxis(n.integer("axis"), n[0].rank());
  auto parts = llvm::to_vector_of<Expr>(n.inputs);
  auto across = [&](Expr part, const Size &length) {
    Shape shape(part.shape());
    shape[axis] = length;
    return shape;
  };
  if (llvm::any_of(parts, [&](Expr x) { return x.rank() != n[0].rank(); }) ||
      llvm::all_of(parts,
                   [&](Expr x) { return across(x, 0) == across(n[0], 0); }) ||
      hasState(n.origin))
    return n.b.concat(parts, axis);

  auto weight = [&](Expr part) {
    return std::tuple(
        provedAtMost(1, part.dim(axis)), part.dim(axis) != 0,
        llvm::count_if(across(part, 0), std::mem_fn(&Size::isStatic)));
  };
  auto lastFirst = llvm::reverse(parts);
  Expr model = llvm::all_of(parts, [&](Expr x) { return x.dim(axis) == 0; })
                   ? parts.front()
                   : *llvm::max_element(lastFirst, [&](Expr a, Expr b) {
                       return weight(a) < weight(b);
                     });
  for (Expr &part : parts) {
    Shape shape = across(model, part.dim(axis));
    Size counts = min(part.dim(axis), 1);
    for (auto [size, expected] : llvm::zip(part.shape(), shape))
      n.b.require(size * counts, Relation::Equal, expected * counts,
                  "cannot join tensors whose sizes off the axis are {0} and "
                  "{1}");
    // Unlike a reshape, a slice keeps any layout.
    for (auto [k, size] : llvm::enumerate(shape))
      part = part.slice(static_cast<int64_t>(k), 0, size);
  }
  return n.b.concat(parts, axis);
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
    {"Reshape", "allowzero", lowerReshape},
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
