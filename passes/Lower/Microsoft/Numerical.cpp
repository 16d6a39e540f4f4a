// Functions of matrices and images that converters need, and that the standard
// lacks or once lacked.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

/// It sums the squares of differences, since the faster `a^2 - 2ab + b^2`
/// cancels for just those points that are near each other.
static Results lowerCDist(Node &n) {
  expectRank(n[0], 2);
  expectRank(n[1], 2);
  Size features = n[0].dim(1);
  n.b.require(features, Relation::Equal, n[1].dim(1),
              "its points have {0} and {1} coordinates");
  // A copy, from which a vector of points is one load.
  Expr points = n.b.map({features, n[1].dim(0)},
                        [&](Indices i) { return n[1].read({i[1], i[0]}); });
  Expr squares = n.b.map({n[0].dim(0), n[1].dim(0)}, [&](Indices i) {
    return n.b.fold(Combiner::Sum, features, [&](Indices k) {
      Expr difference = n[0].read({i[0], k[0]}) - points.read({k[0], i[1]});
      return difference * difference;
    });
  });
  return n.string("metric") == "euclidean" ? sqrt(squares) : squares;
}

static Results lowerInverse(Node &n) {
  Expr x = n[0], matrices = squareMatrices(n);
  Type type = matrices.elementType();
  Size order = x.dim(-1);
  return n.b
      .call(Purity::Operands, "invert", matrices,
            {typeOf(matrices), TensorType::get({order, 2 * order}, type)})[0]
      .cast(x.elementType())
      .reshape(x.shape());
}

/// The cheapest path from the first cost to the last, as its rows and columns.
static Results lowerDynamicTimeWarping(Node &n) {
  expectRankAtLeast(n[0], 2);
  Size rows = n[0].dim(-2), columns = n[0].dim(-1), most = rows + columns;
  SmallVector<Expr> results =
      n.b.call(Purity::Operands, "warp", n[0].reshape({rows, columns}),
               {TensorType::get({2, most}, n.b.getI32Type()),
                TensorType::get({}, n.b.getI64Type()),
                TensorType::get({rows + 1, columns + 1}, n.b.getF32Type())});
  return results[0].slice(1, 0, n.b.countOf(results[1], most)).flip(1);
}

static Results lowerMatMulInteger16(Node &n) {
  Type sums = n.b.getI32Type();
  return n.as("MatMul", {n[0].cast(sums), n[1].cast(sums)});
}

static Results lowerConvTransposeWithDynamicPads(Node &n) {
  SmallVector<NamedAttribute> attributes(n.options.getValue());
  if (n[2]) {
    std::optional<Axes> pads = asStatic(n.sizes(2));
    if (!pads)
      unsupported("pads that are known only at run time are not implemented");
    attributes.emplace_back("pads", n.b.getDenseI64ArrayAttr(*pads));
  }
  return n.as("ConvTranspose", {n[0], n[1], n[3]}, attributes);
}

/// The standard's op, with the names that its modes had at first.
static Results lowerEarlyGridSample(Node &n) {
  SmallVector<NamedAttribute> attributes(n.options.getValue());
  StringRef mode = n.string("mode");
  mode.consume_front("bi");
  attributes.emplace_back("mode", n.b.getStringAttr(mode));
  return n.as("GridSample", {n[0], n[1]}, attributes);
}

/// A box is `y1, x1, y2, x2`, from 0 to 1. The corners of its crop lie on
/// those.
static Results lowerCropAndResize(Node &n) {
  graph::Builder &b = n.b;
  Expr x = n[0];
  expectRank(x, 4);
  expectRank(n[1], 2);
  Size count = n[1].dim(0);
  Expr boxes = n[1].reshape({count, 4}), images = n[2].reshape(count);
  Shape crop = b.asShape(b.sizesOf(n[3].reshape(Size(2))));
  return b.map({count, x.dim(1), crop[0], crop[1]}, [&](Indices i) {
    Expr image = n.checked(images.read(i[0]), x.dim(0)),
         isInside = b.filled(b.getI1Type(), Size(1));
    SmallVector<Expr, 2> at;
    for (int k : {0, 1}) {
      Expr from = boxes.read({i[0], b.index(k)}),
           to = boxes.read({i[0], b.index(k + 2)});
      Size last = x.dim(k + 2) - 1;
      Expr step = (to - from) * last / max(crop[k] - 1, 1);
      // The last sample is at the box's edge exactly.
      at.push_back(select(
          b.index(crop[k]) < 2, (from + to) * 0.5 * last,
          select(equal(i[k + 2], crop[k] - 1), to * last,
                 from * last + i[k + 2].cast(step.elementType()) * step)));
      isInside = isInside & (at[k] >= 0) & (at[k] <= last);
    }
    auto pixel = [&](Expr row, Expr column) {
      auto index = [&](Expr position, int64_t axis) {
        return min(position.cast(b.getI64Type()), x.dim(axis) - 1);
      };
      return x.read({image, i[1], index(row, 2), index(column, 3)}, isInside);
    };
    auto between = [](Expr position, auto read) {
      Expr below = read(floor(position));
      return below +
             (read(ceil(position)) - below) * (position - floor(position));
    };
    Expr y = n.string("mode") == "nearest"
                 ? pixel(floor(at[0] + 0.5), floor(at[1] + 0.5))
                 : between(at[0], [&](Expr row) {
                     return between(at[1], [&](Expr column) {
                       return pixel(row, column);
                     });
                   });
    return select(isInside, y, n.real("extrapolation_value"));
  });
}

static constexpr Rule numericalRules[] = {
    {"CDist", "metric=euclidean", lowerCDist},
    {"ConvTransposeWithDynamicPads", "auto_pad=SAME_LOWER|SAME_UPPER|VALID *",
     lowerConvTransposeWithDynamicPads,
     "The pads must be known at compile time"},
    {"CropAndResize", "mode=nearest extrapolation_value", lowerCropAndResize},
    {"DynamicTimeWarping", "", lowerDynamicTimeWarping},
    {"GridSample",
     "align_corners mode=nearest|bicubic padding_mode=border|reflection",
     lowerEarlyGridSample},
    {"Inverse", "", lowerInverse},
    {"MatMulInteger16", "", lowerMatMulInteger16},
};
constexpr Family numericalOps{onnx::microsoftDomain, Family::Computes,
                              numericalRules};

} // namespace onnxc::lower
