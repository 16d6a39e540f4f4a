#include "targets/CPU/Strategies/Winograd/Kernel.h"

#include "targets/CPU/Strategies/Winograd/Transforms.h"

namespace onnxc::cpu::winograd {

using graph::ConvOp;

namespace {

class PatchBlock : Blocking {
public:
  PatchBlock(Kernel &k, ConvOp op, const Blocking &blocking, Int index)
      : Blocking(blocking), k(k), op(op), first(index * block),
        count(min(patches - first, block)) {}

  void transformInputs();
  void multiply(Int column);
  void finish(Int column);

private:
  /// The position in the result of a patch of the block.
  struct Corner {
    Int image, y, x;
  };
  Corner cornerOf(Int patch) const {
    Int index = first + patch;
    return {index / (down * across), index / across % down * m,
            index % across * m};
  }
  /// The channels of a pixel of the input; zeros for one in the padding.
  Ptr pixelAt(Int image, Int y, Int x) const;
  SmallVector<Ptr> middlePixels(const Corner &corner) const;
  void convolveDirectly(const Corner &corner, Ptr weights, State &pixels);

  /// Positive unless the patch has to be convolved directly.
  Ptr headroomOf(Int patch) const { return k.workspace + line + patch; }
  Ptr panelOf(Int column) {
    return k.memoryOf(op.getFilter()).at({{{1}, column}});
  }
  Ptr inputsOf(const IntOperand &point, Int patch) const {
    return k.workspace + inputsAt + k(point) * inputsPerPoint + patch * pitch;
  }
  Ptr productsOf(const IntOperand &point, Int patch) const {
    return k.workspace + productsAt + k(point) * productsPerPoint +
           patch * width;
  }

  Kernel &k;
  ConvOp op;
  Int first, count;
};

} // namespace

Ptr PatchBlock::pixelAt(Int image, Int y, Int x) const {
  const Memory &input = k.memoryOf(op->getOperand(0));
  ArrayRef<Size> shape = input.type.getShape();
  return k.pointer(
      k.select(within(y, shape[2]) & within(x, shape[3]),
               input.at({{{0}, image}, {{2}, y}, {{3}, x}}).address,
               k.zeros(channels, input.base.element).address),
      input.base.element);
}

/// Each window of F(4, 3) holds one of these four. F(2, 3) needs none: each of
/// its results is made of its own window alone, and only has to stay finite.
SmallVector<Ptr> PatchBlock::middlePixels(const Corner &corner) const {
  ArrayRef<Size> pads = ConvOp(op).getPads(),
                 shape = shapeOf(op->getOperand(0));
  auto inside = [&](int64_t axis, Int start) {
    return max(min(start - pads[axis], shape[2 + axis] - 1), 0);
  };
  SmallVector<Ptr> pixels;
  if (m == 4)
    for (int64_t y : {2, 3})
      for (int64_t x : {2, 3})
        pixels.push_back(pixelAt(corner.image, inside(0, corner.y + y),
                                 inside(1, corner.x + x)));
  return pixels;
}

/// Every pixel counts towards one of the four outermost points, so the sum of
/// their squares shows a NaN or a huge value. Huge is about a thousand times
/// the length of the weakest middle pixel, or of one if that is all zeros.
void PatchBlock::transformInputs() {
  constexpr double mostEnergyRatio = 0x1p20;
  Type element = k.memoryOf(op.getInput()).base.element;
  Ptr pixels = k.stackArray(k.pointerType(), points);
  k.loop(0, count, 1, [&](Int patch) {
    Corner corner = cornerOf(patch);
    for (int64_t point = 0; point < points; ++point)
      k.store(pixelAt(corner.image, corner.y - op.getPads()[0] + point / side,
                      corner.x - op.getPads()[1] + point % side)
                  .address,
              pixels + point);
    SmallVector<Ptr> middle = middlePixels(corner);

    // Sums of squares: of each middle pixel, and last of the outermost points.
    State energies(middle.size() + 1,
                   k.vector.spread(k.real(k.getF32Type(), 0)));
    auto addSquare = [&](Value &sum, Value x) { sum = k.fma(x, x, sum); };
    k.vector.each(0, channels, energies, [&](Int channel, const Span &span) {
      for (auto [energy, pixel] : llvm::zip(energies, middle))
        addSquare(energy, span.load(pixel + channel));
      transformSquare(
          side, evaluateInput,
          [&](int64_t y, int64_t x) {
            Value pixel = k.load(k.pointerType(), pixels + (y * side + x));
            return Formula(k, span.load(k.pointer(pixel, element) + channel));
          },
          [&](int64_t y, const Samples &values) {
            for (auto [x, value] : llvm::enumerate(values))
              k.vector.store(value, inputsOf(y * side + x, patch) + channel);
            if (y == 0 || y == side - 1)
              for (Value value : {values.front(), values.back()})
                addSquare(energies.back(), value);
          });
    });

    auto total = [&](Value lanes) {
      return Formula(
          k, k.vector.across(graph::Combiner::Sum, k.getF32Type(), lanes));
    };
    Formula outermost = total(energies.pop_back_val());
    Formula weakest = outermost.like(HUGE_VAL);
    for (Formula energy : llvm::map_range(energies, total)) {
      energy = energy.unless(energy.equals(0), 1);
      weakest = weakest.unless(energy < weakest, energy);
    }
    k.store(weakest - outermost * (1 / mostEnergyRatio), headroomOf(patch));
  });
}

/// The rows of the last tile that have no patch multiply whatever is there.
void PatchBlock::multiply(Int column) {
  Ptr panel = panelOf(column);
  k.loop(0, points, 1, [&](Int point) {
    Ptr weights = panel + point * (channels * width);
    k.loop(0, count, height, [&](Int patch) {
      Tile tile(k, height, vectors);
      tile.readsAhead =
          std::cmp_greater(channels * width * sizeof(float), Tile::l1Bytes);
      // Each tile fetches its share of the next point's weights.
      int64_t share = llvm::divideCeilSigned(width, block / height);
      tile.prefetch(weights + channels * width +
                        patch / height * (share * channels),
                    share * sizeof(float));
      auto rows = llvm::map_to_vector(llvm::seq(height), [&](int64_t r) {
        return inputsOf(point, patch) + r * pitch;
      });
      tile.accumulate(rows, 1, weights, width, channels);
      tile.store(productsOf(point, patch), width);
    });
  });
}

/// Gives one vector of channels of each pixel of a patch, a row at a time.
void PatchBlock::convolveDirectly(const Corner &corner, Ptr weights,
                                  State &pixels) {
  int64_t lanes = k.vector.width;
  Ptr stored = k.stackArray(k.getF32Type(), m * m * lanes);
  k.loop(0, m, 1, [&](Int row) {
    auto window = llvm::map_to_vector(llvm::seq(3 * side), [&](int64_t i) {
      return pixelAt(corner.image, corner.y + row - op.getPads()[0] + i / side,
                     corner.x - op.getPads()[1] + i % side);
    });
    State sums(m, k.vector.spread(k.real(k.getF32Type(), 0)));
    k.loop(0, channels, 1, sums, [&](Int channel) {
      transformSquare(
          side, recoverTaps,
          [&](int64_t y, int64_t x) {
            return Formula(
                k,
                k.vector.load(weights +
                              (channel + (y * side + x) * channels) * width));
          },
          [&](int64_t y, const Samples &taps) {
            for (auto [x, sum] : llvm::enumerate(sums))
              for (auto [dx, tap] : llvm::enumerate(taps)) {
                Value factor =
                    k.load(k.getF32Type(), window[y * side + x + dx] + channel);
                sum = k.fma(k.vector.spread(factor), tap, sum);
              }
          });
    });
    for (auto [x, sum] : llvm::enumerate(sums))
      k.vector.store(sum, stored + (row * m + x) * lanes);
  });
  for (auto [position, pixel] : llvm::enumerate(pixels))
    pixel = k.vector.load(stored + position * lanes);
}

void PatchBlock::finish(Int column) {
  // Whether a position of a patch is in the result, along an axis.
  auto exists = [&](int64_t axis, Int start, int64_t offset) {
    return offset == 0 || provedMultiple(shapeOf(op)[axis], m)
               ? k.trueValue()
               : start + offset < shapeOf(op)[axis];
  };
  k.loop(0, count, 1, [&](Int patch) {
    Corner corner = cornerOf(patch);
    Formula headroom(k, k.load(k.getF32Type(), headroomOf(patch)));
    k.loop(0, min(results - column, width), k.vector.width, [&](Int offset) {
      Int channel = column + offset;
      Span span = results % k.vector.width ? k.vector.first(results - channel)
                                           : k.vector;
      State pixels;
      transformSquare(
          side, interpolate,
          [&](int64_t y, int64_t x) {
            return Formula(
                k, k.vector.load(productsOf(y * side + x, patch) + offset));
          },
          [&](int64_t, const Samples &row) {
            llvm::append_range(pixels, row);
          });
      k.when((headroom > 0) ^ 1, pixels, [&] {
        convolveDirectly(corner, panelOf(column) + offset, pixels);
      });
      for (int64_t y = 0; y < m; ++y)
        for (int64_t x = 0; x < m; ++x)
          k.when(exists(2, corner.y, y) & exists(3, corner.x, x), [&] {
            Point pixel{{{0}, corner.image},
                        {{1}, {channel, 1}},
                        {{2}, corner.y + y},
                        {{3}, corner.x + x}};
            k.finishPieces({{pixels[y * m + x], pixel, span}});
          });
    });
  });
}

Work emitConvolution(Kernel &k, ConvOp op, const Blocking &blocking) {
  Ptr heldBlock = k.pointer(k.workspace.address, k.getI64Type());
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int index = task / blocking.panels,
        column = task % blocking.panels * blocking.width;
    PatchBlock block(k, op, blocking, index);
    k.when(unequal(k.wrap(k.load(k.getI64Type(), heldBlock)), index + 1), [&] {
      block.transformInputs();
      k.store(index + 1, heldBlock);
    });
    block.multiply(column);
    block.finish(column);
  });
  return {ceilDiv(blocking.patches, blocking.block) * blocking.panels,
          blocking.patches * (blocking.points * blocking.channels *
                              blocking.panels * blocking.vectors / 2)};
}

} // namespace onnxc::cpu::winograd
