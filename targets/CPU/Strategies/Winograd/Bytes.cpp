// Winograd's F(2 x 2, 3 x 3) on bytes, for a CPU that multiplies i16 as fast as
// bytes. It is exact: both transforms only add, so their results fit i16, and
// the filter's is doubled along each axis to keep it whole.
//
// The weights stay bytes in the artifact. A task transforms one panel of them,
// and takes a block of patches through that.

#include "dialects/Plan/Layout.h"
#include "targets/CPU/Microkernels/Emit.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tile.h"
#include "targets/CPU/Strategies/Winograd/Transforms.h"

namespace onnxc::cpu::winograd {

using graph::ConvOp;

namespace {

struct BytesVariant {
  int64_t rows = 1, vectors = 1, tilesPerBlock = 1;

  void forEachField(auto visit) {
    visit("rows", rows);
    visit("vectors", vectors);
    visit("tiles_per_block", tilesPerBlock);
  }
};

/// The workspace has a line that says which block it holds, the inputs as
/// [point, patch, word], the filter as [point, word, column], and the products
/// as [point, patch, column]. A word is two channels. These count words.
struct BytesBlocking : BytesVariant {
  BytesBlocking(ConvOp op, const BytesVariant &variant, int64_t lanes)
      : BytesVariant(variant), width(vectors * lanes),
        block(rows * tilesPerBlock),
        words(shapeOf(op.getFilter())[2].constantTerm() / 2),
        inputsPerPoint(block * words + line),
        filterPerPoint(words * width + line),
        productsPerPoint(block * width + line),
        filterAt(line + points * inputsPerPoint),
        productsAt(filterAt + points * filterPerPoint),
        end(productsAt + points * productsPerPoint), grid(gridOf(op)) {}

  static Shape gridOf(ConvOp op) {
    ArrayRef<Size> shape = shapeOf(op);
    return {shape[0], ceilDiv(shape[2], 2), ceilDiv(shape[3], 2)};
  }

  static constexpr int64_t side = 4, points = side * side, line = cacheLine / 4;
  int64_t width, block, words, inputsPerPoint, filterPerPoint, productsPerPoint,
      filterAt, productsAt, end;
  Shape grid;
};

class BytePatches : BytesBlocking {
public:
  BytePatches(Kernel &k, ConvOp op, const BytesBlocking &blocking, Int index)
      : BytesBlocking(blocking), k(k), op(op),
        space(k.pointer(k.workspace.address, k.getI32Type())),
        first(index * block), count(min(product(grid) - first, block)) {}

  void transformInputs();
  void transformFilter(Int column);
  void multiply(const MicrokernelChoice &choice);
  void finish(Int column);

private:
  /// The image, the row and the column of a patch's first result.
  std::array<Int, 3> cornerOf(Int patch) const {
    Int flat = first + patch, line = flat / grid[2];
    return {line / grid[1], line % grid[1] * 2, flat % grid[2] * 2};
  }
  void storeWords(Value halves, Ptr to) const {
    k.vector.store(asElements(k, halves, k.getI32Type()), to);
  }

  Kernel &k;
  ConvOp op;
  Ptr space;
  Int first, count;
};

} // namespace

void BytePatches::transformInputs() {
  const Memory &input = k.memoryOf(op.getInput());
  ArrayRef<Size> shape = input.type.getShape();
  Span pairs(k, 2 * k.vector.width);
  Ptr pixels = k.stackArray(k.pointerType(), points);
  k.loop(0, count, 1, [&](Int patch) {
    auto [image, top, left] = cornerOf(patch);
    for (int64_t point : llvm::seq(points)) {
      Int y = top + point / side - op.getPads()[0],
          x = left + point % side - op.getPads()[1];
      k.store(k.select(within(y, shape[2]) & within(x, shape[3]),
                       input.at({{{0}, image}, {{2}, y}, {{3}, x}}).address,
                       k.zeros(2 * words, k.getI8Type()).address),
              pixels + point);
    }
    k.loop(0, words, k.vector.width, [&](Int word) {
      transformPatch(
          side, side, evaluateInput,
          [&](int64_t y, int64_t x) {
            Ptr pixel =
                k.pointer(k.load(k.pointerType(), pixels + (y * side + x)),
                          k.getI8Type());
            return Formula(k, pairs.load(pixel + word * 2))
                .to<arith::ExtUIOp>(k.getI16Type());
          },
          [&](int64_t y, const Samples &values) {
            for (auto [x, value] : llvm::enumerate(values))
              storeWords(value, space + (patch * words + word) +
                                    (line + (y * side + x) * inputsPerPoint));
          });
    });
  });
}

static Samples evaluateDoubledFilter(const Samples &g) {
  Formula ends = g[0] + g[2];
  return {g[0] + g[0], ends + g[1], ends - g[1], g[2] + g[2]};
}

void BytePatches::transformFilter(Int column) {
  const Memory &filter = k.memoryOf(op.getFilter());
  Span pairs(k, 2 * k.vector.width);
  Ptr panel = filter.at({{{1}, column}});
  k.loop(0, words * width, k.vector.width, [&](Int word) {
    transformPatch(
        3, 3, evaluateDoubledFilter,
        [&](int64_t y, int64_t x) {
          Ptr tap =
              panel + word * 2 + (filter.stride(3) * y + filter.stride(4) * x);
          return Formula(k, pairs.load(tap)).to<arith::ExtSIOp>(k.getI16Type());
        },
        [&](int64_t y, const Samples &values) {
          for (auto [x, value] : llvm::enumerate(values))
            storeWords(value, space + word +
                                  (filterAt + (y * side + x) * filterPerPoint));
        });
  });
}

/// The rows of the last tile that have no patch multiply whatever is there.
void BytePatches::multiply(const MicrokernelChoice &choice) {
  k.loop(0, points, 1, [&](Int point) {
    k.loop(0, count, rows, [&](Int patch) {
      Tile tile(k, choice, rows, SmallVector<Span>(vectors, k.vector));
      Ptr inputs = space + line + point * inputsPerPoint + patch * words;
      tile.accumulateWords(
          llvm::map_to_vector(llvm::seq(rows),
                              [&](int64_t r) { return inputs + r * words; }),
          1, space + filterAt + point * filterPerPoint, width, words);
      tile.store(space + productsAt + point * productsPerPoint + patch * width,
                 width);
    });
  });
}

void BytePatches::finish(Int column) {
  ArrayRef<Size> shape = shapeOf(op);
  auto exists = [&](Int position, const Size &size) {
    return provedMultiple(size, 2) ? k.trueValue() : position < size;
  };
  k.loop(0, count, 1, [&](Int patch) {
    auto [image, top, left] = cornerOf(patch);
    k.loop(0, min(shape[1] - column, width), k.vector.width, [&](Int offset) {
      Span span = provedMultiple(shape[1], k.vector.width)
                      ? k.vector
                      : k.vector.first(shape[1] - column - offset);
      transformPatch(
          side, side, interpolate,
          [&](int64_t y, int64_t x) {
            return Formula(k,
                           k.vector.load(space + patch * width + offset +
                                         (productsAt +
                                          (y * side + x) * productsPerPoint)));
          },
          [&](int64_t y, const Samples &sums) {
            for (auto [x, sum] : llvm::enumerate(sums))
              k.when(exists(top + y, shape[2]) & exists(left + x, shape[3]),
                     [&] {
                       Point pixel{{{0}, image},
                                   {{2}, top + y},
                                   {{3}, left + x},
                                   {{1}, {column + offset, 1}}};
                       k.finishPieces(
                           {{sum.with<arith::ShRSIOp>(2), pixel, span}});
                     });
          });
    });
  });
}

namespace {

class ConvWinogradBytes : public CpuStrategy {
public:
  explicit ConvWinogradBytes(const Machine &machine)
      : CpuStrategy("conv.winograd_bytes", ConvOp::getOperationName(),
                    /*priority=*/8, machine),
        microkernel(chooseMicrokernel(machine, {{ONNXC_INT16}, {ONNXC_INT16}},
                                      /*kStep=*/2)) {}

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    if (!multipliesBytes(op))
      return "the operands are not bytes";
    if (!microkernel)
      return "no microkernel multiplies int16 by int16";
    ArrayRef<Size> filter = shapeOf(op.getFilter());
    if (!plan::isPackable(op.getFilter()) || !asStatic(filter))
      return "the weights are not a constant";
    if (filter[0] != 1 || Shape(op.getWindow()) != Shape{3, 3} ||
        op.getStrides() != ArrayRef<int64_t>{1, 1} ||
        op.getDilations() != op.getStrides())
      return "it is not 3 x 3 with one group and steps of one";
    if (!provedMultiple(filter[2], 2 * machine.lanes) || filter[2] == 0 ||
        !provedAtMost(filter[2], INT32_MAX / (4 * 9 * 255 * 128)))
      return "its channels do not fill whole vectors, or are too many";
    return std::nullopt;
  }

  std::optional<std::string> whyUnprofitable(Operation *op,
                                             Goal goal) const override {
    if (goal == Goal::Memory)
      return "its workspace takes more memory";
    Factors bytes{{ONNXC_UINT8, UINT8_MAX}, {ONNXC_INT8, -INT8_MIN}};
    if ((*chooseMicrokernel(machine, bytes))->cost < (*microkernel)->cost &&
        machine.forcedMicrokernel != (*microkernel)->name)
      return "the CPU multiplies bytes faster than i16";
    if (shapeOf(op->getOperand(1))[2].constantTerm() < 32 ||
        product(BytesBlocking::gridOf(cast<ConvOp>(op))).typical() < 12)
      return "it has too few channels or pixels to repay the transforms";
    return std::nullopt;
  }

  /// A block's inputs should take less than half of the cache.
  SmallVector<Variant> variants(Operation *op, Goal) const override {
    int64_t patches = std::max<int64_t>(
                product(BytesBlocking::gridOf(cast<ConvOp>(op))).typical(), 1),
            perPatch = BytesBlocking::points * 2 *
                       shapeOf(op->getOperand(1))[2].constantTerm(),
            most =
                std::clamp<int64_t>(machine.cacheBytes / 2 / perPatch, 16, 64),
            blocks = llvm::divideCeilSigned(patches, most),
            perBlock = llvm::divideCeilSigned(patches, blocks);
    SmallVector<BytesVariant> all;
    for (int64_t rows : {6, 5, 4})
      all.push_back({rows, machine.registers / 8,
                     llvm::divideCeilSigned(perBlock, rows)});
    llvm::stable_sort(all, [](const BytesVariant &a, const BytesVariant &b) {
      return a.rows * a.tilesPerBlock < b.rows * b.tilesPerBlock;
    });
    return llvm::to_vector_of<Variant>(all);
  }

  StringRef microkernelNameOf(Operation *) const override {
    return (*microkernel)->name;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(4, 1)};
    return {.order = {0, 3, 4, 2, 1},
            .panelWidth = blockingOf(operand.getOwner()).width,
            .group = 2};
  }

  int64_t vectorAxis(Operation *) const override { return 1; }
  Size workspace(Operation *op) const override {
    return blockingOf(op).end * 4;
  }

  Work emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    BytesBlocking blocking = blockingOf(op);
    Size patches = product(blocking.grid),
         panels = ceilDiv(shapeOf(op)[1], blocking.width);
    Ptr heldBlock = k.pointer(k.workspace.address, k.getI64Type());
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Int index = task / panels, column = task % panels * blocking.width;
      BytePatches block(k, op, blocking, index);
      k.when(unequal(k.wrap(k.load(k.getI64Type(), heldBlock)), index + 1),
             [&] {
               block.transformInputs();
               k.store(index + 1, heldBlock);
             });
      block.transformFilter(column);
      block.multiply(*microkernel);
      block.finish(column);
    });
    return {ceilDiv(patches, blocking.block) * panels,
            patches * panels *
                (blocking.points * blocking.words * blocking.vectors / 2)};
  }

private:
  BytesBlocking blockingOf(Operation *op) const {
    return {cast<ConvOp>(op), variantOf<BytesVariant>(op), machine.lanes};
  }

  std::optional<MicrokernelChoice> microkernel;
};

} // namespace
} // namespace onnxc::cpu::winograd

namespace onnxc::cpu {

std::unique_ptr<CpuStrategy> createConvWinogradBytes(const Machine &machine) {
  return std::make_unique<winograd::ConvWinogradBytes>(machine);
}

} // namespace onnxc::cpu
