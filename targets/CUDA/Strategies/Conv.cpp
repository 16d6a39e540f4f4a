// A convolution as an implicit GEMM: M is the pixels of the result, and K runs
// over the taps of the window and the input channels. In a depthwise
// convolution, a thread computes a few channels of one pixel.

#include "dialects/Plan/Layout.h"
#include "targets/CUDA/Strategies/Strategies.h"
#include "targets/CUDA/Strategies/Tiles.h"

namespace onnxc::cuda {

using graph::ConvOp;

/// The filter's spatial axes.
static Axes windowAxes(ConvOp op) {
  return axesBetween(3, op.getFilter().getType().getRank());
}

/// The element of the input under one tap of one pixel's window.
static Factor::Element inputAt(Kernel &k, ConvOp op, Int pixel, Int tap,
                               Lanes channel) {
  auto ofPixel = [&](int64_t axis) {
    return k.wrap(
        k.vector.index({{pixelAxes(op), pixel}}, shapeOf(op), axis).value);
  };
  Factor::Element place{{{{0}, ofPixel(0)}, {{1}, channel}}, k.trueValue()};
  for (auto [d, axis] :
       llvm::enumerate(axesBetween(2, op.getType().getRank()))) {
    Int shift = k.wrap(
        k.vector
            .index({{windowAxes(op), tap}}, shapeOf(op.getFilter()), axis + 1)
            .value);
    Int position = ofPixel(axis) * op.getStrides()[d] +
                   shift * op.getDilations()[d] - op.getPads()[d];
    place.point.push_back({{axis}, position});
    if (reachesPadding(op, d))
      place.inBounds =
          place.inBounds & within(position, shapeOf(op.getInput())[axis]);
  }
  return place;
}

/// Whether its input is a matrix of pixels by channels, as it stands.
static bool isPointwise(ConvOp op) {
  return shapeOf(op.getFilter())[0] == 1 && product(op.getWindow()) == 1 &&
         llvm::all_of(op.getStrides(),
                      [](int64_t stride) { return stride == 1; }) &&
         llvm::all_of(op.getPads(), [](const Size &pad) { return pad == 0; }) &&
         shapeOf(op).drop_front(2) == shapeOf(op.getInput()).drop_front(2);
}

namespace {

class ConvTiles : public TiledStrategy {
public:
  explicit ConvTiles(const Gpu &gpu)
      : TiledStrategy("cuda.conv.tiles", ConvOp::getOperationName(),
                      /*priority=*/10, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    std::optional<SmallVector<int64_t>> filter =
        asStatic(shapeOf(op->getOperand(1)));
    if (!filter || llvm::is_contained(*filter, 0))
      return "the filter's shape is not static, or empty";
    return unlessF32OrBytes(op);
  }

  /// The few channels of an image do not fill a vector, so it keeps its layout.
  OperandLayout layoutOf(OpOperand &operand) const override {
    auto op = cast<ConvOp>(operand.getOwner());
    if (operand == op.getInputMutable())
      return {provedAtMost(shapeOf(operand.get())[1], 4)
                  ? Axes()
                  : plan::orderWithInnermost(op.getType().getRank(), 1)};
    return constantInOrder(
        operand.get(),
        plan::orderWithInnermost(typeOf(operand.get()).getRank(), 2));
  }

  int64_t vectorAxis(Operation *) const override { return 1; }

private:
  Product productOf(Operation *op) const override {
    return productOfConv(cast<ConvOp>(op));
  }

  std::array<Factor, 2> factorsOf(Kernel &k, Operation *anchor,
                                  Int group) const override {
    auto op = cast<ConvOp>(anchor);
    Size channels = shapeOf(op.getFilter())[2];
    Axes kAxes = windowAxes(op);
    kAxes.push_back(2);
    // A vector load must not reach into the next group.
    bool isGroupAligned =
        shapeOf(op.getFilter())[0] == 1 ||
        provedMultiple(channels, multipliesBytes(op) ? 16 : 8);
    bool isMatrix = isPointwise(op);
    return {Factor{op.getInput(), isMatrix ? pixelAxes(op) : Axes(),
                   isGroupAligned ? Axes{1} : Axes(),
                   [=, &k](Int pixel, Int step) {
                     return inputAt(k, op, pixel, step / channels,
                                    group * channels + step % channels);
                   },
                   isMatrix ? std::optional(Point()) : std::nullopt},
            Factor{op.getFilter(),
                   {1},
                   kAxes,
                   [=, &k](Int column, Int step) {
                     return Factor::Element{
                         {{{0}, group}, {{1}, column}, {kAxes, step}},
                         k.trueValue()};
                   },
                   Point{{{0}, group}}}};
  }

  Point locate(Operation *op, Int group, Int pixel, Int column,
               const Span &span) const override {
    return {{pixelAxes(cast<ConvOp>(op)), pixel},
            {{1}, span.from(group * shapeOf(op->getOperand(1))[1] + column)}};
  }
};

class ConvDepthwise : public CudaStrategy {
public:
  explicit ConvDepthwise(const Gpu &gpu)
      : CudaStrategy("cuda.conv.depthwise", ConvOp::getOperationName(),
                     /*priority=*/20, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    return unlessDepthwise(op);
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    int64_t rank = typeOf(operand.get()).getRank();
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(rank, 1)};
    return constantInOrder(operand.get(), plan::orderWithInnermost(rank, 0));
  }

  int64_t vectorAxis(Operation *) const override { return 1; }

  Grid emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    Span span(k, provedMultiple(shapeOf(op)[1], 4) ? 4 : 1);
    Size vectors = floorDiv(shapeOf(op)[1], span.width);
    return k.forEachThread(productOfConv(op).rows * vectors, [&](Int task) {
      Int pixel = task / vectors;
      Lanes channel = span.from(task % vectors * span.width);
      State sum{span.fill(k.real(k.getF32Type(), 0))};
      k.loop(0, product(op.getWindow()), 1, sum, [&](Int tap) {
        auto [point, inBounds] = inputAt(k, op, pixel, tap, channel);
        k.when(inBounds, sum, [&] {
          Lanes weights = k.element(
              op.getFilter(), {{{0}, channel}, {windowAxes(op), tap}}, span);
          sum[0] = k.fma(span.fill(k.element(op.getInput(), point, span)),
                         span.fill(weights), sum[0]);
        });
      });
      k.finishPieces(
          {{sum[0], {{pixelAxes(op), pixel}, {{1}, channel}}, span}});
    });
  }
};

} // namespace

std::unique_ptr<CudaStrategy> createConvTiles(const Gpu &gpu) {
  return std::make_unique<ConvTiles>(gpu);
}

std::unique_ptr<CudaStrategy> createConvDepthwise(const Gpu &gpu) {
  return std::make_unique<ConvDepthwise>(gpu);
}

} // namespace onnxc::cuda
