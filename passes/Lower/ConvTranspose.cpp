// ConvTranspose. The usual forms are one op of the graph, and the rest a map.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

namespace {

struct Transposed {
  explicit Transposed(Node &n);

  Expr asOp() const;
  Expr plain() const;

  Node &n;
  Expr x, w;
  int64_t groups, rank;
  Size perGroup;
  SmallVector<int64_t> strides, dilations;
  /// That of the result, and what is cut off ahead of it.
  Shape shape, before;
};

} // namespace

Transposed::Transposed(Node &n)
    : n(n), x(n[0]), w(n[1]), groups(checkedGroups(n)), rank(x.rank() - 2),
      perGroup(floorDiv(w.dim(0), groups)),
      strides(boundedList(n, "strides", rank, 1)),
      dilations(boundedList(n, "dilations", rank, 1)),
      shape{x.dim(0), w.dim(1) * groups} {
  // tf2onnx writes negative pads where a filter is shorter than its stride.
  SmallVector<int64_t> pads =
                           n.attribute("pads")
                               ? boundedList(n, "pads", 2 * rank, -maxDimension)
                               : SmallVector<int64_t>(2 * rank, 0),
                       extra = boundedList(n, "output_padding", rank, 0);
  n.b.require(x.dim(1), Relation::Equal, w.dim(0),
              "its input has {0} channels, and its filter expects {1}");
  StringRef mode = n.string("auto_pad");
  for (auto [k, size] : llvm::enumerate(x.shape().drop_front(2))) {
    Size whole = (size - 1) * strides[k] +
                 (w.shape()[k + 2] - 1) * dilations[k] + 1 + extra[k];
    bool isGiven = n.attribute("output_shape") || mode.starts_with("SAME");
    shape.push_back(n.attribute("output_shape")
                        ? Size(boundedList(n, "output_shape", rank, 0)[k])
                    : isGiven ? size * strides[k]
                              : whole - pads[k] - pads[k + rank]);
    n.b.require(0, Relation::AtMost, shape.back(),
                "its pads leave a dimension of {1}");
    Size cut = max(whole - shape.back(), 0);
    before.push_back(!isGiven               ? Size(pads[k])
                     : mode == "SAME_UPPER" ? floorDiv(cut, 2)
                                            : ceilDiv(cut, 2));
  }
}

Expr Transposed::asOp() const {
  Axes order = axesBetween(0, rank + 3);
  std::swap(order[1], order[2]);
  Expr filter =
      w.reshape(joined<Size>({groups, perGroup}, w.shape().drop_front()))
          .transpose(order);
  return n.b.make<graph::ConvTransposeOp>(
      TensorType::get(shape, x.elementType()), x, filter, strides, dilations,
      before);
}

/// Each element sums the taps that a convolution of the same attributes would
/// have taken from it.
Expr Transposed::plain() const {
  return n.b.map(shape, [&](Indices i) {
    return n.b.fold(
        Combiner::Sum, joined<Size>(perGroup, w.shape().drop_front(2)),
        [&](Indices r) {
          Expr channel = i[1] / w.dim(1) * perGroup + r[0];
          SmallVector<Expr> at{i[0], channel}, weight{channel, i[1] % w.dim(1)};
          Expr inside = n.b.filled(n.b.getI1Type(), Size(1));
          for (int64_t k : llvm::seq(rank)) {
            Expr reach = i[k + 2] + before[k] - r[k + 1] * dilations[k];
            at.push_back(reach / strides[k]);
            weight.push_back(r[k + 1]);
            inside = inside & (reach >= 0) & equal(reach % strides[k], 0) &
                     (at.back() < x.dim(k + 2));
          }
          return x.read(at, inside) * w.read(weight);
        });
  });
}

Results lowerConvTranspose(Node &n) {
  Transposed op(n);
  bool hasPhases = op.rank <= 3 && asStatic(n[1].shape());
  for (auto [stride, dilation, cut] :
       llvm::zip(op.strides, op.dilations, op.before))
    hasPhases &= (stride == 1 || dilation == 1) && !provedLess(cut, 0);
  return withBias(n, hasPhases ? op.asOp() : op.plain());
}

} // namespace onnxc::lower
