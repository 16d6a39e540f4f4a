// Resize. Every mode is separable: each axis has a table of the positions that
// it reads and of their weights, and a map only looks those up.

#include "dialects/Onnx/Producer.h"
#include "passes/Lower/Families.h"

namespace onnxc::lower {

namespace {
struct ResizedAxis {
  int64_t axis;
  Size from, to;
  /// An f32 of rank zero; null if it follows from the sizes.
  Expr scale = {};
  /// The two ends of the region to crop, or null.
  Expr region = {};
};
} // namespace

/// A formula if the scale is known and simple, and else computed in each run.
static Size scaledSize(Node &n, const Size &size, Expr scale) {
  constexpr int64_t denominator = 1024;
  if (std::optional<graph::Number> known = graph::evaluateAt(scale, 0)) {
    double factor = std::get<double>(*known);
    if (std::isnan(factor) || factor <= 0 || factor > maxDimension)
      invalid("it has a scale of {0}", factor);
    if (size.isStatic())
      return static_cast<int64_t>(std::min<double>(
          static_cast<float>(size.bounds().lo) * static_cast<float>(factor),
          2 * maxElements));
    if (factor * denominator == std::floor(factor * denominator))
      return floorDiv(size * static_cast<int64_t>(factor * denominator),
                      denominator);
  }
  return n.b.countOf(min(floor(scale * size), maxElements),
                     static_cast<int64_t>(maxElements));
}

/// One scale for all axes, the least or the greatest of those that the sizes
/// ask.
static void keepAspectRatio(Node &n, MutableArrayRef<ResizedAxis> axes) {
  bool isInside = n.string("keep_aspect_ratio_policy") == "not_larger";
  Type type = n.b.getF32Type();
  Expr scale = n.number(type, isInside ? HUGE_VAL : 0.0);
  for (const ResizedAxis &a : axes) {
    Expr own = n.number(type, a.to) / a.from;
    scale = isInside ? min(scale, own) : max(scale, own);
  }
  for (ResizedAxis &a : axes) {
    a.to = n.b.countOf(min(floor(scale * a.from + 0.5), maxElements),
                       static_cast<int64_t>(maxElements));
    a.scale = scale;
  }
}

/// Scales that change no size move no element either, as in PyTorch.
static void dropIdleScales(Node &n, MutableArrayRef<ResizedAxis> axes) {
  Size changed;
  for (const ResizedAxis &a : axes) {
    std::optional<graph::Number> known = graph::evaluateAt(a.scale, 0);
    if (provedDifferent(a.from, a.to) ||
        (known && std::floor(std::get<double>(*known)) != 1))
      return;
    changed += 1 - isEqual(a.from, a.to);
  }
  for (ResizedAxis &a : axes)
    if (graph::evaluateAt(a.scale, 0) != graph::Number(1.0))
      a.scale = changed == 0 ? n.number(n.b.getF32Type(), 1.0)
                             : select(n.number(n.b.getI64Type(), changed) > 0,
                                      a.scale, 1);
}

static SmallVector<ResizedAxis> resizedAxes(Node &n) {
  Expr x = n[0];
  Axes axes = n.attribute("axes") ? resolveAxes(n.integers("axes"), x.rank())
                                  : axesBetween(0, x.rank());
  Size count = std::ssize(axes);
  // Older files give an empty tensor for one that they do not use.
  auto isGiven = [&](size_t position) {
    return n[position] && product(n[position].shape()) != 0;
  };
  if (isGiven(2) == isGiven(3))
    invalid("it needs either scales or sizes");
  Expr given = n[isGiven(2) ? 2 : 3];
  n.b.require(product(given.shape()), Relation::Equal, count,
              "it has {0} scales or sizes for {1} axes");
  given = given.reshape(count);
  if (isGiven(2) && !graph::evaluate(given))
    n.requireAll(given > 0, "{0} of its scales are not positive");

  SmallVector<ResizedAxis> resized;
  Shape sizes = isGiven(3) ? n.b.sizesOf(given) : Shape();
  for (auto [k, axis] : llvm::enumerate(axes)) {
    Size position = static_cast<int64_t>(k);
    ResizedAxis &a = resized.emplace_back(axis, x.dim(axis));
    a.scale = isGiven(2) ? given.take(0, position) : Expr();
    a.to = a.scale ? scaledSize(n, a.from, a.scale) : sizes[k];
    if (isGiven(1) &&
        n.string("coordinate_transformation_mode") == "tf_crop_and_resize")
      a.region =
          n[1].cast(n.b.getF32Type()).reshape({2, count}).take(1, position);
  }
  if (isGiven(3) && n.string("keep_aspect_ratio_policy") != "stretch")
    keepAspectRatio(n, resized);
  for (auto [a, size] :
       llvm::zip(resized, n.b.asShape(llvm::map_to_vector(
                              resized, std::mem_fn(&ResizedAxis::to)))))
    a.to = size;
  if (isGiven(2) && !onnx::followsText(n.origin))
    dropIdleScales(n, resized);
  return resized;
}

static Expr scaleOf(Node &n, const ResizedAxis &a) {
  return a.scale ? a.scale : n.number(n.b.getF32Type(), a.to) / a.from;
}

/// Where in the input, as a float, each position of the result lies.
static Expr sourcesOf(Node &n, const ResizedAxis &a) {
  Type type = n.b.getF32Type();
  Expr x = n.b.iota(a.to).cast(type), from = n.number(type, a.from),
       to = n.number(type, a.to);
  Expr scale = scaleOf(n, a);
  Expr exact =
      a.scale ? from * scale : to; // The size before it is rounded down.
  // PyTorch and TensorFlow align the corners of the result as it is.
  Expr aligned = onnx::followsText(n.origin) ? exact : to;
  StringRef mode = n.string("coordinate_transformation_mode");
  if (mode == "asymmetric")
    return x / scale;
  if (mode == "align_corners")
    return select(aligned > 1, x * (from - 1) / (aligned - 1), 0);
  if (mode == "tf_half_pixel_for_nn")
    return (x + 0.5) / scale;
  if (mode == "tf_crop_and_resize") {
    auto end = [&](int k) {
      return a.region ? a.region.take(0, k) : n.number(type, Size(k));
    };
    Expr span = (end(1) - end(0)) * (from - 1);
    return end(0) * (from - 1) +
           select(aligned > 1, x * span / (aligned - 1), span * 0.5);
  }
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

Expr cubicWeight(Expr d, double a) {
  return select(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1,
                select(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

/// How many taps on each side a filter can reach. To shrink without aliasing,
/// it is stretched by the inverse of the scale.
static Size reachOf(Node &n, const ResizedAxis &a) {
  int64_t reach = n.string("mode") == "cubic" ? 2 : 1;
  return n.integer("antialias")
             ? reach * max(ceilDiv(a.from, max(a.to, 1)) + (a.scale ? 1 : 0), 1)
             : reach;
}

static Expr clampedIndices(Node &n, const ResizedAxis &a, Expr positions) {
  return min(max(positions.cast(n.b.getI64Type()), 0), a.from - 1);
}

/// If the axis grows by a small whole factor, that.
static std::optional<int64_t> wholeFactorOf(const ResizedAxis &a) {
  constexpr int64_t most = 32;
  for (int64_t count = 2; count <= most; ++count)
    if (a.to == a.from * count &&
        (!a.scale || graph::evaluateAt(a.scale, 0) ==
                         graph::Number(static_cast<double>(count))))
      return count;
  return std::nullopt;
}

/// If the nearest mode only repeats each element a few times: how often.
static std::optional<int64_t> repeatsOf(Node &n, const ResizedAxis &a) {
  StringRef mode = n.string("coordinate_transformation_mode"),
            rounding = n.string("nearest_mode");
  if (rounding == "floor"
          ? mode != "asymmetric" && mode != "tf_half_pixel_for_nn"
          : rounding == "ceil" || !mode.ends_with("half_pixel"))
    return std::nullopt;
  return wholeFactorOf(a);
}

/// Reads a table of positions. If the axis grows by a whole factor, the read
/// says that they follow its index, so that a budget can split the axis.
static Expr positionAt(Expr table, ArrayRef<Expr> indices, const ResizedAxis &a,
                       const Size &reach) {
  Expr position = table.read(indices);
  Operation *read = Value(position).getDefiningOp();
  std::optional<int64_t> factor = wholeFactorOf(a);
  if (factor && reach.isStatic() && !a.region)
    read->setAttr(graph::nearAttr,
                  DenseI64ArrayAttr::get(read->getContext(),
                                         {*factor, reach.constantTerm() + 1}));
  return position;
}

static Expr pickNearest(Node &n, Expr x, ArrayRef<ResizedAxis> axes) {
  Shape shape(x.shape());
  SmallVector<Expr> tables;
  for (const ResizedAxis &a : axes) {
    shape[a.axis] = a.to;
    tables.push_back(
        repeatsOf(n, a)
            ? Expr()
            : clampedIndices(
                  n, a, nearestTo(sourcesOf(n, a), n.string("nearest_mode"))));
  }
  return n.b.map(shape, [&](Indices i) {
    SmallVector<Expr> at(i);
    for (auto [a, table] : llvm::zip(axes, tables))
      at[a.axis] = table ? positionAt(table, i[a.axis], a, 1)
                         : i[a.axis] / repeatsOf(n, a).value_or(1);
    return x.read(at);
  });
}

/// The weights of the taps at these positions, which are `[taps, a.to]`.
static Expr weightsOf(Node &n, const ResizedAxis &a, Expr positions,
                      Expr sources) {
  Expr distances = abs(positions - sources);
  if (n.integer("antialias"))
    distances = distances * min(scaleOf(n, a), 1);
  Expr weights = n.string("mode") == "cubic"
                     ? cubicWeight(distances, n.real("cubic_coeff_a"))
                     : max(1 - distances, 0);
  if (n.integer("exclude_outside"))
    weights = select((positions >= 0) & (positions < a.from), weights, 0);
  bool sumToOne = !n.integer("exclude_outside") && !n.integer("antialias");
  return sumToOne ? weights : weights / weights.reduce(Combiner::Sum, 0);
}

static Expr interpolateAlong(Node &n, Expr x, const ResizedAxis &a) {
  Size reach = reachOf(n, a);
  Expr sources = sourcesOf(n, a);
  Expr positions =
      floor(sources) +
      (n.b.iota(2 * reach) - (reach - 1)).cast(n.b.getF32Type()).unsqueeze(1);
  Expr indices = clampedIndices(n, a, positions),
       weights = weightsOf(n, a, positions, sources).cast(x.elementType());
  Shape shape(x.shape());
  shape[a.axis] = a.to;
  return n.b.map(shape, [&](Indices i) {
    return sumOver(n.b, 2 * reach, [&](Expr tap) {
      SmallVector<Expr> at(i);
      at[a.axis] = positionAt(indices, {tap, i[a.axis]}, a, reach);
      return weights.read({tap, i[a.axis]}) * x.read(at);
    });
  });
}

/// Replaces what lies outside the input by the extrapolation value.
static Expr extrapolate(Node &n, Expr x, const ResizedAxis &a) {
  if (isString(x.elementType()) && n.real("extrapolation_value") != 0)
    invalid("its extrapolation_value cannot stand for a string");
  Expr sources = sourcesOf(n, a);
  return n.b.map(x.shape(), [&](Indices i) {
    Expr source = sources.read(i[a.axis]);
    return select((source >= 0) & (source <= a.from - 1), x.read(i),
                  n.real("extrapolation_value"));
  });
}

static Results lowerResize(Node &n) {
  Type type = n[0].elementType();
  bool interpolatesIntegers = n.string("mode") != "nearest" && !n[0].isFloat();
  if (interpolatesIntegers && isString(type))
    invalid("it cannot interpolate strings");
  Expr x = interpolatesIntegers ? n[0].cast(n.b.getF64Type()) : n[0];
  SmallVector<ResizedAxis> axes = resizedAxes(n);
  // The last axis costs the most for each element, so it is resized while the
  // tensor is smallest: first if that grows, and else last.
  if (llvm::all_of(axes,
                   [](const auto &a) { return provedAtMost(a.from, a.to); }))
    std::ranges::sort(axes, std::greater(), &ResizedAxis::axis);
  for (const ResizedAxis &a : axes)
    n.b.require(min(a.to, 1), Relation::AtMost, a.from,
                "cannot resize a dimension of 0");
  llvm::erase_if(axes, [](const ResizedAxis &a) {
    return a.to == a.from && !a.region &&
           (!a.scale || graph::evaluateAt(a.scale, 0) == graph::Number(1.0));
  });
  if (n.string("mode") != "nearest")
    for (const ResizedAxis &a : axes)
      x = interpolateAlong(n, x, a);
  else if (!axes.empty())
    x = pickNearest(n, x, axes);
  for (const ResizedAxis &a : axes)
    if (a.region)
      x = extrapolate(n, x, a);
  if (!interpolatesIntegers)
    return x;
  return type.isInteger(1) ? x > 0.5 : quantize(x, {}, type);
}

static constexpr Rule resizeRules[] = {
    {"Resize",
     "mode=linear|cubic nearest_mode=round_prefer_ceil|floor|ceil "
     "keep_aspect_ratio_policy=not_larger|not_smaller "
     "coordinate_transformation_mode=align_corners|asymmetric|half_pixel_"
     "symmetric|"
     "pytorch_half_pixel|tf_crop_and_resize|tf_half_pixel_for_nn *",
     lowerResize},
};
constexpr Family resizeOps{"", Family::Computes, resizeRules};

} // namespace onnxc::lower
