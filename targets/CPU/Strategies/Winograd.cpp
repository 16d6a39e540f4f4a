// A 3 x 3 convolution with fewer multiplications, by Winograd's F(m x m, 3 x
// 3).
//
// The result is cut into patches of m x m pixels, each of which sees
// (m + 2) x (m + 2) of the input. Those, and at compile time the filter, are
// evaluated at as many points, where the convolution is one matrix product over
// the channels for each point. Interpolating the products gives the patch.
//
// A task takes a block of patches through all three steps for one panel of the
// result's channels, so what lies between the steps never leaves the cache.
//
// Each point mixes pixels from all over the patch, so a NaN, or the rounding
// error of a huge value, would reach results whose windows do not hold it. The
// first step notices such a patch, and the last one convolves it directly.

#include "dialects/Plan/Layout.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Tiles.h"
#include "targets/Common/Formula.h"

namespace onnxc::cpu {

using graph::ConvOp;

//===--- The transforms, along one axis -----------------------------------===//

// F(2, 3) has the points 0, 1, -1 and infinity. F(4, 3) has 0, +-near, +-far
// and infinity: these two round several times better than the usual 1 and 2.
constexpr double nearPoint = 0.625, farPoint = 1.5;
constexpr double nearSquare = nearPoint * nearPoint,
                 farSquare = farPoint * farPoint;

using Samples = SmallVector<Formula, 6>;

static Samples evaluateInput(const Samples &d) {
  if (d.size() == 4)
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  auto end = [&](size_t first) {
    return d[first].fma(
        nearSquare * farSquare,
        d[first + 2].fma(-nearSquare - farSquare, d[first + 4]));
  };
  Samples values{end(0)};
  for (auto [point, other] :
       {std::pair(nearPoint, farSquare), {farPoint, nearSquare}}) {
    Formula even = d[2].fma(-other, d[4]), odd = d[1].fma(-other, d[3]);
    values.append({odd.fma(point, even), odd.fma(-point, even)});
  }
  values.push_back(end(1));
  return values;
}

static Samples interpolate(const Samples &p) {
  if (p.size() == 4)
    return {p[0] + p[1] + p[2], p[1] - p[2] + p[3]};
  Formula nearEven = p[1] + p[2], nearOdd = p[1] - p[2], farEven = p[3] + p[4],
          farOdd = p[3] - p[4];
  return {p[0] + nearEven + farEven, nearOdd.fma(nearPoint, farOdd * farPoint),
          nearEven.fma(nearSquare, farEven * farSquare),
          nearOdd.fma(nearSquare * nearPoint,
                      farOdd.fma(farSquare * farPoint, p[5]))};
}

/// For each point, the weights of the filter's three taps.
static SmallVector<std::array<double, 3>> filterWeights(int64_t m) {
  auto at = [](double point, double divisor) {
    return std::array{1 / divisor, point / divisor, point * point / divisor};
  };
  if (m == 2)
    return {at(0, 1), at(1, 2), at(-1, 2), {0, 0, 1}};
  double nearDivisor = 2 * nearSquare * (nearSquare - farSquare),
         farDivisor = 2 * farSquare * (farSquare - nearSquare);
  return {at(0, nearSquare * farSquare), at(nearPoint, nearDivisor),
          at(-nearPoint, nearDivisor),   at(farPoint, farDivisor),
          at(-farPoint, farDivisor),     {0, 0, 1}};
}

/// The three taps again, from the filter's values at the points.
static Samples recoverTaps(const Samples &p) {
  auto weights = filterWeights(std::ssize(p) - 2);
  return {p[0] * (1 / weights[0][0]), (p[1] - p[2]) * (0.5 / weights[1][1]),
          p.back()};
}

/// Transforms a square along both axes.
static void
transformSquare(int64_t side, Samples (*transform)(const Samples &),
                function_ref<Formula(int64_t y, int64_t x)> read,
                function_ref<void(int64_t y, const Samples &)> write) {
  SmallVector<Samples> columns;
  for (int64_t x = 0; x < side; ++x)
    columns.push_back(transform(llvm::map_to_vector<6>(
        llvm::seq(side), [&](int64_t y) { return read(y, x); })));
  for (int64_t y = 0; y < std::ssize(columns.front()); ++y)
    write(y, transform(llvm::map_to_vector<6>(
                 columns, [&](const Samples &column) { return column[y]; })));
}

//===--- Sizes and costs --------------------------------------------------===//

namespace {

/// The parameters are m, the rows and the vectors of a tile, and the tiles down
/// a block.
struct WinogradPlan {
  WinogradPlan(ConvOp op, ArrayRef<int64_t> parameters, const Machine &machine)
      : m(parameters[0]), height(parameters[1]), vectors(parameters[2]),
        block(height * parameters[3]), side(m + 2), points(side * side),
        width(vectors * machine.lanes),
        channels(shapeOf(op.getFilter())[2].constantTerm()),
        results(shapeOf(op.getFilter())[1].constantTerm()),
        panels(llvm::divideCeilSigned(results, width)),
        pitch(llvm::divideCeilSigned(channels, machine.lanes) * machine.lanes),
        inputsPerPoint(block * pitch + line),
        productsPerPoint(block * width + line),
        inputsAt(llvm::divideCeilSigned(block, line) * line + line),
        productsAt(inputsAt + points * inputsPerPoint),
        floats(productsAt + points * productsPerPoint),
        down(ceilDiv(shapeOf(op)[2], m)), across(ceilDiv(shapeOf(op)[3], m)),
        patches(shapeOf(op)[0] * down * across) {}

  double cycles(const Machine &machine) const;

  /// One more of these for each point keeps them in different sets of the
  /// cache.
  static constexpr int64_t line = cacheLine / sizeof(float);

  int64_t m, height, vectors, block, side, points, width, channels, results,
      panels;
  /// The workspace has a line that says which block it holds, a headroom for
  /// each patch, the inputs as [point, patch, channel], and the products as
  /// [point, patch, width].
  int64_t pitch, inputsPerPoint, productsPerPoint, inputsAt, productsAt, floats;
  Size down, across, patches;
};

} // namespace

/// Arithmetic and waiting for weights overlap, though not perfectly.
static double withWeights(double arithmetic, double waiting) {
  return std::max(arithmetic, waiting) + std::min(arithmetic, waiting) / 4;
}

/// Bytes a cycle, from memory and from the cache that cores share.
constexpr double fromMemory = 4, fromSharedCache = 8;

double WinogradPlan::cycles(const Machine &machine) const {
  auto real = [](auto integer) { return static_cast<double>(integer); };
  int64_t count = std::max<int64_t>(patches.typical(), 1);
  double blocks = real(llvm::divideCeilSigned(count, block)),
         cache = real(machine.cacheBytes) * 0.75;
  double weightBytes = real(points * channels * panels * width * sizeof(float)),
         ownBytes = real(floats * sizeof(float));
  double waiting = weightBytes / fromMemory;
  if (weightBytes + ownBytes > cache)
    waiting += (blocks - 1) * weightBytes / fromSharedCache;
  double spilling = blocks * real(panels + 1) *
                    std::max(ownBytes - cache * 0.75, 0.0) / fromSharedCache;
  double products = real(llvm::divideCeilSigned(count, height) * points *
                         panels * (channels + 4)) *
                    Tile::stepCycles(height, vectors, machine);
  double transforms =
      5 * real(count * points * (pitch + panels * width)) / real(machine.lanes);
  return withWeights(products, waiting) + transforms + spilling;
}

//===--- The kernel -------------------------------------------------------===//

namespace {

class PatchBlock : WinogradPlan {
public:
  PatchBlock(Kernel &k, ConvOp op, const WinogradPlan &plan, Int index)
      : WinogradPlan(plan), k(k), op(op), first(index * block),
        count(min(patches - first, block)) {}

  void transformInputs();
  void multiply(Int column);
  void finish(Int column);

private:
  /// Of a patch of the block, in the result.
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
               k.zeros(channels).address),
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
          std::cmp_greater(channels * width * sizeof(float), Tile::nearBytes);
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
               ? k.truth()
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

/// Whether a tensor will be packed, however layouts turn out.
static bool isPlainConstant(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<graph::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor.getDefiningOp<graph::ConstantOp>();
}

namespace {

class ConvWinograd : public CpuStrategy {
public:
  explicit ConvWinograd(const Machine &machine)
      : CpuStrategy("conv.winograd", ConvOp::getOperationName(),
                    /*priority=*/15, machine) {}

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    ArrayRef<Size> filter = shapeOf(op.getFilter());
    if (op.getWindow() != ArrayRef<Size>{3, 3} || filter[0] != 1 ||
        !llvm::all_of(
            llvm::concat<const int64_t>(op.getStrides(), op.getDilations()),
            [](int64_t step) { return step == 1; }))
      return "it is not 3 x 3 with one group and steps of one";
    if (!isPlainConstant(op.getFilter()) || !asStatic(filter))
      return "the filter is not a constant in f32";
    if (provedAtMost(filter[2], 7) || !provedAtMost(filter[2], 1 << 12))
      return "it has too few channels, or too many";
    return unlessF32(op);
  }

  std::optional<std::string> whyUnprofitable(Operation *anchor,
                                             Goal goal) const override {
    if (machine.isBare())
      return "its weights and its code would take too much flash";
    if (goal == Goal::Memory)
      return "its weights take more memory";
    auto op = cast<ConvOp>(anchor);
    double direct = withWeights(
        cyclesInTiles(productOfConv(op), machine),
        static_cast<double>(typeOf(op.getFilter()).getNumBytes().typical()) /
            fromMemory);
    double own =
        WinogradPlan(op, variants(op, goal).front(), machine).cycles(machine);
    if (own > 0.9 * direct)
      return formatv("it would take {0:P0} of the direct form's time",
                     own / direct);
    return std::nullopt;
  }

  /// For each m, the best few that differ in more than the size of a block.
  SmallVector<Parameters> variants(Operation *anchor, Goal) const override {
    auto op = cast<ConvOp>(anchor);
    std::multimap<double, Parameters> byCost;
    for (int64_t m : {2, 4})
      for (auto [rows, vectors] : Tile::shapes(machine, /*maxRows=*/14))
        for (int64_t tiles = 1; tiles * rows <= 64; ++tiles) {
          Parameters variant{m, rows, vectors, tiles};
          WinogradPlan plan(op, variant, machine);
          if (tiles == 1 || plan.block - rows < plan.patches.typical())
            byCost.emplace(plan.cycles(machine), variant);
        }
    SmallVector<Parameters> best;
    for (const Parameters &variant : llvm::make_second_range(byCost)) {
      auto sharing = [&](size_t count) {
        return llvm::count_if(best, [&](ArrayRef<int64_t> other) {
          return other.take_front(count) == ArrayRef(variant).take_front(count);
        });
      };
      if (sharing(1) < 6 && sharing(3) < 2)
        best.push_back(variant);
    }
    return best;
  }

  Parameters translate(Operation *op, const Machine &other) const override {
    ArrayRef<int64_t> theirs = parametersOf(op);
    int64_t rows = theirs[1], vectors = theirs[2] * other.lanes / machine.lanes;
    while (rows > 1 && !Tile::fits(machine, rows, vectors))
      --rows;
    return {theirs[0], rows, vectors, theirs[1] * theirs[3] / rows};
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(4, 1)};
    WinogradPlan plan = planOf(operand.getOwner());
    OperandLayout layout{{0, 3, 4, 2, 1}, plan.width};
    auto weights = filterWeights(plan.m);
    for (const auto &down : weights)
      for (const auto &across : weights)
        for (size_t tap = 0; tap < 9; ++tap)
          layout.transform.push_back(down[tap / 3] * across[tap % 3]);
    return layout;
  }

  int64_t vectorAxis(Operation *) const override { return 1; }
  Size workspace(Operation *op) const override {
    return planOf(op).floats * sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    WinogradPlan plan = planOf(op);
    Ptr held = k.pointer(k.workspace.address, k.getI64Type());
    k.loop(k.begin, k.end, 1, [&](Int task) {
      Int index = task / plan.panels, column = task % plan.panels * plan.width;
      PatchBlock block(k, cast<ConvOp>(op), plan, index);
      k.when(unequal(k.wrap(k.load(k.getI64Type(), held)), index + 1), [&] {
        block.transformInputs();
        k.store(index + 1, held);
      });
      block.multiply(column);
      block.finish(column);
    });
    return {ceilDiv(plan.patches, plan.block) * plan.panels,
            plan.patches *
                (plan.points * plan.channels * plan.panels * plan.vectors / 2)};
  }

private:
  WinogradPlan planOf(Operation *op) const {
    return {cast<ConvOp>(op), parametersOf(op), machine};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createConvWinograd(const Machine &machine) {
  return std::make_unique<ConvWinograd>(machine);
}

} // namespace onnxc::cpu
