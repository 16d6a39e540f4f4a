// Ops that sample an image at positions which come from data.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

namespace {
/// A whole position along an axis, as a float, and how much it counts.
struct Tap {
  Expr position, weight;
};
using Taps = SmallVector<Tap, 4>;
} // namespace

static Taps linearTaps(Expr x) {
  Expr below = floor(x);
  return {{below, below + 1 - x}, {below + 1, x - below}};
}

/// The sum of the weighted elements at all combinations of one tap for each
/// spatial axis. Outside the image they are zero.
static Expr sample(Node &n, Expr image, Indices leading, ArrayRef<Taps> axes,
                   Expr inside = {}) {
  if (axes.empty())
    return image.read(leading, inside);
  Size size = image.dim(std::ssize(leading));
  Expr sum;
  for (const Tap &tap : axes.front()) {
    // Tested as an integer too, since a float cannot tell large sizes apart.
    Expr index = tap.position.cast(n.b.getI64Type());
    Expr isIn = (tap.position >= 0) & (tap.position <= size) & (index < size);
    Expr part = sample(n, image, joined<Expr>(leading, index),
                       axes.drop_front(), inside ? inside & isIn : isIn);
    part = tap.weight ? part * tap.weight.cast(part.elementType()) : part;
    sum = sum ? sum + part : part;
  }
  return sum;
}

static Expr clampTo(Expr x, const Size &size) {
  return min(max(x, 0), size - 1);
}

//===--- GridSample -------------------------------------------------------===//

/// Brings a position into the image, as the padding mode says.
static Expr padded(Node &n, Expr x, const Size &size) {
  StringRef mode = n.string("padding_mode");
  if (mode == "reflection") {
    double edge = n.integer("align_corners") ? 0 : -0.5;
    Expr span = n.b.filled(x.elementType(), size - 1) - 2 * edge,
         distance = abs(x - edge);
    Expr phase = distance - floor(distance / (span * 2)) * span * 2;
    x = select(span > 0, min(phase, span * 2 - phase) + edge, 0);
  }
  return mode == "zeros" ? x : clampTo(x, size);
}

static Taps gridTaps(Node &n, Expr normalized, const Size &size) {
  Expr x = n.integer("align_corners") ? (normalized + 1) * 0.5 * (size - 1)
                                      : ((normalized + 1) * size - 1) * 0.5;
  StringRef mode = n.string("mode");
  if (mode == "nearest")
    return {{padded(n, round(x), size), {}}};
  if (mode == "linear")
    return linearTaps(padded(n, x, size));
  Taps taps;
  for (int k = -1; k <= 2; ++k)
    taps.push_back({padded(n, floor(x) + k, size),
                    cubicWeight(abs(floor(x) + k - x), -0.75)});
  return taps;
}

static Results lowerGridSample(Node &n) {
  constexpr int64_t maxTaps = 256;
  Expr grid = n[1];
  expectRankAtLeast(n[0], 3);
  expectRank(grid, n[0].rank());
  int64_t rank = grid.rank() - 2;
  n.b.require(grid.dim(0), Relation::Equal, n[0].dim(0),
              "its grid has a batch of {0}, and its image of {1}");
  n.b.require(grid.dim(-1), Relation::Equal, rank,
              "its grid has {0} coordinates for {1} axes");
  bool interpolates = n.string("mode") != "nearest";
  if (interpolates &&
      std::pow(n.string("mode") == "cubic" ? 4 : 2, rank) > maxTaps)
    unsupported("interpolating along {0} axes is not implemented", rank);
  if (interpolates && isString(n[0].elementType()))
    invalid("it cannot interpolate strings");

  Expr x = interpolates && !n[0].isFloat() ? n[0].cast(n.b.getF64Type()) : n[0];
  return n.b.map(
      joined(x.shape().take_front(2), grid.shape().slice(1, rank)),
      [&](Indices i) {
        SmallVector<Taps> axes;
        for (int64_t k : llvm::seq(rank))
          axes.push_back(
              gridTaps(n,
                       grid.read(joined<Expr>(i[0], i.drop_front(2),
                                              n.b.index(rank - 1 - k))),
                       x.dim(k + 2)));
        return sample(n, x, i.take_front(2), axes).cast(n[0].elementType());
      });
}

/// The standard's function for it squeezes away a batch of one.
static Results lowerAffineGrid(Node &n) {
  Expr theta = n[0];
  Shape image = n.b.asShape(n.sizes(1));
  expectRank(theta, 3);
  int64_t rank = std::ssize(image) - 2;
  if (rank != 2 && rank != 3)
    invalid("its size has {0} entries, and needs 4 or 5", image.size());
  Shape matrices{image[0], rank, rank + 1};
  for (auto [actual, needed] : llvm::zip(theta.shape(), matrices))
    n.b.require(actual, Relation::Equal, needed,
                "its theta has a dimension of {0}, and needs {1}");

  ArrayRef<Size> sizes = ArrayRef(image).drop_front(2);
  int64_t corners = n.integer("align_corners") != 0;
  return n.b.map(joined<Size>(theta.dim(0), sizes, Size(rank)), [&](Indices i) {
    auto entry = [&](int64_t column) {
      return theta.read({i[0], i.back(), n.b.index(column)});
    };
    Expr sum = entry(rank);
    for (int64_t k : llvm::seq(rank)) {
      Expr fromCenter = (i[k + 1] * 2 + 1 - sizes[k]).cast(theta.elementType());
      sum =
          sum + entry(rank - 1 - k) * (fromCenter / max(sizes[k] - corners, 1));
    }
    return sum;
  });
}

//===--- Regions of interest ----------------------------------------------===//

constexpr int64_t spareSamples = 4;

static void requireCountable(Node &n, Expr counts) {
  n.requireAll(counts < maxDimension,
               "{0} of its regions are not finite, or too large");
}

/// The greatest element of a float vector that is not negative, as a size.
static Size greatestCount(Node &n, Expr counts) {
  return n.b.countOf(max(counts.reduce(Combiner::Max, 0), 0), maxDimension);
}

/// How many consecutive samples of a bin cover all that lie near an axis of the
/// image, with some to spare on both sides. The others count as zero, so the
/// image's size bounds the work, however large a region is.
static Expr samplesNear(Expr count, Expr step, const Size &size) {
  // Where a bin has several, they are over half a pixel apart.
  Expr spacing = max(step / max(count, 1), 0.5);
  return min(count, ceil((size + 1) / spacing) + 2 * spareSamples);
}

static Results lowerRoiAlign(Node &n) {
  Expr x = n[0], regions = n[1];
  expectRank(x, 4);
  expectRank(regions, 2);
  Size count = regions.dim(0);
  Shape bins{n.count("output_height"), n.count("output_width")}, samples;
  bool isHalf = n.string("coordinate_transformation_mode") == "half_pixel";
  Expr corners = regions.reshape({count, 4}) * n.real("spatial_scale") -
                 (isHalf ? 0.5 : 0.0);
  Expr images = n[2].reshape(count);
  int64_t ratio = n.count("sampling_ratio", 0);
  // For y and then x: where each region starts, its bins' size, and their
  // samples.
  SmallVector<Expr, 2> starts, steps, counts;
  for (int k : {0, 1}) {
    starts.push_back(corners.take(1, 1 - k));
    Expr extent = corners.take(1, 3 - k) - starts[k];
    steps.push_back((isHalf ? extent : max(extent, 1)) / bins[k]);
    counts.push_back(ratio ? n.b.filled(typeOf(extent), Size(ratio))
                           : max(ceil(steps[k]), 0));
    if (!ratio)
      requireCountable(n, counts[k]);
    samples.push_back(ratio ? ratio
                            : greatestCount(n, samplesNear(counts[k], steps[k],
                                                           x.dim(k + 2))));
  }

  bool takesMax = n.string("mode") == "max";
  Shape shape{count, x.dim(1), bins[0], bins[1]};
  return n.b.map(shape, [&](Indices i) {
    Expr image = n.checked(images.read(i[0]), x.dim(0));
    // The first sample to look at: a few before the image begins.
    SmallVector<Expr, 2> skipped;
    for (int k = 0; k < 2 && !ratio; ++k) {
      Expr number = counts[k].read(i[0]), step = steps[k].read(i[0]);
      Expr toImage =
          (-1 - starts[k].read(i[0])) / step - i[k + 2].cast(x.elementType());
      Expr most = number - samples[k];
      skipped.push_back(
          select(most > 0,
                 min(max(floor(toImage * number) - spareSamples, 0), most), 0));
    }
    Expr total = n.b.fold(
        takesMax ? Combiner::Max : Combiner::Sum, samples, [&](Indices s) {
          Expr exists = n.b.filled(n.b.getI1Type(), Size(1)), isNear = exists;
          SmallVector<Taps> axes;
          for (int k : {0, 1}) {
            Expr number = counts[k].read(i[0]),
                 index = s[k].cast(x.elementType());
            index = ratio ? index : index + skipped[k];
            Expr at = starts[k].read(i[0]) + (i[k + 2].cast(x.elementType()) +
                                              (index + 0.5) / number) *
                                                 steps[k].read(i[0]);
            exists = exists & (index < number);
            isNear = isNear & (at >= -1) & (at <= x.dim(k + 2));
            axes.push_back(linearTaps(clampTo(at, x.dim(k + 2))));
          }
          if (!takesMax)
            return select(exists & isNear, sample(n, x, {image, i[1]}, axes),
                          0);
          // The standard takes the greatest of the four weighted neighbours.
          Expr best = n.b.filled(x.elementType(), -HUGE_VAL);
          for (const Tap &row : axes[0])
            for (const Tap &column : axes[1])
              best = max(best, sample(n, x, {image, i[1]}, {{row}, {column}}));
          return select(exists, select(isNear, best, 0), -HUGE_VAL);
        });
    Expr number = counts[0].read(i[0]) * counts[1].read(i[0]);
    return select(number > 0, takesMax ? total : total / number, 0);
  });
}

static Results lowerMaxRoiPool(Node &n) {
  Expr x = n[0];
  expectRank(x, 4);
  expectRank(n[1], 2);
  Expr regions = n[1].reshape({n[1].dim(0), 5}),
       scaled = regions * n.real("spatial_scale");
  Expr corners = select(scaled < 0, ceil(scaled - 0.5), floor(scaled + 0.5));
  Shape bins(ArrayRef(boundedList(n, "pooled_shape", 2, 1))), reach;
  SmallVector<Expr, 2> starts, steps;
  for (int k : {0, 1}) {
    starts.push_back(corners.take(1, 2 - k));
    steps.push_back(max(corners.take(1, 4 - k) - starts[k] + 1, 1) / bins[k]);
    requireCountable(n, steps[k]);
    reach.push_back(min(greatestCount(n, steps[k]) + 2, x.dim(k + 2)));
  }
  Shape shape{regions.dim(0), x.dim(1), bins[0], bins[1]};
  return n.b.map(shape, [&](Indices i) {
    Expr image = n.checked(regions.read({i[0], n.b.index(0)}), x.dim(0));
    SmallVector<Expr, 2> first, end;
    for (int k : {0, 1}) {
      auto edge = [&](Expr offset) {
        return min(
            max((offset + starts[k].read(i[0])).cast(n.b.getI64Type()), 0),
            x.dim(k + 2));
      };
      Expr bin = i[k + 2].cast(x.elementType()), step = steps[k].read(i[0]);
      first.push_back(edge(floor(bin * step)));
      end.push_back(edge(ceil((bin + 1) * step)));
    }
    Expr best = n.b.fold(Combiner::Max, reach, [&](Indices s) {
      Expr row = first[0] + s[0], column = first[1] + s[1],
           inside = (row < end[0]) & (column < end[1]);
      return select(inside, x.read({image, i[1], row, column}, inside),
                    -HUGE_VAL);
    });
    return select((first[0] < end[0]) & (first[1] < end[1]), best, 0);
  });
}

//===--- Columns ----------------------------------------------------------===//

/// The indices that a flat one stands for.
static SmallVector<Expr> unflattened(Expr flat, ArrayRef<Size> shape) {
  SmallVector<Expr> indices;
  for (auto [size, stride] : llvm::zip(shape, rowMajorStrides(shape)))
    indices.push_back(flat / stride % size);
  return indices;
}

/// Samples each tap of each window into a column, and multiplies by the filter.
static Results lowerDeformConv(Node &n) {
  Expr x = n[0], w = n[1];
  int64_t groups = checkedGroups(n), rank = x.rank() - 2,
          offsetGroups = n.count("offset_group");
  if (rank > 8)
    unsupported("interpolating along {0} axes is not implemented", rank);
  Windows windows(n, x.shape().drop_front(2), w.shape().drop_front(2));
  Size batch = x.dim(0), taps = product(windows.window),
       sharing = floorDiv(x.dim(1), offsetGroups);
  n.b.require(sharing * offsetGroups, Relation::Equal, x.dim(1),
              "its {1} channels do not divide into its offset groups");
  Expr offsets = n[2].reshape(
      joined<Size>({batch, offsetGroups, taps, rank}, windows.counts));
  Expr mask = n[4] ? n[4].reshape(joined<Size>({batch, offsetGroups, taps},
                                               windows.counts))
                   : Expr();

  Expr columns = n.b.map(
      joined<Size>({batch, x.dim(1), taps}, windows.counts), [&](Indices i) {
        SmallVector<Expr> tap = unflattened(i[2], windows.window),
                          own{i[0], i[1] / sharing, i[2]};
        SmallVector<Taps> axes;
        for (int64_t k : llvm::seq(rank)) {
          Expr regular = i[k + 3] * windows.strides[k] +
                         tap[k] * windows.dilations[k] - windows.before[k];
          axes.push_back(linearTaps(
              regular.cast(x.elementType()) +
              offsets.read(joined<Expr>(own, n.b.index(k), i.drop_front(3)))));
        }
        Expr value = sample(n, x, i.take_front(2), axes);
        return mask ? value * mask.read(joined<Expr>(own, i.drop_front(3)))
                    : value;
      });
  Size depth = w.dim(1) * taps;
  Expr y =
      n.as("MatMul", {w.reshape({groups, floorDiv(w.dim(0), groups), depth}),
                      columns.reshape(
                          {batch, groups, depth, product(windows.counts)})})[0]
          .reshape(joined<Size>({batch, w.dim(0)}, windows.counts));
  return n[3] ? y + alongChannels(n[3].reshape(w.dim(0)), y.rank()) : y;
}

/// Each pixel sums the taps of the blocks that cover it.
static Results lowerCol2Im(Node &n) {
  expectRank(n[0], 3);
  Shape image = n.b.asShape(n.sizes(1)), block = n.b.asShape(n.sizes(2));
  if (image.size() != block.size())
    invalid("its image has {0} axes, and its blocks {1}", image.size(),
            block.size());
  if (isString(n[0].elementType()))
    invalid("it cannot add strings");
  Windows windows(n, image, block);
  Size channels = floorDiv(n[0].dim(1), product(block));
  Expr columns = n[0].reshape(
      joined<Size>({n[0].dim(0), channels}, block, windows.counts));
  Combiner combiner =
      columns.elementType().isInteger(1) ? Combiner::Max : Combiner::Sum;
  return n.b.map(joined<Size>({n[0].dim(0), channels}, image), [&](Indices i) {
    return n.b.fold(combiner, block, [&](Indices tap) {
      SmallVector<Expr> at = joined(i.take_front(2), tap);
      Expr inside = n.b.filled(n.b.getI1Type(), Size(1));
      for (size_t k = 0; k < image.size(); ++k) {
        Expr start =
            i[k + 2] + windows.before[k] - tap[k] * windows.dilations[k];
        at.push_back(start / windows.strides[k]);
        inside = inside & (start >= 0) & equal(start % windows.strides[k], 0) &
                 (at.back() < windows.counts[k]);
      }
      return columns.read(at, inside);
    });
  });
}

static constexpr Rule imageRules[] = {
    {"AffineGrid", "align_corners", lowerAffineGrid},
    {"Col2Im", "dilations pads strides", lowerCol2Im},
    {"DeformConv", "dilations group kernel_shape offset_group pads strides",
     lowerDeformConv},
    {"GridSample",
     "align_corners mode=nearest|cubic padding_mode=border|reflection",
     lowerGridSample, "At most 8 axes if linear, and 4 if cubic"},
    {"MaxRoiPool", "pooled_shape spatial_scale", lowerMaxRoiPool},
    {"RoiAlign", "coordinate_transformation_mode=output_half_pixel mode=max *",
     lowerRoiAlign},
};
constexpr Family imageOps{"", Family::Computes, imageRules};

} // namespace onnxc::lower
