// A transposed convolution, as ordinary ones.
//
// Write a position of the result, before it is cut, as `q * stride + phase`. It
// is reached only by the taps `phase + t * stride`, from the inputs `q - t`. So
// each phase is a convolution with its own filter, and phases with equally many
// taps are one convolution with that many times the channels. There are at most
// two such groups along an axis, and no tap is ever multiplied by a zero in
// between.

#include "passes/Decompose.h"

namespace onnxc {

using namespace graph;

namespace {

class PhaseConvolutions {
public:
  PhaseConvolutions(graph::Builder &b, ConvTransposeOp op)
      : b(b), op(op), filter(b(op.getFilter())),
        rank(std::ssize(op.getWindow())) {}

  Expr interleaved();

private:
  /// Some phases of one axis.
  struct Phases {
    int64_t first, count, taps;
  };
  Expr convolve(ArrayRef<Phases> chosen);
  Expr byPhases(const SmallVector<Phases> &chosen);

  graph::Builder &b;
  ConvTransposeOp op;
  Expr filter;
  int64_t rank;
};

} // namespace

/// `[N, G, phases..., M, q...]`
Expr PhaseConvolutions::convolve(ArrayRef<Phases> chosen) {
  Shape channels{filter.dim(0)}, window, pads, counts;
  for (auto [k, own] : llvm::enumerate(chosen)) {
    channels.push_back(own.count);
    window.push_back(own.taps);
    pads.push_back((own.taps - 1) * op.getDilations()[k]);
    counts.push_back(
        ceilDiv(op.getPads()[k] + shapeOf(op)[k + 2], op.getStrides()[k]));
  }
  channels.push_back(filter.dim(1));
  Size batch = shapeOf(op)[0],
       members = product(ArrayRef(channels).drop_front());
  Shape result = joined<Size>(batch, channels, counts);
  if (product(window) == 0)
    return b.zeros(result, filter.elementType());

  Expr taps = b.map(
      joined<Size>(channels, filter.dim(2), window), [&](ArrayRef<Expr> i) {
        SmallVector<Expr> at{i[0], i[rank + 1], i[rank + 2]};
        for (auto [k, own] : llvm::enumerate(chosen))
          at.push_back(i[k + 1] + own.first +
                       (own.taps - 1 - i[rank + 3 + k]) * op.getStrides()[k]);
        return filter.read(at);
      });
  auto type = TensorType::get(joined<Size>({batch, product(channels)}, counts),
                              filter.elementType());
  return b
      .make<ConvOp>(type, op.getInput(),
                    taps.reshape(joined<Size>(
                        {filter.dim(0), members, filter.dim(2)}, window)),
                    SmallVector<int64_t>(rank, 1), op.getDilations(), pads)
      .reshape(result);
}

/// Likewise, with all phases of the axes after the chosen ones.
Expr PhaseConvolutions::byPhases(const SmallVector<Phases> &chosen) {
  int64_t axis = std::ssize(chosen);
  if (axis == rank)
    return convolve(chosen);
  int64_t size = op.getWindow()[axis].constantTerm(),
          stride = op.getStrides()[axis], longer = size % stride;
  SmallVector<Expr> parts;
  for (Phases some : {Phases{0, longer, size / stride + 1},
                      Phases{longer, stride - longer, size / stride}})
    if (some.count > 0)
      parts.push_back(byPhases(joined<Phases>(chosen, some)));
  return b.concat(parts, axis + 2);
}

Expr PhaseConvolutions::interleaved() {
  Expr phases = byPhases({});
  if (llvm::all_of(op.getStrides(),
                   [](int64_t stride) { return stride == 1; })) {
    Expr y = phases.reshape(joined<Size>(shapeOf(op).take_front(2),
                                         phases.shape().take_back(rank)));
    for (int64_t k : llvm::seq(rank))
      y = y.slice(k + 2, op.getPads()[k], shapeOf(op)[k + 2]);
    return y;
  }
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    bool isGrouped = filter.dim(0) != 1;
    SmallVector<Expr> at{i[0], isGrouped ? i[1] / filter.dim(1) : b.index(0)},
        positions;
    for (auto [index, pad, stride] :
         llvm::zip(i.drop_front(2), op.getPads(), op.getStrides())) {
      at.push_back((index + pad) % stride);
      positions.push_back((index + pad) / stride);
    }
    return phases.read(
        joined<Expr>(at, isGrouped ? i[1] % filter.dim(1) : i[1], positions));
  });
}

Expr convolveByPhases(graph::Builder &b, ConvTransposeOp op) {
  return PhaseConvolutions(b, op).interleaved();
}

} // namespace onnxc
