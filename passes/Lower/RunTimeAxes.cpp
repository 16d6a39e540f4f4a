// Axes that may be known only at run time.
//
// A rank is static, so such an axis can only choose among sizes, and a choice
// is arithmetic: the size at `axis` is the sum of `size[k] * (axis == k)`.
// Where the axes are constants all but one term vanish, so one formula serves
// both cases.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// The value whose flag is set; at most one is.
static Size flagged(graph::Builder &b, ArrayRef<Size> flags,
                    ArrayRef<Size> values, const Size &otherwise) {
  Size sum = otherwise;
  Bounds bounds = otherwise.bounds();
  for (auto [flag, value] : llvm::zip(flags, values)) {
    sum += flag * (value - otherwise);
    bounds = {std::min(bounds.lo, value.bounds().lo),
              std::max(bounds.hi, value.bounds().hi)};
  }
  return asStatic(flags) ? sum : b.name(sum, bounds);
}

static Shape flagsFor(ArrayRef<Size> positions, const Size &wanted) {
  return llvm::map_to_vector(positions, [&](const Size &position) {
    return isEqual(position, wanted);
  });
}

Size valueForAxis(graph::Builder &b, ArrayRef<Size> axes, ArrayRef<Size> values,
                  int64_t axis, const Size &otherwise) {
  return flagged(b, flagsFor(axes, axis), values, otherwise);
}

Size hasAxis(graph::Builder &b, ArrayRef<Size> axes, int64_t axis) {
  return valueForAxis(b, axes, Shape(axes.size(), 1), axis, 0);
}

/// For each axis of a rank: how many before it are not listed, or -1 if it is.
static Shape placesOfOthers(graph::Builder &b, ArrayRef<Size> axes,
                            size_t rank) {
  Shape places;
  Size count;
  for (size_t axis = 0; axis < rank; ++axis) {
    Size isListed = hasAxis(b, axes, static_cast<int64_t>(axis));
    places.push_back(b.name(choose(isListed, -1, count)));
    count += 1 - isListed;
  }
  return places;
}

Shape withoutAxes(graph::Builder &b, ArrayRef<Size> shape,
                  ArrayRef<Size> axes) {
  Shape places = placesOfOthers(b, axes, shape.size()), result;
  for (int64_t axis : llvm::seq(std::ssize(shape) - std::ssize(axes)))
    result.push_back(valueForAxis(b, places, shape, axis, 0));
  return result;
}

Shape withUnitAxes(graph::Builder &b, ArrayRef<Size> shape,
                   ArrayRef<Size> axes) {
  Shape all(ArrayRef(axesBetween(0, std::ssize(shape)))), result;
  for (const Size &place : placesOfOthers(b, axes, shape.size() + axes.size()))
    result.push_back(flagged(b, flagsFor(all, place), shape, 1));
  return result;
}

Shape aroundAxis(graph::Builder &b, ArrayRef<Size> shape, const Size &axis) {
  Shape before, after;
  for (size_t k = 0; k < shape.size(); ++k) {
    before.push_back(product(shape.take_front(k)));
    after.push_back(product(shape.drop_front(k + 1)));
  }
  Shape flags =
      flagsFor(Shape(ArrayRef(axesBetween(0, std::ssize(shape)))), axis);
  return {flagged(b, flags, before, 0), flagged(b, flags, shape, 0),
          flagged(b, flags, after, 0)};
}

} // namespace onnxc::lower
