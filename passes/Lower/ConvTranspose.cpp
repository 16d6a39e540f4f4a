// A transposed convolution, as ordinary ones.
//
// Write a position of the result as `q * stride + phase`. It is reached only by
// the taps `phase + t * stride`, from the inputs `q - t`. So each phase is a
// convolution with its own filter, and phases with equally many taps are one
// convolution with that many times the channels. There are at most two such
// groups along an axis, and no tap is ever multiplied by a zero in between.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

namespace {

struct Transposed {
  explicit Transposed(Node &n);

  /// Some phases of one axis.
  struct Phases {
    int64_t first, count, taps;
  };
  Expr byPhases(ArrayRef<Phases> chosen) const;
  Expr convolve(ArrayRef<Phases> chosen) const;
  Expr interleaved() const;
  Expr plain() const;

  Node &n;
  Expr x, w;
  int64_t groups, rank;
  Size perGroup;
  SmallVector<int64_t> strides, dilations;
  /// Of the result, what is cut off ahead of it, and how many values `q` takes.
  Shape shape, before, counts;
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
    counts.push_back(ceilDiv(before.back() + shape.back(), strides[k]));
  }
}

/// `[N, G, phases..., M, q...]`
Expr Transposed::convolve(ArrayRef<Phases> chosen) const {
  Shape phases, window, pads;
  for (auto [own, dilation] : llvm::zip(chosen, dilations)) {
    phases.push_back(own.count);
    window.push_back(own.taps);
    pads.push_back((own.taps - 1) * dilation);
  }
  Shape channels = joined<Size>(Size(groups), phases, w.dim(1)),
        result = joined<Size>(x.dim(0), channels, counts);
  if (product(window) == 0)
    return n.b.zeros(result, x.elementType());

  Expr filter =
      n.b.map(joined<Size>(channels, perGroup, window), [&](Indices i) {
        SmallVector<Expr> at{i[0] * perGroup + i[rank + 2], i[rank + 1]};
        for (auto [k, own] : llvm::enumerate(chosen))
          at.push_back(i[k + 1] + own.first +
                       (own.taps - 1 - i[rank + 3 + k]) * strides[k]);
        return w.read(at);
      });
  Size members = product(phases) * w.dim(1);
  auto type = TensorType::get(
      joined<Size>({x.dim(0), members * groups}, counts), x.elementType());
  return n.b
      .make<graph::ConvOp>(
          type, x,
          filter.reshape(joined<Size>({groups, members, perGroup}, window)),
          SmallVector<int64_t>(rank, 1), dilations, pads)
      .reshape(result);
}

/// Likewise, with all phases of the axes after the chosen ones.
Expr Transposed::byPhases(ArrayRef<Phases> chosen) const {
  int64_t axis = std::ssize(chosen);
  if (axis == rank)
    return convolve(chosen);
  int64_t size = w.dim(axis + 2).constantTerm(), stride = strides[axis],
          longer = size % stride;
  SmallVector<Expr> parts;
  for (Phases some : {Phases{0, longer, size / stride + 1},
                      Phases{longer, stride - longer, size / stride}})
    if (some.count > 0)
      parts.push_back(byPhases(joined<Phases>(chosen, some)));
  return n.b.concat(parts, axis + 2);
}

Expr Transposed::interleaved() const {
  Axes order{0, 1, rank + 2};
  Shape merged(ArrayRef(shape).take_front(2));
  for (int64_t k : llvm::seq(rank)) {
    order.append({rank + 3 + k, 2 + k});
    merged.push_back(counts[k] * strides[k]);
  }
  Expr y = byPhases({}).transpose(order).reshape(merged);
  for (int64_t k : llvm::seq(rank))
    y = y.slice(k + 2, before[k], shape[k + 2]);
  return y;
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
  return withBias(n, hasPhases ? op.interleaved() : op.plain());
}

} // namespace onnxc::lower
