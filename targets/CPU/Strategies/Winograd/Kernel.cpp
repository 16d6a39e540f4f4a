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
  /// The index of an image, and then a position along each spatial axis.
  using Position = SmallVector<Int>;
  Position indicesOf(Int flat, ArrayRef<Size> shape) const;
  /// The first pixel of a patch of the block, in the result.
  Position cornerOf(Int patch) const;
  /// The first pixel of the input that a patch reads for a slot.
  Position originOf(const Position &corner, Int slot) const;
  /// So many pixels of the patch further down and across.
  Position moved(Position from, const IntOperand &y, const IntOperand &x) const;
  static Point pointOf(const Position &position);
  /// The channels of a pixel of the input; zeros for one in the padding.
  Ptr pixelAt(const Position &position) const;
  SmallVector<Ptr> middlePixels(const Position &origin, Int slot) const;
  void transformSlot(Int patch, const Position &corner, Int slot,
                     State &energies);
  void convolveDirectly(const Position &corner, Ptr weights, State &pixels);

  /// To the same pixel of a patch that is soon to come.
  Size distanceAhead(const Memory &tensor) const {
    return tensor.stride(xAxis + 2) *
           (m * std::max<int64_t>(dilations[xAxis], 4));
  }
  /// Positive unless the patch has to be convolved directly.
  Ptr headroomOf(Int patch) const { return k.workspace + line + patch; }
  Ptr panelOf(Int column) {
    return k.memoryOf(op.getFilter()).at({{{1}, column}});
  }
  Ptr inputsOf(const IntOperand &point, Int patch) const {
    return k.workspace + inputsAt + k(point) * inputsPerPoint +
           patch * (slots * pitch);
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

PatchBlock::Position PatchBlock::indicesOf(Int flat,
                                           ArrayRef<Size> shape) const {
  Axes axes = axesBetween(0, std::ssize(shape));
  return llvm::map_to_vector(axes, [&](int64_t axis) {
    return k.wrap(k.vector.index({{axes, flat}}, shape, axis).value);
  });
}

PatchBlock::Position PatchBlock::cornerOf(Int patch) const {
  Position corner = indicesOf(first + patch, grid);
  for (int64_t axis : {yAxis, xAxis})
    if (axis >= 0) {
      Int index = corner[axis + 1];
      corner[axis + 1] = index / dilations[axis] * (m * dilations[axis]) +
                         index % dilations[axis];
    }
  return corner;
}

PatchBlock::Position PatchBlock::originOf(const Position &corner,
                                          Int slot) const {
  ConvOp conv = op;
  Position origin = corner, taps = indicesOf(slot, slotShape);
  for (int64_t axis : llvm::seq(std::ssize(taps)))
    origin[axis + 1] =
        corner[axis + 1] * conv.getStrides()[axis] - conv.getPads()[axis] +
        taps[axis] * (dilations[axis] * (isTransformed(axis) ? 3 : 1));
  return origin;
}

PatchBlock::Position PatchBlock::moved(Position from, const IntOperand &y,
                                       const IntOperand &x) const {
  if (yAxis >= 0)
    from[yAxis + 1] = from[yAxis + 1] + k(y) * dilations[yAxis];
  from[xAxis + 1] = from[xAxis + 1] + k(x) * dilations[xAxis];
  return from;
}

Point PatchBlock::pointOf(const Position &position) {
  Point point;
  for (int64_t i : llvm::seq(std::ssize(position)))
    point.push_back({{i == 0 ? 0 : i + 1}, position[i]});
  return point;
}

Ptr PatchBlock::pixelAt(const Position &position) const {
  const Memory &input = k.memoryOf(op->getOperand(0));
  Int isInside = k.trueValue();
  for (auto [index, size] : llvm::zip(llvm::drop_begin(position),
                                      input.type.getShape().drop_front(2)))
    isInside = isInside & within(index, size);
  return k.pointer(k.select(isInside, input.at(pointOf(position)).address,
                            k.zeros(channels, input.base.element).address),
                   input.base.element);
}

/// Each window of F(4, 3) holds one of these, unless its segment is short; that
/// gets zeros. F(2, 3) needs none: each of its results is made of its own
/// window alone, and only has to stay finite.
SmallVector<Ptr> PatchBlock::middlePixels(const Position &origin,
                                          Int slot) const {
  SmallVector<Ptr> pixels;
  Int isWhole = hasShortSegment()
                    ? indicesOf(slot, slotShape)[xAxis] < window[xAxis] / 3
                    : k.trueValue();
  for (int64_t y = 2; m == 4 && y < (yAxis < 0 ? 3 : 4); ++y)
    for (int64_t x : {2, 3}) {
      Position at = moved(origin, y, x);
      for (int64_t axis : {yAxis, xAxis})
        if (axis >= 0)
          at[axis + 1] = max(
              min(at[axis + 1], shapeOf(op->getOperand(0))[axis + 2] - 1), 0);
      Ptr &pixel = pixels.emplace_back(pixelAt(at));
      pixel.address = k.select(isWhole, pixel.address,
                               k.zeros(channels, pixel.element).address);
    }
  return pixels;
}

/// The energies are sums of squares: of each middle pixel, and last of the
/// outermost points.
void PatchBlock::transformSlot(Int patch, const Position &corner, Int slot,
                               State &energies) {
  const Memory &input = k.memoryOf(op.getInput());
  Type element = input.base.element;
  Position origin = originOf(corner, slot);
  Ptr pixels = k.stackArray(k.pointerType(), points);
  for (int64_t point = 0; point < points; ++point)
    k.store(pixelAt(moved(origin, point / side, point % side)).address,
            pixels + point);
  SmallVector<Ptr> middle = middlePixels(origin, slot);

  auto addSquare = [&](Value &sum, Value x) { sum = k.fma(x, x, sum); };
  k.vector.each(0, channels, energies, [&](Int channel, const Span &span) {
    for (auto [energy, pixel] : llvm::zip(energies, middle))
      addSquare(energy, span.load(pixel + channel));
    transformPatch(
        sideDown, side, evaluateInput,
        [&](int64_t y, int64_t x) {
          Value pixel = k.load(k.pointerType(), pixels + (y * side + x));
          Ptr address = k.pointer(pixel, element) + channel;
          // The other pixels were read by the patches above and to the left.
          if (x >= 2 && y >= sideDown - mDown && isCold(k, input))
            prefetchLine(k, address + distanceAhead(input));
          return Formula(k, span.load(address));
        },
        [&](int64_t y, const Samples &values) {
          for (auto [x, value] : llvm::enumerate(values))
            k.vector.store(value, inputsOf(y * side + x, patch) + slot * pitch +
                                      channel);
          if (y == 0 || y == side - 1)
            for (Value value : {values.front(), values.back()})
              addSquare(energies.back(), value);
        });
  });
}

/// Every pixel counts towards one of the outermost points, so the sum of
/// their squares shows a NaN or a huge value. Huge is about a thousand times
/// the length of the weakest middle pixel, or of one if that is all zeros.
void PatchBlock::transformInputs() {
  constexpr double mostEnergyRatio = 0x1p20;
  size_t middles = m == 2 ? 0 : yAxis < 0 ? 2 : 4;
  k.loop(0, count, 1, [&](Int patch) {
    Position corner = cornerOf(patch);
    State energies(middles + 1, k.vector.spread(k.real(k.getF32Type(), 0)));
    k.loop(0, slots, 1, energies,
           [&](Int slot) { transformSlot(patch, corner, slot, energies); });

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
  int64_t steps = slots * channels;
  k.loop(0, points, 1, [&](Int point) {
    Ptr weights = panel + point * (steps * width);
    k.loop(0, count, height, [&](Int patch) {
      Tile tile(k, height, vectors);
      tile.readsAhead =
          std::cmp_greater(steps * width * sizeof(float), Tile::l1Bytes);
      // Each tile fetches its share of the next point's weights.
      int64_t share = llvm::divideCeilSigned(width, block / height);
      tile.prefetch(weights + steps * width + patch / height * (share * steps),
                    share * sizeof(float));
      int64_t runs = pitch == channels ? 1 : slots;
      tile.loop(0, runs, [&](Int slot) {
        auto rows = llvm::map_to_vector(llvm::seq(height), [&](int64_t r) {
          return inputsOf(point, patch) + slot * pitch + r * slots * pitch;
        });
        tile.accumulate(rows, 1, weights + slot * (channels * width), width,
                        steps / runs);
      });
      tile.store(productsOf(point, patch), width);
    });
  });
}

/// Gives one vector of channels of each pixel of a patch, a row at a time.
void PatchBlock::convolveDirectly(const Position &corner, Ptr weights,
                                  State &pixels) {
  int64_t lanes = k.vector.width, tapsDown = yAxis < 0 ? 1 : 3;
  Ptr stored = k.stackArray(k.getF32Type(), mDown * m * lanes);
  k.loop(0, mDown, 1, [&](Int row) {
    State sums(m, k.vector.spread(k.real(k.getF32Type(), 0)));
    k.loop(0, slots, 1, sums, [&](Int slot) {
      Position origin = originOf(corner, slot);
      Int tapsLeft = hasShortSegment()
                         ? window[xAxis] - indicesOf(slot, slotShape)[xAxis] * 3
                         : k(3);
      auto under =
          llvm::map_to_vector(llvm::seq(tapsDown * side), [&](int64_t i) {
            return pixelAt(moved(origin, row + i / side, i % side));
          });
      k.loop(0, channels, 1, sums, [&](Int channel) {
        transformPatch(
            sideDown, side, recoverTaps,
            [&](int64_t y, int64_t x) {
              Int step = (slot + (y * side + x) * slots) * channels + channel;
              return Formula(k, k.vector.load(weights + step * width));
            },
            [&](int64_t y, const Samples &taps) {
              for (auto [x, sum] : llvm::enumerate(sums))
                for (auto [dx, tap] : llvm::enumerate(taps)) {
                  Value factor = k.load(k.getF32Type(),
                                        under[y * side + x + dx] + channel);
                  sum = k.select(tapsLeft > dx,
                                 k.fma(k.vector.spread(factor), tap, sum), sum);
                }
            });
      });
    });
    for (auto [x, sum] : llvm::enumerate(sums))
      k.vector.store(sum, stored + (row * m + x) * lanes);
  });
  for (auto [position, pixel] : llvm::enumerate(pixels))
    pixel = k.vector.load(stored + position * lanes);
}

void PatchBlock::finish(Int column) {
  // Whether a pixel that is so far into its patch is in the result, along an
  // axis.
  auto exists = [&](const Position &pixel, int64_t axis, int64_t offset) {
    if (axis < 0 || (offset == 0 && dilations[axis] == 1))
      return k.trueValue();
    Size size = shapeOf(op)[axis + 2];
    return provedMultiple(size, m * dilations[axis]) ? k.trueValue()
                                                     : pixel[axis + 1] < size;
  };
  k.loop(0, count, 1, [&](Int patch) {
    Position corner = cornerOf(patch);
    Formula headroom(k, k.load(k.getF32Type(), headroomOf(patch)));
    k.loop(0, min(results - column, width), k.vector.width, [&](Int offset) {
      Int channel = column + offset;
      Span span = results % k.vector.width ? k.vector.first(results - channel)
                                           : k.vector;
      State pixels;
      transformPatch(
          sideDown, side, interpolate,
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
      for (int64_t y = 0; y < mDown; ++y)
        for (int64_t x = 0; x < m; ++x) {
          Position pixel = moved(corner, y, x);
          k.when(exists(pixel, yAxis, y) & exists(pixel, xAxis, x), [&] {
            Point point = pointOf(pixel);
            point.push_back({{1}, {channel, 1}});
            for (const Memory *tensor : coldEpilogueTensors(k, op))
              prefetchLine(k, tensor->at(point) + distanceAhead(*tensor));
            k.finishPieces({{pixels[y * m + x], point, span}});
          });
        }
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
          blocking.patches *
              (blocking.points * blocking.slots * blocking.channels *
               blocking.panels * blocking.vectors / 2)};
}

} // namespace onnxc::cpu::winograd
