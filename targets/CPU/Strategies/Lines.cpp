// Windows over each channel alone, or over groups of a few: depthwise
// convolution and pooling. The lanes run along the channels, and a tile is a
// stretch of pixels along the last axis, so that each vector of the input is
// loaded once for all the windows of the tile that cover it.
//
// Bytes become floats as they are loaded, in which their sums are small enough
// to be exact. On a microcontroller they become i32.

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/PlanarPool.h"
#include "targets/CPU/Strategies/Prefetch.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/Common/Math.h"

#include <map>

namespace onnxc::cpu {

using graph::ConvOp, graph::PoolOp;

/// The axes whose indices select a line.
static Axes lineAxes(Operation *op) {
  Axes axes = axesBetween(1, typeOf(op->getResult(0)).getRank() - 1);
  axes.front() = 0;
  return axes;
}

namespace {

/// Some pixels of a line, and a vector of their channels.
struct Stretch {
  Int first;
  int64_t width;
  bool nearEdge;
  Int channel;
  const Span &span;
};

/// One line of the result: all its channels, and all of its last axis.
template <typename Op>
class Line {
public:
  Line(Kernel &k, Op op, Int index)
      : k(k), op(op), input(k.memoryOf(op.getInput())),
        last(op.getType().getRank() - 1), line{lineAxes(op), index} {}

  void emit(int64_t tileWidth);

private:
  /// With `mayOverhang`, the line may end before the tile does.
  void tile(Int first, int64_t width, bool nearEdge, bool mayOverhang = false);
  /// The result for each pixel.
  State compute(const Stretch &stretch);

  void prefetchNextTile(const Stretch &stretch);
  void addTaps(const Stretch &stretch, State &sums, Ptr line, Point weights,
               Int firstTap, int64_t count);

  /// Gets a line of the input, and its place in the window.
  using Visitor = function_ref<void(Ptr line, ArrayRef<Int> taps)>;
  void eachInputLine(const Stretch &stretch, State &state, Visitor visit,
                     SmallVector<Int> taps = {}, Point from = {});

  /// Counted from the first that the stretch's windows cover.
  int64_t columnOf(size_t pixel, int64_t tap) {
    return static_cast<int64_t>(pixel) * op.getStrides().back() +
           tap * op.getDilations().back();
  }
  Value load(const Stretch &stretch, Ptr line, Int column, Value padding = {});

  Int indexAlong(int64_t axis) {
    return k.wrap(k.vector.index({line}, shapeOf(op), axis).value);
  }

  Kernel &k;
  Op op;
  const Memory &input;
  int64_t last;
  Run line;
};

} // namespace

/// Loops over the axes of the window but the last, and skips the padding.
template <typename Op>
void Line<Op>::eachInputLine(const Stretch &stretch, State &state,
                             Visitor visit, SmallVector<Int> taps, Point from) {
  int64_t d = std::ssize(taps), axis = d + 2;
  if (axis == last) {
    from.append({{{0}, indexAlong(0)}, {{1}, stretch.channel}});
    return visit(input.at(from), taps);
  }
  Int start = indexAlong(axis) * op.getStrides()[d] - op.getPads()[d];
  k.loop(0, op.getWindow()[d], 1, state, [&](Int tap) {
    Int position = start + tap * op.getDilations()[d];
    taps.push_back(tap);
    from.push_back({{axis}, position});
    k.when(within(position, input.type.getShape()[axis]), state,
           [&] { eachInputLine(stretch, state, visit, taps, from); });
  });
}

/// The bytes of an input are unsigned, and those of a filter signed.
template <typename Extension>
static Value widened(Kernel &k, Value loaded) {
  Formula x(k, loaded);
  if (x.element().isF32())
    return x;
  x = x.to<Extension>(k.getI32Type());
  return k.machine.isBare() ? x : x.to<arith::SIToFPOp>(k.getF32Type());
}

/// The padding is zero by default. Null if the column is known to be padding.
template <typename Op>
Value Line<Op>::load(const Stretch &stretch, Ptr line, Int column,
                     Value padding) {
  Int start = stretch.first * op.getStrides().back() - op.getPads().back(),
      isInside = within(start + column, input.type.getShape()[last]);
  if (stretch.nearEdge && isInside.known() == 0)
    return nullptr;
  Ptr address = line + start * input.stride(last) + column * input.stride(last);
  if (!stretch.nearEdge)
    return widened<arith::ExtUIOp>(k, stretch.span.load(address));
  address.address = k.select(isInside, address.address,
                             k.zeros(k.vector.width, address.element).address);
  Value x = widened<arith::ExtUIOp>(k, stretch.span.load(address));
  return padding ? k.select(isInside, x, padding) : x;
}

/// Adds some taps along the last axis. Where a group has several channels, each
/// in turn is copied to all lanes of its group.
template <>
void Line<ConvOp>::addTaps(const Stretch &stretch, State &sums, Ptr line,
                           Point weights, Int firstTap, int64_t count) {
  const Memory &filter = k.memoryOf(op.getFilter());
  int64_t groupSize = filter.type.getShape()[2].constantTerm();
  weights.push_back({{0}, stretch.channel / groupSize});
  for (int64_t member : llvm::seq(groupSize)) {
    // For each column of the input, the sums that it adds to and their weights.
    std::map<int64_t, SmallVector<std::pair<Value *, Value>>> columns;
    for (int64_t tap : llvm::seq(count)) {
      Value weight = widened<arith::ExtSIOp>(
          k, stretch.span.load(filter.at(weights) + member * filter.stride(2) +
                               (firstTap + tap) * filter.stride(last + 1)));
      for (auto [pixel, sum] : llvm::enumerate(sums))
        columns[columnOf(pixel, tap)].emplace_back(&sum, weight);
    }
    Axes picked =
        llvm::map_to_vector(llvm::seq(k.vector.width), [&](int64_t lane) {
          return lane - lane % groupSize + member;
        });
    for (const auto &[column, uses] : columns)
      if (Value x = load(stretch, line,
                         firstTap * op.getDilations().back() + column)) {
        x = groupSize > 1 ? shuffle(k, x, picked) : x;
        for (auto [sum, weight] : uses)
          *sum = isa<FloatType>(getElementTypeOrSelf(x))
                     ? k.fma(x, weight, *sum)
                     : Formula(k, x) * Formula(k, weight) + Formula(k, *sum);
      }
  }
}

/// The weights of the taps that are added together must stay in registers.
template <>
State Line<ConvOp>::compute(const Stretch &stretch) {
  int64_t window = op.getWindow().back().constantTerm(),
          most = stretch.width == 1 && k.machine.isBare()
                     ? 8 // No weight is used twice.
                     : k.machine.registers / 2 - 1,
          chunk = window <= most ? window : most - 1;
  State sums(stretch.width,
             k.vector.spread(multipliesBytes(op) && k.machine.isBare()
                                 ? k.integer(k.getI32Type(), 0)
                                 : k.real(k.getF32Type(), 0)));
  eachInputLine(stretch, sums, [&](Ptr line, ArrayRef<Int> taps) {
    Point weights;
    for (auto [d, tap] : llvm::enumerate(taps))
      weights.push_back({{static_cast<int64_t>(d) + 3}, tap});
    int64_t rest = window % chunk;
    k.loop(0, window - rest, chunk, sums, [&](Int first) {
      addTaps(stretch, sums, line, weights, first, chunk);
    });
    addTaps(stretch, sums, line, weights, k(window - rest), rest);
  });
  if (multipliesBytes(op))
    for (Value &sum : sums)
      sum = Formula(k, sum).to<arith::FPToSIOp>(k.getI32Type());
  return sums;
}

/// A pool is separable: each column is combined once, and then the columns of
/// each window.
template <>
State Line<PoolOp>::compute(const Stretch &stretch) {
  Type type = k.getF32Type();
  auto combine = [&](Value a, Value b) {
    return a ? emitCombine(k, op.getCombiner(), type, a, b) : b;
  };
  State pixels(stretch.width);
  std::map<int64_t, SmallVector<Value *>> columns;
  for (int64_t tap = 0; tap < op.getWindow().back().constantTerm(); ++tap)
    for (auto [index, pixel] : llvm::enumerate(pixels))
      columns[columnOf(index, tap)].push_back(&pixel);

  Value none = k.vector.spread(emitIdentity(k, op.getCombiner(), type));
  State totals(columns.size(), none);
  eachInputLine(stretch, totals, [&](Ptr line, ArrayRef<Int>) {
    for (auto [column, total] : llvm::zip(columns, totals))
      if (Value x = load(stretch, line, k(column.first), none))
        total = combine(total, x);
  });
  for (auto [column, total] : llvm::zip(columns, totals))
    for (Value *pixel : column.second)
      *pixel = combine(*pixel, total);
  return pixels;
}

/// A tile goes through the channels in steps that the processor's own
/// prefetcher does not follow. Of the input, only the last lines of the window
/// are new.
template <typename Op>
void Line<Op>::prefetchNextTile(const Stretch &stretch) {
  if (last != 3 || !isCold(k, input))
    return;
  ArrayRef<int64_t> strides = op.getStrides();
  Int first = stretch.first + stretch.width;
  Ptr written = k.output().at({line, {{1}, stretch.channel}, {{last}, first}});
  Ptr read = input.at(
      {{{0}, indexAlong(0)},
       {{1}, stretch.channel},
       {{2},
        indexAlong(2) * strides[0] +
            ((op.getWindow()[0] - 1) * op.getDilations()[0] - op.getPads()[0])},
       {{last}, first * strides[1]}});
  int64_t perLine = std::max<int64_t>(cacheLine / byteWidth(input.base.element),
                                      k.vector.width);
  k.when(equal(stretch.channel % perLine, 0), [&] {
    for (int64_t pixel : llvm::seq(stretch.width))
      prefetchLine(k, written + pixel * k.output().stride(last));
    for (int64_t above : llvm::seq(std::min<int64_t>(strides[0], 2)))
      for (int64_t column :
           llvm::seq(stretch.width * std::min<int64_t>(strides[1], 2)))
        prefetchLine(
            k, read + (column * input.stride(last) - above * input.stride(2)));
  });
}

template <typename Op>
void Line<Op>::tile(Int first, int64_t width, bool nearEdge, bool mayOverhang) {
  State none;
  k.vector.each(0, shapeOf(op)[1], none, [&](Int channel, const Span &span) {
    Stretch stretch{first, width, nearEdge, channel, span};
    prefetchNextTile(stretch);
    State results = compute(stretch);
    std::vector<Kernel::Piece> pieces;
    for (auto [pixel, result] : llvm::enumerate(results))
      pieces.push_back(
          {result, {line, {{last}, first + pixel}, {{1}, {channel, 1}}}, span});
    if (!mayOverhang)
      return k.finishPieces(pieces);
    // One copy of the epilogue serves all pixels that exist.
    Ptr stored = k.stackArray(getElementTypeOrSelf(results.front()),
                              width * k.vector.width);
    for (auto [pixel, result] : llvm::enumerate(results))
      k.vector.store(result, stored + pixel * k.vector.width);
    k.loop(0, min(shapeOf(op)[last] - first, width), 1, [&](Int pixel) {
      k.finishPieces({{k.vector.load(stored + pixel * k.vector.width),
                       {line, {{last}, first + pixel}, {{1}, {channel, 1}}},
                       span}});
    });
  });
}

template <typename Op>
void Line<Op>::emit(int64_t tileWidth) {
  // The pixels from `left` to `right` have their whole window in the input.
  Size length = shapeOf(op)[last], pad = op.getPads().back();
  int64_t stride = op.getStrides().back();
  Size reach = (op.getWindow().back() - 1) * op.getDilations().back();
  Size left = min(ceilDiv(pad, stride), length);
  Size right = clamp(ceilDiv(input.type.getShape()[last] + pad - reach, stride),
                     left, length);

  if (!asStatic({left, right, length}) ||
      !provedAtMost(max(left, length - right), tileWidth)) {
    k.loop(0, length, tileWidth, [&](Int first) {
      Int isInner = (first >= left) & (first + tileWidth <= right);
      k.when(isInner, [&] { tile(first, tileWidth, /*nearEdge=*/false); });
      k.when(k.make<arith::XOrIOp>(isInner, k.trueValue()), [&] {
        tile(first, tileWidth, /*nearEdge=*/true, /*mayOverhang=*/true);
      });
    });
    return;
  }

  // Where the edges are known and narrow, each is a tile or two with the
  // padding left out at compile time.
  auto edge = [&](const Size &from, const Size &to) {
    for (int64_t first = from.constantTerm(); first < to.constantTerm();
         first += tileWidth)
      tile(k(first), std::min(tileWidth, to.constantTerm() - first),
           /*nearEdge=*/true);
  };
  left = min(ceilDiv(left, tileWidth) * tileWidth, length);
  right = left + floorDiv(max(right - left, 0), tileWidth) * tileWidth;
  edge(0, left);
  k.loop(left, right, tileWidth,
         [&](Int first) { tile(first, tileWidth, /*nearEdge=*/false); });
  edge(right, length);
}

/// Whether a convolution has groups that keep their two or
/// four channels, which divide a vector on every CPU.
static bool hasSmallGroups(Operation *conv) {
  ArrayRef<Size> filter = shapeOf(conv->getOperand(1));
  return filter[0] != 1 && filter[1] == filter[2] &&
         (filter[1] == 2 || filter[1] == 4);
}

namespace {

struct LineVariant {
  int64_t pixelsPerTile = 1;

  void forEachField(auto visit) { visit("pixels_per_tile", pixelsPerTile); }
};

template <typename Op>
class LineStrategy : public CpuStrategy {
public:
  LineStrategy(StringRef name, const Machine &machine)
      : CpuStrategy(name, Op::getOperationName(), /*priority=*/20, machine) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override {
    Shape window(cast<Op>(op).getWindow());
    bool takesGroups = isa<ConvOp>(op) && hasSmallGroups(op) &&
                       machine.lanes >= 4 &&
                       plan::isPackable(op->getOperand(1));
    if (multipliesBytes(op)) {
      ArrayRef<Size> filter = shapeOf(op->getOperand(1));
      if (!takesGroups && (filter[0] == 1 || filter[1] != 1 || filter[2] != 1))
        return "it is not depthwise";
      if (!provedAtMost(product(filter.drop_front(2)), (1 << 24) / (255 * 128)))
        return "its sums would not be exact in f32";
    } else if (auto other = isa<ConvOp>(op) && !takesGroups
                                ? unlessDepthwise(op)
                                : unlessF32(op)) {
      return other;
    }
    if (!asStatic(window) ||
        (isa<ConvOp>(op) && !asStatic(shapeOf(op->getOperand(1)))))
      return "the window is not static";
    if (auto pool = dyn_cast<PoolOp>(op); pool && !fitsPlanarPool(pool))
      return "the window is too wide to unroll";
    return std::nullopt;
  }

  /// The pixels in a tile: half the registers, spread evenly over a line. A
  /// pool needs one for each column of its input.
  SmallVector<Variant> variants(Operation *op, Goal) const override {
    int64_t length =
        std::max<int64_t>(shapeOf(op->getResult(0)).back().typical(), 1);
    int64_t perPixel = isa<PoolOp>(op) ? cast<Op>(op).getStrides().back() : 1;
    // General registers hold only one vector of integers.
    if (multipliesBytes(op) && machine.isBare() && !machine.has("mve"))
      return {LineVariant{1}};
    SmallVector<Variant> all;
    for (int64_t eighths : {4, 2, 6}) {
      int64_t tiles = llvm::divideCeilSigned(
          length,
          llvm::divideCeilSigned(machine.registers * eighths / 8, perPixel));
      Variant variant = LineVariant{llvm::divideCeilSigned(length, tiles)};
      if (!llvm::is_contained(all, variant))
        all.push_back(variant);
    }
    return all;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    int64_t rank = typeOf(operand.get()).getRank();
    if (isa<PoolOp>(operand.getOwner()))
      return {};
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(rank, 1)};
    if (!hasSmallGroups(operand.getOwner()))
      return {plan::orderWithInnermost(rank, 0), machine.lanes};
    Axes order = axesBetween(2, rank); // One panel, with all channels together.
    order.append({0, 1});
    return {order, shapeOf(operand.get())[1].constantTerm()};
  }

  int64_t vectorAxis(Operation *op) const override {
    return isa<PoolOp>(op) ? likeInput : 1;
  }

  std::optional<int64_t> pixelsInFlight(Operation *op) const override {
    return variantOf<LineVariant>(op).pixelsPerTile;
  }

  Work emit(Kernel &k, Operation *anchor) const override {
    auto op = cast<Op>(anchor);
    if (auto pool = dyn_cast<PoolOp>(anchor);
        pool && (k.memoryOf(pool.getInput()).stride(1) != 1 ||
                 k.output().stride(1) != 1))
      return emitPlanarPool(k, pool);
    int64_t pixels = variantOf<LineVariant>(op).pixelsPerTile;
    k.loop(k.begin, k.end, 1,
           [&](Int index) { Line(k, op, index).emit(pixels); });
    return {product(pick(shapeOf(op), lineAxes(op))),
            floorDiv(product(shapeOf(op)) * product(op.getWindow()),
                     machine.lanes)};
  }
};

} // namespace

std::unique_ptr<CpuStrategy> createConvDepthwise(const Machine &machine) {
  return std::make_unique<LineStrategy<ConvOp>>("conv.depthwise", machine);
}

std::unique_ptr<CpuStrategy> createPoolLines(const Machine &machine) {
  return std::make_unique<LineStrategy<PoolOp>>("pool.lines", machine);
}

} // namespace onnxc::cpu
