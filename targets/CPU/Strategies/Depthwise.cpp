// A convolution with one channel in each group. The lanes run along the
// channels, and a tile is a stretch of pixels along the last axis, so that each
// vector of the input is loaded once for all the windows of the tile that cover
// it.

#include "dialects/Plan/Layout.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"

#include <map>

namespace onnxc::cpu {

using graph::ConvOp;

namespace {

/// One line of the result: all its channels, and all of its last axis.
class Line {
public:
  Line(Kernel &k, ConvOp op, Int index)
      : k(k), op(op), input(k.memoryOf(op.getInput())),
        filter(k.memoryOf(op.getFilter())), last(op.getType().getRank() - 1),
        line{axesOf(op), index} {}

  /// The axes that tell lines apart.
  static Axes axesOf(ConvOp op) {
    Axes axes = axesBetween(1, op.getType().getRank() - 1);
    axes.front() = 0;
    return axes;
  }

  void emit(int64_t tileWidth);

private:
  void tile(Int first, int64_t width, bool nearEdge);
  void accumulate(size_t d, Point from, Point weights, Int first, bool nearEdge,
                  const Span &span, State &sums);
  Int indexAlong(int64_t axis) {
    return k.wrap(k.vector.index({line}, shapeOf(op), axis).value);
  }

  Kernel &k;
  ConvOp op;
  const Memory &input, &filter;
  int64_t last;
  Run line;
};

} // namespace

/// Loops over axis `d` of the window and those after it. The last is unrolled.
void Line::accumulate(size_t d, Point from, Point weights, Int first,
                      bool nearEdge, const Span &span, State &sums) {
  auto axis = static_cast<int64_t>(d) + 2;
  int64_t stride = op.getStrides()[d], dilation = op.getDilations()[d];
  Size size = input.type.getShape()[axis];
  Int start =
      (axis == last ? first : indexAlong(axis)) * stride - op.getPads()[d];
  if (axis != last)
    return k.loop(0, op.getWindow()[d], 1, sums, [&](Int tap) {
      from.push_back({{axis}, start + tap * dilation});
      weights.push_back({{axis + 1}, tap});
      k.when(within(start + tap * dilation, size), sums, [&] {
        accumulate(d + 1, from, weights, first, nearEdge, span, sums);
      });
    });

  // For each column of the input, the sums that it adds to and their weights.
  std::map<int64_t, SmallVector<std::pair<Value *, Value>>> columns;
  for (int64_t tap = 0; tap < op.getWindow()[d].constantTerm(); ++tap) {
    Value weight =
        span.load(filter.at(weights) + tap * filter.stride(axis + 1));
    for (auto [pixel, sum] : llvm::enumerate(sums))
      columns[static_cast<int64_t>(pixel) * stride + tap * dilation]
          .emplace_back(&sum, weight);
  }
  from.push_back({{axis}, start});
  for (const auto &[column, uses] : columns) {
    Int isInside = within(start + column, size);
    if (nearEdge && isInside.known() == 0)
      continue;
    Value x = (nearEdge ? span.where(isInside) : span)
                  .load(input.at(from) + column * input.stride(axis));
    for (auto [sum, weight] : uses)
      *sum = k.fma(x, weight, *sum);
  }
}

void Line::tile(Int first, int64_t width, bool nearEdge) {
  State none;
  k.vector.each(0, shapeOf(op)[1], none, [&](Int channel, const Span &span) {
    State sums(width, span.spread(k.real(k.getF32Type(), 0)));
    accumulate(0, {{{0}, indexAlong(0)}, {{1}, channel}}, {{{0}, channel}},
               first, nearEdge, span, sums);
    std::vector<Kernel::Piece> pieces;
    for (auto [pixel, sum] : llvm::enumerate(sums))
      pieces.push_back(
          {sum, {line, {{last}, first + pixel}, {{1}, {channel, 1}}}, span});
    k.finishPieces(pieces);
  });
}

void Line::emit(int64_t tileWidth) {
  // The pixels from `left` to `right` have their whole window in the input.
  Size length = shapeOf(op)[last], pad = op.getPads().back();
  int64_t stride = op.getStrides().back();
  Size reach = (op.getWindow().back() - 1) * op.getDilations().back();
  Size left = min(ceilDiv(pad, stride), length);
  Size right = clamp(ceilDiv(input.type.getShape()[last] + pad - reach, stride),
                     left, length);

  // Where the edges are known and narrow, each is a tile or two with the
  // padding left out at compile time. Otherwise their pixels are done one by
  // one.
  bool isExact = asStatic({left, right, length}) &&
                 provedAtMost(max(left, length - right), tileWidth);
  auto edge = [&](const Size &from, const Size &to) {
    if (!isExact)
      return k.loop(from, to, 1,
                    [&](Int pixel) { tile(pixel, 1, /*nearEdge=*/true); });
    for (int64_t first = from.constantTerm(); first < to.constantTerm();
         first += tileWidth)
      tile(k(first), std::min(tileWidth, to.constantTerm() - first),
           /*nearEdge=*/true);
  };
  if (isExact)
    left = min(ceilDiv(left, tileWidth) * tileWidth, length);
  right = left + floorDiv(max(right - left, 0), tileWidth) * tileWidth;

  edge(0, left);
  k.loop(left, right, tileWidth,
         [&](Int first) { tile(first, tileWidth, /*nearEdge=*/false); });
  edge(right, length);
}

namespace {

class ConvDepthwise : public CpuStrategy {
public:
  explicit ConvDepthwise(const Machine &machine)
      : CpuStrategy("conv.depthwise", ConvOp::getOperationName(),
                    /*priority=*/20, machine) {}

  std::optional<std::string> obstacle(Operation *op) const override {
    ArrayRef<Size> filter = shapeOf(op->getOperand(1));
    if (Obstacle other = unlessDepthwise(op))
      return other;
    if (!asStatic(filter) || !provedAtMost(filter.back(), 32))
      return "the window is too wide to unroll";
    return std::nullopt;
  }

  /// The pixels in a tile: half the registers, spread evenly over a line.
  SmallVector<Parameters> variants(Operation *op, Goal) const override {
    int64_t length =
        std::max<int64_t>(shapeOf(op->getResult(0)).back().typical(), 1);
    SmallVector<Parameters> all;
    for (int64_t eighths : {4, 2, 6}) {
      int64_t tiles =
          llvm::divideCeilSigned(length, machine.registers * eighths / 8);
      if (Parameters variant{llvm::divideCeilSigned(length, tiles)};
          !llvm::is_contained(all, variant))
        all.push_back(variant);
    }
    return all;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    int64_t rank = typeOf(operand.get()).getRank();
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(rank, 1)};
    return {plan::orderWithInnermost(rank, 0), machine.lanes};
  }

  int64_t vectorAxis(Operation *) const override { return 1; }

  Work emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    k.loop(k.begin, k.end, 1,
           [&](Int index) { Line(k, op, index).emit(parametersOf(op)[0]); });
    return {product(pick(shapeOf(op), Line::axesOf(op))),
            floorDiv(product(shapeOf(op)) * product(op.getWindow()),
                     machine.lanes)};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createConvDepthwise(const Machine &machine) {
  return std::make_unique<ConvDepthwise>(machine);
}

} // namespace onnxc::cpu
