// A convolution as a matrix product that is never written out. The rows are the
// pixels of the result, the columns its channels, the batch the groups, and K
// runs over the taps of the window and the channels under each. A tap
// that falls in the padding points at a row of zeros.

#include "dialects/Graph/Builder.h"
#include "dialects/Plan/Layout.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"

#include <numeric>

namespace onnxc::cpu {

using graph::ConvOp;

static bool hasPadding(ConvOp op) {
  return llvm::any_of(llvm::seq(op.getWindow().size()),
                      [&](size_t k) { return reachesPadding(op, k); });
}

/// With as few channels as an image has, a test for padding at each tap would
/// cost more than the loop over them. Such an input is padded beforehand, and
/// read in whatever layout it has, unless the distance of its planes would be
/// known only at run time.
static bool hasFewChannels(ConvOp op) {
  return provedAtMost(shapeOf(op.getInput())[1], 4);
}

static bool fillsWords(ConvOp op) {
  return multipliesBytes(op) && shapeOf(op.getInput())[1] == 4;
}

/// With a single channel, the bytes of a word are neighbouring taps.
static bool hasWordsOfTaps(ConvOp op) {
  return multipliesBytes(op) && shapeOf(op.getInput())[1] == 1;
}

/// The axis that K blocks divide: the first of the window that has several
/// taps, or else one past the window, for the channels.
static size_t kBlockAxis(ConvOp op) {
  return op.getWindow()
      .take_while([](const Size &taps) { return taps == 1; })
      .size();
}

namespace {

class ConvTiles : public TiledStrategy {
public:
  ConvTiles(const Machine &machine, StringRef name, int priority,
            bool takesBytes)
      : TiledStrategy(name, ConvOp::getOperationName(), priority, machine,
                      takesBytes) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    if (!asStatic(shapeOf(op->getOperand(1))))
      return "the filter's shape is not static";
    if (!provedAtMost(shapeOf(op->getOperand(1))[2], 1 << 16))
      return "the filter has too many channels";
    return TiledStrategy::whyUnsupported(op);
  }

  void prepare(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    TiledStrategy::prepare(op);
    if (hasFewChannels(op) && hasPadding(op)) {
      graph::Builder b(op);
      Shape before(2, 0);
      llvm::append_range(before, op.getPads());
      op.getInputMutable().set(
          b.pad(b(op.getInput()), before, paddedShape(op)));
      op.setPads(Shape(op.getPads().size(), 0));
    }
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    auto op = cast<ConvOp>(operand.getOwner());
    int64_t rank = typeOf(operand.get()).getRank();
    if (operand == op.getInputMutable())
      return {hasFewChannels(op) && !fillsWords(op) &&
                      asStatic(shapeOf(op.getInput()).drop_front(2))
                  ? Axes()
                  : plan::orderWithInnermost(rank, 1)};
    if (!hasWordsOfTaps(op))
      return filterPanels(op);
    Axes order = axesBetween(1, rank); // As [G, C, window..., M].
    order.front() = 0;
    order.push_back(1);
    return panelsIn(op, order);
  }

  int64_t vectorAxis(Operation *) const override { return 1; }
  std::optional<int64_t> pixelsInFlight(Operation *op) const override {
    return rowsPerBlock(op);
  }

private:
  Product productOf(Operation *op) const override {
    return productOfConv(cast<ConvOp>(op));
  }

  Size outerKOf(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    size_t axis = kBlockAxis(op);
    return axis < op.getWindow().size() ? op.getWindow()[axis]
                                        : shapeOf(op.getFilter())[2];
  }

  bool interleavesBatches() const override { return true; }
  bool mayCopyRows(Operation *op) const override {
    return !hasFewChannels(cast<ConvOp>(op)) || fillsWords(cast<ConvOp>(op));
  }

  Point panelOf(Operation *, Int group, Int column) const override {
    return {{{0}, group}, {{1}, column}};
  }

  Point locate(Operation *op, Int group, Int pixel, Int column) const override {
    Int channel = group * shapeOf(op->getOperand(1))[1] + column;
    return {{pixelAxes(cast<ConvOp>(op)), pixel}, {{1}, {channel, 1}}};
  }

  void multiply(Operation *anchor, Tile &tile, const Place &place,
                Ptr panel) const override;
};

/// The window of one row of a tile.
struct Window {
  Ptr corner;
  SmallVector<Int> start;
};

} // namespace

static Window windowOf(Kernel &k, ConvOp op, Int group, Int pixel) {
  const Memory &input = k.memoryOf(op.getInput());
  Point result{{pixelAxes(op), pixel}};
  Point corner{{{1}, group * shapeOf(op.getFilter())[2]}};
  bool isPointwise =
      !hasPadding(op) &&
      shapeOf(op).drop_front(2) == input.type.getShape().drop_front(2) &&
      llvm::all_of(op.getStrides(), [](int64_t stride) { return stride == 1; });
  if (isPointwise) {
    corner.push_back(result.front());
    return {input.at(corner), {}};
  }

  Window window;
  corner.push_back({{0}, k.vector.index(result, shapeOf(op), 0)});
  for (int64_t axis : axesBetween(2, op.getType().getRank())) {
    Int position = k.wrap(k.vector.index(result, shapeOf(op), axis).value);
    window.start.push_back(position * op.getStrides()[axis - 2] -
                           op.getPads()[axis - 2]);
    corner.push_back({{axis}, window.start.back()});
  }
  window.corner = input.at(corner);
  return window;
}

void ConvTiles::multiply(Operation *anchor, Tile &tile, const Place &place,
                         Ptr panel) const {
  auto op = cast<ConvOp>(anchor);
  Kernel &k = tile.k;
  const Memory &input = k.memoryOf(op.getInput()),
               &filter = k.memoryOf(op.getFilter());
  Size channels = filter.type.getShape()[2];
  SmallVector<Window> windows;
  for (int64_t r = 0; r < tile.height; ++r)
    windows.push_back(windowOf(k, op, place.batch, place.row + r));
  // The start and the length of this K block's part of a loop over K.
  auto share = [&](size_t d, const Size &whole) {
    Size length = d == kBlockAxis(op) ? floorDiv(whole, place.kBlocks) : whole;
    return std::pair(length == whole ? k(0) : place.kBlock * length, length);
  };

  // The taps of the last axis and their few channels may be one run along K.
  size_t last = op.getWindow().size() - 1;
  bool mergesLastAxis =
      hasFewChannels(op) && !hasPadding(op) &&
      provedMultiple(channels, microkernelOf(op)->kStep) &&
      place.kBlocks == 1 && input.stride(1) == 1 &&
      input.stride(std::ssize(op.getWindow()) + 1) * op.getDilations()[last] ==
          channels &&
      filter.stride(std::ssize(op.getWindow()) + 2) ==
          filter.stride(2) * channels;

  // Loops over axis `d` of the window and those after it.
  auto taps = [&](auto &self, size_t d, Int offset, Ptr weights,
                  ArrayRef<Int> inside) -> void {
    if (d == last && hasWordsOfTaps(op))
      return tile.accumulate(
          llvm::map_to_vector(
              windows, [&](const Window &own) { return own.corner + offset; }),
          input.stride(std::ssize(op.getWindow()) + 1) * op.getDilations()[d],
          weights, filter.stride(std::ssize(op.getWindow()) + 2),
          op.getWindow()[d]);
    if (d == (mergesLastAxis ? last : last + 1)) {
      auto [first, count] =
          share(d, d == last ? channels * op.getWindow()[d] : channels);
      SmallVector<Ptr> rows;
      for (auto [window, isInside] : llvm::zip(windows, inside)) {
        Ptr &row =
            rows.emplace_back(window.corner + offset + first * input.stride(1));
        if (hasPadding(op))
          row.address = k.select(
              isInside, row.address,
              k.zeros(channels.constantTerm(), input.base.element).address);
      }
      return tile.accumulate(rows, input.stride(1),
                             weights + first * filter.stride(2),
                             filter.stride(2), count);
    }
    auto [first, count] = share(d, op.getWindow()[d]);
    tile.loop(first, first + count, [&](Int tap) {
      Int shift = tap * op.getDilations()[d];
      SmallVector<Int> stillInside(inside);
      if (reachesPadding(op, d))
        for (auto [window, isInside] : llvm::zip(windows, stillInside))
          isInside = isInside & within(window.start[d] + shift,
                                       input.type.getShape()[d + 2]);
      // With wide padding, many taps have nothing but that under the whole
      // tile.
      Value isNeeded = k.trueValue();
      if (8 * op.getPads()[d].typical() >=
          input.type.getShape()[d + 2].typical())
        isNeeded = std::accumulate(
            stillInside.begin() + 1, stillInside.end(), Value(stillInside[0]),
            [&](Value any, Int own) { return k.make<arith::OrIOp>(any, own); });
      tile.when(isNeeded, [&] {
        self(self, d + 1, offset + shift * input.stride(d + 2),
             weights + tap * filter.stride(d + 3), stillInside);
      });
    });
  };
  tile.accumulateAll([&] {
    taps(taps, 0, k(0), panel, SmallVector<Int>(tile.height, k.trueValue()));
  });
}

std::unique_ptr<CpuStrategy> createConvTiles(const Machine &machine) {
  return std::make_unique<ConvTiles>(machine, "conv.tiles", /*priority=*/10,
                                     /*takesBytes=*/false);
}

std::unique_ptr<CpuStrategy> createConvBytes(const Machine &machine) {
  return std::make_unique<ConvTiles>(machine, "conv.bytes", /*priority=*/5,
                                     /*takesBytes=*/true);
}

} // namespace onnxc::cpu
