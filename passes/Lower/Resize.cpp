// Resize. Every mode is separable, so the axes are resized one after the other.

#include "passes/Lower/Node.h"

namespace onnxc::lower {

namespace {
struct ResizedAxis {
  int64_t axis;
  Size from, to;
  /// As given, or none if it follows from the sizes.
  std::optional<double> scale;
};
} // namespace

static Size scaledSize(const Size &size, double scale) {
  if (std::isnan(scale) || scale <= 0 || scale > maxDimension)
    invalid("it has a scale of {0}", scale);
  if (size.isStatic())
    return static_cast<int64_t>(std::min<double>(
        static_cast<float>(size.bounds().lo) * static_cast<float>(scale),
        2 * maxElements));
  constexpr int64_t denominator = 1024;
  if (scale * denominator != std::floor(scale * denominator))
    unsupported("scaling the free dimension {0} by {1} is not implemented",
                size, scale);
  return floorDiv(size * static_cast<int64_t>(scale * denominator),
                  denominator);
}

static SmallVector<ResizedAxis> resizedAxes(Node &n) {
  Expr x = n[0];
  auto listed = cast_or_null<DenseI64ArrayAttr>(n.attribute("axes"));
  Axes axes = listed ? resolveAxes(listed, x.rank()) : axesBetween(0, x.rank());
  // Older files give an empty tensor for the one that they do not use.
  auto isGiven = [&](size_t position) {
    return n[position] && product(n[position].shape()) != 0;
  };
  if (isGiven(2) == isGiven(3))
    invalid("it needs either scales or sizes");
  if (n[isGiven(2) ? 2 : 3].shape() != ArrayRef(Size(std::ssize(axes))))
    invalid("it needs a scale or a size for each of {0} axes", axes.size());

  SmallVector<ResizedAxis> resized;
  if (isGiven(3)) {
    for (auto [axis, size] : llvm::zip(axes, n.sizes(3)))
      resized.push_back({axis, x.dim(axis), size, std::nullopt});
  } else if (auto scales = graph::evaluate(n[2])) {
    for (auto [axis, scale] : llvm::zip(axes, *scales))
      resized.push_back({axis, x.dim(axis),
                         scaledSize(x.dim(axis), std::get<double>(scale)),
                         std::get<double>(scale)});
  } else {
    unsupported(
        "its input 'scales' decides a shape, and is known only at run time");
  }
  return resized;
}

/// Where in the input, as a float, position `i` of the result lies.
static Expr sourceOf(Node &n, const ResizedAxis &a, Expr i) {
  Type type = n.b.getF32Type();
  Expr x = i.cast(type), from = n.b.filled(type, a.from),
       to = n.b.filled(type, a.to);
  Expr scale = a.scale ? n.b.filled(type, *a.scale) : to / from;
  Expr exact =
      a.scale ? from * scale : to; // The size before it is rounded down.
  StringRef mode = n.string("coordinate_transformation_mode");
  if (mode == "asymmetric")
    return x / scale;
  if (mode == "align_corners")
    return select(exact > 1, x * (from - 1) / (exact - 1), 0);
  if (mode == "tf_half_pixel_for_nn")
    return (x + 0.5) / scale;
  Expr centered = (x + 0.5) / scale - 0.5;
  if (mode == "half_pixel_symmetric")
    return centered + from * 0.5 * (1 - to / exact);
  return mode == "pytorch_half_pixel" ? select(to > 1, centered, 0) : centered;
}

static Expr nearestTo(Expr x, StringRef mode) {
  if (mode == "round_prefer_ceil")
    return floor(x + 0.5);
  if (mode == "round_prefer_floor")
    return -floor(0.5 - x);
  return mode == "ceil" ? -floor(-x) : floor(x);
}

/// Keys' cubic at a distance of at most two.
static Expr cubicWeight(Expr d, double a) {
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1,
                (((d - 5) * d + 8) * d - 4) * a);
}

static Expr resizeAlong(Node &n, Expr x, const ResizedAxis &a) {
  Shape shape(x.shape());
  shape[a.axis] = a.to;
  StringRef mode = n.string("mode");
  return n.b.map(shape, [&](ArrayRef<Expr> i) {
    auto element = [&](Expr position) {
      SmallVector<Expr> at(i);
      at[a.axis] = min(max(position.cast(n.b.getI64Type()), 0), a.from - 1);
      return x.read(at);
    };
    Expr source = sourceOf(n, a, i[a.axis]);
    if (mode == "nearest")
      return element(nearestTo(source, n.string("nearest_mode")));

    Expr sum = n.b.filled(x.elementType(), 0.0), weights = sum;
    int64_t reach = mode == "cubic" ? 2 : 1;
    for (int64_t tap = 1 - reach; tap <= reach; ++tap) {
      Expr position = floor(source) + tap, distance = abs(position - source);
      Expr weight = mode == "cubic"
                        ? cubicWeight(distance, n.real("cubic_coeff_a"))
                        : 1 - distance;
      if (n.integer("exclude_outside"))
        weight = select((position >= 0) & (position < a.from), weight, 0);
      weights = weights + weight.cast(x.elementType());
      sum = sum + weight.cast(x.elementType()) * element(position);
    }
    return n.integer("exclude_outside") ? sum / weights : sum;
  });
}

static Results lowerResize(Node &n) {
  Expr x = n[0];
  if (n.string("mode") != "nearest" && !x.isFloat())
    unsupported("interpolation is not implemented for integers");
  for (const ResizedAxis &a : resizedAxes(n)) {
    n.b.require(0, Relation::AtMost, a.to, "a dimension cannot be {1}");
    n.b.require(min(a.to, 1), Relation::AtMost, a.from,
                "cannot resize a dimension of 0");
    if (a.to != a.from || a.scale.value_or(1) != 1)
      x = resizeAlong(n, x, a);
  }
  return x;
}

ArrayRef<Rule> resizeRules() {
  static constexpr Rule rules[] = {
      // The extrapolation value matters only to tf_crop_and_resize, which is
      // refused.
      {"Resize",
       "axes cubic_coeff_a exclude_outside extrapolation_value "
       "mode=linear|cubic "
       "nearest_mode=round_prefer_ceil|floor|ceil "
       "coordinate_transformation_mode=align_corners|asymmetric|half_pixel_"
       "symmetric|"
       "pytorch_half_pixel|tf_half_pixel_for_nn",
       lowerResize},
  };
  return rules;
}

} // namespace onnxc::lower
