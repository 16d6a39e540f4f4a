// Ops that rearrange elements in ways that strides can express.

#include "passes/Lower/Node.h"

namespace onnxc::lower {

/// A zero copies the input's dimension only if it is a constant: a computed
/// size that turns out to be zero means zero.
static Results lowerReshape(Node &n) {
  Shape shape = n.sizes(1);
  Size *open = nullptr;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    if (size == 0 && !n.integer("allowzero")) {
      if (axis >= n[0].shape().size())
        invalid("it copies dimension {0} of the shape {1}", axis,
                toString(n[0].shape()));
      size = n[0].shape()[axis];
    } else if (size == -1 && !open) {
      open = &size;
      size = 1;
    }
    n.b.require(0, Relation::AtMost, size, "a dimension cannot be {1}");
  }
  if (open) {
    // Sizes on both sides cancel, which the quotient of the products would
    // hide.
    Shape spare(n[0].shape()), divisors;
    for (const Size &size : shape)
      if (Size *same = llvm::find(spare, size); same != spare.end())
        spare.erase(same);
      else
        divisors.push_back(size);
    *open = floorDiv(product(spare), product(divisors));
  }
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
  Axes axes = n[1] ? resolveAxes(n.integers(1), n[0].rank()) : Axes();
  Shape shape;
  for (int64_t axis : llvm::seq(n[0].rank())) {
    Size size = n[0].dim(axis);
    if (!n[1] && size != 1 && !provedDifferent(size, 1))
      unsupported("with no axes, its rank depends on whether {0} is 1", size);
    if (n[1] ? llvm::is_contained(axes, axis) : size == 1)
      n.b.require(size, Relation::Equal, 1,
                  "cannot squeeze a dimension of {0}");
    else
      shape.push_back(size);
  }
  return n[0].reshape(shape);
}

static Results lowerUnsqueeze(Node &n) {
  Axes axes = n.integers(1);
  axes = resolveAxes(axes, n[0].rank() + std::ssize(axes));
  llvm::sort(axes);
  Shape shape(n[0].shape());
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return n[0].reshape(shape);
}

static Results lowerTranspose(Node &n) {
  int64_t rank = n[0].rank();
  if (!n.attribute("perm"))
    return n[0].transpose(llvm::to_vector(llvm::reverse(axesBetween(0, rank))));
  return n[0].transpose(resolveAxes(n.list("perm", rank, 0), rank));
}

static Results lowerExpand(Node &n) {
  Shape shape = n.sizes(1);
  for (const Size &size : shape)
    n.b.require(0, Relation::AtMost, size, "a dimension cannot be {1}");
  return n[0].broadcastTo(n.b.broadcastShapes(n[0].shape(), shape));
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
    tiled.push_back(count * size);
  }
  return n[0].reshape(spread).broadcastTo(repeated).reshape(tiled);
}

/// Brings "as far as it goes", which files spell as INT64_MAX, to where sums of
/// it cannot wrap.
static Size tame(const Size &size) {
  constexpr auto far = static_cast<int64_t>(maxElements);
  return size.isStatic() ? clamp(size, -far, far) : size;
}

static Results lowerSlice(Node &n) {
  Shape starts = n.sizes(1), ends = n.sizes(2);
  Axes axes = n[3] ? n.integers(3) : axesBetween(0, std::ssize(starts));
  SmallVector<int64_t> steps =
      n[4] ? n.integers(4) : SmallVector<int64_t>(starts.size(), 1);
  if (!llvm::all_equal({starts.size(), ends.size(), axes.size(), steps.size()}))
    invalid("its starts, ends, axes and steps differ in length");

  Expr x = n[0];
  for (auto [axis, start, end, step] :
       llvm::zip(resolveAxes(axes, x.rank()), starts, ends, steps)) {
    if (step == 0)
      invalid("it has a step of zero");
    Size size = x.dim(axis), stride = tame(step);
    auto position = [&](const Size &index) {
      Size isNegative = clamp(-tame(index), 0, 1);
      return tame(index) + isNegative * size;
    };
    if (step > 0) {
      Size first = clamp(position(start), 0, size);
      Size span = clamp(position(end), 0, size) - first;
      x = x.slice(axis, first, ceilDiv(max(span, 0), stride), stride);
    } else {
      Size first = clamp(position(start), 0, size - 1);
      Size span = first - clamp(position(end), -1, size - 1);
      x = x.slice(axis, first, ceilDiv(max(span, 0), -stride), stride);
    }
  }
  return x;
}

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
    results.push_back(n[0].slice(axis, start, part));
    start += part;
  }
  n.b.require(start, Relation::Equal, size, "its parts add up to {0}, not {1}");
  return results;
}

static Results lowerConcat(Node &n) {
  return n.b.concat(n.inputs, resolveAxis(n.integer("axis"), n[0].rank()));
}

ArrayRef<Rule> viewRules() {
  static constexpr Rule rules[] = {
      {"Concat", "axis", lowerConcat},
      {"Expand", "", lowerExpand},
      {"Flatten", "axis", lowerFlatten},
      {"Reshape", "allowzero", lowerReshape},
      {"Slice", "", lowerSlice},
      {"Split", "axis num_outputs", lowerSplit},
      {"Squeeze", "", lowerSqueeze},
      {"Tile", "", lowerTile},
      {"Transpose", "perm", lowerTranspose},
      {"Unsqueeze", "", lowerUnsqueeze},
  };
  return rules;
}

} // namespace onnxc::lower
