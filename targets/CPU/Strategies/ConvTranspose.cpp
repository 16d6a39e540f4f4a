// A transposed convolution in register tiles, written where it belongs.
//
// Along each axis, a position of the result is `q * stride + phase`. All
// positions of one phase see the same taps, and consecutive `q` see consecutive
// inputs. So the batches of the product are the phases and the groups, and its
// rows are the values of `q`.

#include "dialects/Plan/Layout.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu {

using graph::ConvTransposeOp;

namespace {

/// Splits the batch and the row of the product into their parts.
struct PhaseGrid {
  explicit PhaseGrid(Operation *anchor)
      : op(cast<ConvTransposeOp>(anchor)), rank(op.getWindow().size()) {
    rows.push_back(shapeOf(op)[0]);
    for (auto [size, stride] :
         llvm::zip(shapeOf(op).drop_front(2), op.getStrides())) {
      batches.push_back(stride);
      rows.push_back(ceilDiv(size, stride));
    }
    batches.push_back(shapeOf(op.getFilter())[0]);
  }

  static Int digit(Int index, ArrayRef<Size> shape, size_t place) {
    Int rest = index / product(shape.drop_front(place + 1));
    return place == 0 ? rest : rest % shape[place];
  }
  Int group(Int batch) const { return digit(batch, batches, rank); }
  Int phase(Int batch, size_t axis) const {
    return digit(batch, batches, axis);
  }
  Int image(Int row) const { return digit(row, rows, 0); }
  Int q(Int row, size_t axis) const { return digit(row, rows, axis + 1); }
  Int position(Int batch, Int row, size_t axis) const {
    return q(row, axis) * batches[axis] + phase(batch, axis);
  }

  ConvTransposeOp op;
  size_t rank;
  /// `[phases..., group]` and `[image, q...]`
  Shape batches, rows;
};

class ConvTransposeTiles : public TiledStrategy {
public:
  explicit ConvTransposeTiles(const Machine &machine)
      : TiledStrategy("conv_transpose.tiles",
                      ConvTransposeOp::getOperationName(),
                      /*priority=*/10, machine) {}

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<ConvTransposeOp>(anchor);
    if (llvm::any_of(op.getDilations(), [](int64_t step) { return step != 1; }))
      return "it has a dilation";
    if (!asStatic(shapeOf(op.getFilter())) ||
        !provedAtMost(shapeOf(op.getFilter())[2], 1 << 16))
      return "the filter has too many channels";
    return TiledStrategy::whyUnsupported(op);
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    int64_t rank = typeOf(operand.get()).getRank();
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(rank, 1)};
    return filterPanels(operand.getOwner());
  }

  int64_t vectorAxis(Operation *) const override { return 1; }

private:
  Product productOf(Operation *op) const override {
    PhaseGrid grid(op);
    return {product(grid.batches), product(grid.rows),
            shapeOf(op->getOperand(1))[1], grid.op.getReductionSize()};
  }

  Size outerKOf(Operation *op) const override {
    return shapeOf(op->getOperand(1))[2];
  }
  bool interleavesBatches() const override { return true; }
  std::optional<Size> workspaceToStream(Operation *) const override {
    return std::nullopt;
  }

  Point panelOf(Operation *op, Int batch, Int column) const override {
    return {{{0}, PhaseGrid(op).group(batch)}, {{1}, column}};
  }

  Point locate(Operation *op, Int batch, Int row, Int column) const override {
    PhaseGrid grid(op);
    Int channel = grid.group(batch) * shapeOf(op->getOperand(1))[1] + column;
    Point point{{{0}, grid.image(row)}, {{1}, {channel, 1}}};
    for (size_t axis = 0; axis < grid.rank; ++axis)
      point.push_back(
          {{static_cast<int64_t>(axis) + 2}, grid.position(batch, row, axis)});
    return point;
  }

  Int isInResult(Kernel &k, Operation *op, Int batch, Int row) const override {
    PhaseGrid grid(op);
    Int exists = k.trueValue();
    for (auto [axis, size] : llvm::enumerate(shapeOf(grid.op).drop_front(2)))
      if (!provedMultiple(size, grid.op.getStrides()[axis]))
        exists = exists & (grid.position(batch, row, axis) < size);
    return exists;
  }

  void multiply(Operation *anchor, Tile &tile, const Place &place,
                Ptr panel) const override;
};

} // namespace

void ConvTransposeTiles::multiply(Operation *anchor, Tile &tile,
                                  const Place &place, Ptr panel) const {
  PhaseGrid grid(anchor);
  ConvTransposeOp op = grid.op;
  Kernel &k = tile.k;
  const Memory &input = k.memoryOf(op.getInput()),
               &filter = k.memoryOf(op.getFilter());
  Size channels = filter.type.getShape()[2],
       count = floorDiv(channels, place.kBlocks);
  Int first = place.kBlock * count;

  /// The pixel under the current tap, for one row of the tile.
  struct Source {
    Ptr address;
    Int isInside;
  };
  // Loops over the taps of axis `d` and those after it.
  auto taps = [&](auto &self, size_t d, Ptr weights,
                  ArrayRef<Source> sources) -> void {
    if (d == grid.rank) {
      auto rows = llvm::map_to_vector(sources, [&](const Source &source) {
        return k.pointer(
            k.select(source.isInside, source.address.address,
                     k.zeros(count.constantTerm(), input.base.element).address),
            input.base.element);
      });
      return tile.accumulate(rows, input.stride(1), weights, filter.stride(2),
                             count);
    }
    auto axis = static_cast<int64_t>(d) + 2;
    int64_t stride = op.getStrides()[d];
    Int uncut = grid.phase(place.batch, d) + op.getPads()[d],
        firstTap = uncut % stride;
    tile.loop(
        0, (op.getWindow()[d] + (stride - 1) - firstTap) / stride, [&](Int t) {
          SmallVector<Source> moved(sources);
          for (auto [r, source] : llvm::enumerate(moved)) {
            Int position = grid.q(place.row + r, d) + uncut / stride - t;
            source = {source.address + position * input.stride(axis),
                      source.isInside &
                          within(position, input.type.getShape()[axis])};
          }
          self(self, d + 1,
               weights + (firstTap + t * stride) * filter.stride(axis + 1),
               moved);
        });
  };

  auto sources = llvm::map_to_vector(llvm::seq(tile.height), [&](int64_t r) {
    return Source{input.at({{{0}, grid.image(place.row + r)},
                            {{1}, grid.group(place.batch) * channels + first}}),
                  k.trueValue()};
  });
  taps(taps, 0, panel + first * filter.stride(2), sources);
}

std::unique_ptr<CpuStrategy> createConvTransposeTiles(const Machine &machine) {
  return std::make_unique<ConvTransposeTiles>(machine);
}

} // namespace onnxc::cpu
