#include "passes/Pieces/MapFootprint.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace onnxc {

using namespace graph;

namespace {

/// For each row `i` of the map, `divisor` times an index lies from
/// `slope * i + lo` to `slope * i + hi`. By default that says nothing.
struct Band {
  int64_t slope = 0, divisor = 1;
  double lo = -HUGE_VAL, hi = HUGE_VAL;
  std::optional<Size> constant = {};

  Band over(int64_t other) const {
    auto factor = static_cast<double>(other) / static_cast<double>(divisor);
    return {slope * (other / divisor), other, lo * factor, hi * factor,
            constant};
  }
};

class BandFinder {
public:
  BandFinder(MapOp map, int64_t axis, const SizeFacts &facts)
      : row(map.getIndices()[axis]), extent(shapeOf(map)[axis]), facts(facts) {}

  Band of(Value index) {
    constexpr int64_t steepest = 1 << 20;
    if (auto known = bands.find(index); known != bands.end())
      return known->second;
    Band band = find(index);
    bool isTame = std::abs(band.slope) < steepest && band.divisor < steepest;
    return bands[index] = isTame ? band : Band();
  }

private:
  Band find(Value index);
  Band ofConstant(const Size &size) const {
    auto [lo, hi] = facts.boundsOf(size);
    return {.lo = lo, .hi = hi, .constant = size};
  }
  Band ofClamp(Band a, Band b, bool isMin) const;

  Value row;
  Size extent;
  const SizeFacts &facts;
  DenseMap<Value, Band> bands;
};

} // namespace

static Band sum(Band a, Band b) {
  int64_t divisor = std::lcm(a.divisor, b.divisor);
  a = a.over(divisor);
  b = b.over(divisor);
  return {a.slope + b.slope, divisor, a.lo + b.lo, a.hi + b.hi};
}

static Band scaled(const Band &band, int64_t factor) {
  if (factor == 0 || std::abs(factor) > maxDimension)
    return {};
  auto real = static_cast<double>(factor);
  auto [lo, hi] = std::minmax({band.lo * real, band.hi * real});
  return {band.slope * factor, band.divisor, lo, hi};
}

/// Division rounds a negative number up.
static Band divided(const Band &band, int64_t by) {
  if (by < 1 || by > maxDimension || band.slope < 0)
    return {};
  auto lost = static_cast<double>((by - 1) * band.divisor);
  return {band.slope, band.divisor * by, band.lo - lost,
          band.lo < 0 ? band.hi + lost : band.hi};
}

/// A limit that is the same for all rows is a band of any slope, if a wide one.
Band BandFinder::ofClamp(Band a, Band b, bool isMin) const {
  if (a.constant)
    std::swap(a, b);
  if (!b.constant || a.slope < 0)
    return {};
  Size limit = *b.constant * a.divisor;
  if (isMin)
    a.lo = std::min(a.lo, facts.boundsOf(limit - a.slope * (extent - 1)).lo);
  else
    a.hi = std::max(a.hi, facts.boundsOf(limit).hi);
  a.constant.reset();
  return a;
}

Band BandFinder::find(Value index) {
  if (index == row)
    return {.slope = 1, .lo = 0, .hi = 0};
  if (!index.getType().isInteger(64))
    return {};
  if (auto argument = dyn_cast<BlockArgument>(index)) {
    auto fold = dyn_cast<FoldOp>(argument.getOwner()->getParentOp());
    if (!fold)
      return {};
    return {.lo = 0,
            .hi = fold.getExtents()[argument.getArgNumber()].bounds().hi - 1};
  }
  Operation *op = index.getDefiningOp();
  auto operand = [&](unsigned position) {
    return of(op->getOperand(position));
  };
  auto number = [&](unsigned position) {
    return operand(position).constant.value_or(0).asStatic().value_or(0);
  };
  return TypeSwitch<Operation *, Band>(op)
      .Case([&](LiteralOp literal) {
        return ofConstant(cast<IntegerAttr>(literal.getValue()).getInt());
      })
      .Case([&](SizesOp sizes) { return ofConstant(sizes.getValues()[0]); })
      .Case([&](AddOp) { return sum(operand(0), operand(1)); })
      .Case([&](SubOp) { return sum(operand(0), scaled(operand(1), -1)); })
      .Case([&](MulOp) {
        return number(0) ? scaled(operand(1), number(0))
                         : scaled(operand(0), number(1));
      })
      .Case([&](DivOp) { return divided(operand(0), number(1)); })
      .Case<MinOp, MaxOp>([&](Operation *) {
        return ofClamp(operand(0), operand(1), isa<MinOp>(op));
      })
      .Case([&](ReadOp table) {
        auto near = op->getAttrOfType<DenseI64ArrayAttr>(nearAttr);
        if (!near)
          return Band();
        auto distance = static_cast<double>(near[1]);
        return sum(divided(of(table.getIndices().back()), near[0]),
                   {.lo = -distance, .hi = distance});
      })
      .Default([](Operation *) { return Band(); });
}

/// None unless all reads follow the map's rows along this axis.
static std::optional<Reach> reachAlong(Value tensor, int64_t axis,
                                       BandFinder &bands) {
  std::optional<Band> all;
  for (Operation *read : tensor.getUsers()) {
    Band own = bands.of(cast<ReadOp>(read).getIndices()[axis]);
    if (all && (all->slope != own.slope || all->divisor != own.divisor))
      return std::nullopt;
    own.lo = std::min(own.lo, all.value_or(own).lo);
    own.hi = std::max(own.hi, all.value_or(own).hi);
    all = own;
  }
  constexpr double widest = 1 << 16;
  if (!all || all->slope < 1 || all->lo < -widest || all->hi > widest)
    return std::nullopt;
  return Reach{.axis = axis,
               .stride = all->slope,
               .repeats = all->divisor,
               .before = static_cast<int64_t>(-all->lo) - (all->divisor - 1),
               .after = static_cast<int64_t>(all->hi) - (all->slope - 1)};
}

static auto inputsInside(MapOp map) {
  return map.getBody().getArguments().drop_front(map.getIndices().size());
}

Footprint footprintOfMap(MapOp map, int64_t axis, const SizeFacts &facts) {
  BandFinder bands(map, axis, facts);
  Footprint footprint;
  for (Value tensor : inputsInside(map)) {
    std::optional<Reach> &reach = footprint.emplace_back();
    for (int64_t own = 0; !reach && own < typeOf(tensor).getRank(); ++own)
      reach = reachAlong(tensor, own, bands);
  }
  return footprint;
}

/// Floats compute a table of positions, so at many millions of rows it may miss
/// the distance that it promises.
static bool comesFromTable(Value index) {
  return index.getDefiningOp<ReadOp>() != nullptr;
}

void moveIndices(MapOp map, int64_t axis, const Size &first,
                 ArrayRef<Piece> inputs) {
  graph::Builder b(map.getLoc(), map.getContext());
  auto shifted = [&](Value index, const Size &amount) {
    return amount == 0 ? b(index) : b(index) + amount;
  };
  Value row = map.getIndices()[axis];
  auto uses = llvm::to_vector(llvm::make_pointer_range(row.getUses()));
  b.setInsertionPointToStart(&map.getBody().front());
  Value absolute = shifted(row, first);
  for (OpOperand *use : uses)
    use->set(absolute);

  for (auto [tensor, piece] : llvm::zip(inputsInside(map), inputs)) {
    if (piece.axis < 0)
      continue;
    tensor.setType(piece.tensor.getType());
    for (Operation *user : tensor.getUsers()) {
      b.setInsertionPoint(user);
      OpOperand &index = cast<ReadOp>(user).getIndicesMutable()[piece.axis];
      Expr moved = index.get() == absolute
                       ? shifted(row, first - piece.range.from)
                       : shifted(index.get(), -piece.range.from);
      if (comesFromTable(index.get()))
        moved = min(max(moved, 0), piece.range.count - 1);
      index.set(moved);
    }
  }
  if (absolute != row && absolute.use_empty())
    absolute.getDefiningOp()->erase();
}

} // namespace onnxc
