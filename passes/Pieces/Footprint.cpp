#include "passes/Pieces/Footprint.h"

#include "passes/Pieces/MapFootprint.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

using namespace graph;

/// An offset that may vary by more than this between runs is as good as none.
constexpr double mostSlack = 16;

bool reduces(Operation *op, int64_t axis) {
  auto reduce = dyn_cast<ReduceOp>(op);
  return reduce && llvm::is_contained(reduce.getAxes(), axis);
}

Size nameWithin(graph::Builder &b, const Size &count, const Size &most) {
  if (!dependsOnData(count))
    return count;
  Size symbol = b.newSymbol({0, std::min(most.bounds().hi, maxElements)});
  AssignOp::create(b, symbol, count)
      ->setAttr(plan::capacityAttr, b.getAttr<SizeAttr>(most));
  return symbol;
}

Size extentOf(Operation *op, int64_t axis) {
  return shapeOf(reduces(op, axis) ? op->getOperand(0)
                                   : op->getResult(0))[axis];
}

//===--- Footprints -------------------------------------------------------===//

namespace {
using Found = std::optional<Footprint>;

struct FootprintFinder {
  Operation *op;
  int64_t axis;
  const SizeFacts &facts;

  Found find() const;

private:
  int64_t rank() const { return typeOf(op->getResult(0)).getRank(); }
  /// This for the first operand, and all of the others.
  Found ofFirst(std::optional<Reach> reach) const {
    Footprint footprint(op->getNumOperands());
    footprint.front() = std::move(reach);
    return footprint;
  }
  Found alignedIf(bool isSplittable, ArrayRef<unsigned> whole = {}) const;
  std::optional<std::pair<int64_t, int64_t>> rangeOf(const Size &offset) const;
  template <typename WindowOp>
  Found ofWindows(WindowOp windows) const;
  Found ofBroadcast() const;
  Found ofReshape() const;
};
} // namespace

/// The operands have the result's rows, unless they have only one.
Found FootprintFinder::alignedIf(bool isSplittable,
                                 ArrayRef<unsigned> whole) const {
  if (!isSplittable)
    return std::nullopt;
  Footprint footprint(op->getNumOperands());
  for (auto [position, operand] : llvm::enumerate(op->getOperands())) {
    if (llvm::is_contained(whole, position))
      continue;
    if (shapeOf(operand)[axis] == extentOf(op, axis))
      footprint[position] = Reach{axis};
    else if (shapeOf(operand)[axis] != 1)
      return std::nullopt;
  }
  return footprint;
}

std::optional<std::pair<int64_t, int64_t>>
FootprintFinder::rangeOf(const Size &offset) const {
  auto [lo, hi] = facts.boundsOf(offset);
  if (hi - lo > mostSlack || std::abs(lo) > maxDimension)
    return std::nullopt;
  return std::pair(static_cast<int64_t>(lo), static_cast<int64_t>(hi));
}

template <typename WindowOp>
Found FootprintFinder::ofWindows(WindowOp windows) const {
  if (axis == 0 || (axis == 1 && isa<PoolOp>(op)))
    return ofFirst(Reach{axis});
  if (axis == 1)
    return std::nullopt;
  std::optional<int64_t> taps = windows.getWindow()[axis - 2].asStatic();
  auto pads = rangeOf(windows.getPads()[axis - 2]);
  if (!taps || !pads || pads->first < 0)
    return std::nullopt;
  auto [leastPad, mostPad] = *pads;
  int64_t stride = windows.getStrides()[axis - 2],
          extent = (*taps - 1) * windows.getDilations()[axis - 2] + 1;
  if (isa<ConvTransposeOp>(op))
    return ofFirst(Reach{.axis = axis,
                         .repeats = stride,
                         .before = std::max(extent, stride) - stride - leastPad,
                         .after = mostPad});
  return ofFirst(Reach{.axis = axis,
                       .stride = stride,
                       .before = mostPad,
                       .after = extent - stride - leastPad});
}

/// Where two sizes are close, as after an image is halved and doubled, one is a
/// single row only if the other has few. A halo then covers that case.
Found FootprintFinder::ofBroadcast() const {
  Size from = shapeOf(op->getOperand(0))[axis], to = extentOf(op, axis);
  if (from == to || from == 1)
    return alignedIf(true);
  auto excess = rangeOf(to - from);
  if (excess && to.bounds().hi > 2 * mostSlack)
    return ofFirst(
        Reach{.axis = axis, .before = std::max<int64_t>(excess->second, 0)});
  return ofFirst(Reach{.axis = axis, .mayBeBroadcast = true});
}

/// None unless `b` divides `a`, with a quotient of one term.
static std::optional<Size> exactQuotient(const Size &a, const Size &b) {
  Size quotient = floorDiv(a, b);
  bool isOneTerm = quotient.isStatic() ? quotient.constantTerm() > 0
                                       : quotient.terms().size() == 1 &&
                                             quotient.constantTerm() == 0;
  return isOneTerm && quotient * b == a ? std::optional(quotient)
                                        : std::nullopt;
}

/// An axis of the input qualifies if the same elements lie ahead of both, and a
/// row of one is whole rows of the other.
Found FootprintFinder::ofReshape() const {
  ArrayRef<Size> from = shapeOf(op->getOperand(0)),
                 to = shapeOf(op->getResult(0));
  if (std::ranges::equal(from, to, [&](const Size &a, const Size &b) {
        return facts.areEqual(a, b);
      }))
    return ofFirst(Reach{axis});
  Size ahead = product(to.take_front(axis)),
       row = product(to.drop_front(axis + 1));
  for (int64_t own : llvm::seq(std::ssize(from))) {
    if (from[own] == 1 || product(from.take_front(own)) != ahead)
      continue;
    Size ownRow = product(from.drop_front(own + 1));
    if (from[own] == to[axis] || ownRow == row)
      return ofFirst(Reach{own});
    if (std::optional<Size> stride = exactQuotient(row, ownRow))
      return ofFirst(Reach{.axis = own, .stride = *stride});
    if (std::optional<Size> repeats = exactQuotient(ownRow, row))
      return ofFirst(Reach{.axis = own, .repeats = *repeats});
  }
  return std::nullopt;
}

Found FootprintFinder::find() const {
  auto shifted = [&](const Size &offset, int64_t stride) -> Found {
    auto range = rangeOf(offset);
    if (!range || stride < 1)
      return std::nullopt;
    return ofFirst(Reach{.axis = axis,
                         .stride = stride,
                         .before = -range->first,
                         .after = range->second + 1 - stride});
  };
  return TypeSwitch<Operation *, Found>(op)
      .Case<ConvOp, ConvTransposeOp, PoolOp>(
          [&](auto windows) { return ofWindows(windows); })
      .Case<SoftmaxOp, NormalizeOp, ConcatOp>(
          [&](auto along) { return alignedIf(along.getAxis() != axis); })
      .Case<ReduceOp, WidenOp, LiteralOp>(
          [&](Operation *) { return alignedIf(true); })
      .Case([&](ScanOp) { return alignedIf(axis != 1); })
      .Case([&](RotaryOp) { return alignedIf(axis < rank() - 1); })
      .Case([&](MatMulOp product) {
        return axis < rank() - 2 && product.getRhs().getType().getRank() > 2
                   ? alignedIf(true)
                   : alignedIf(axis < rank() - 1, /*whole=*/1);
      })
      .Case([&](BlockMatMulOp) {
        return alignedIf(axis < rank() - 1, /*whole=*/{1, 2, 3});
      })
      .Case([&](AttentionOp attention) {
        // Queries are independent, and each needs all keys and values.
        if (axis == rank() - 2 && !attention.getKeyScales() &&
            !attention.getValueScales())
          return alignedIf(true, /*whole=*/{1, 2});
        return alignedIf(axis < rank() - 2);
      })
      .Case([&](TransposeOp transpose) {
        return ofFirst(Reach{transpose.getPermutation()[axis]});
      })
      .Case([&](SliceOp slice) {
        return shifted(slice.getStarts()[axis],
                       slice.getSteps()[axis].asStatic().value_or(0));
      })
      .Case([&](PadOp pad) { return shifted(-pad.getBefore()[axis], 1); })
      .Case([&](BroadcastOp) { return ofBroadcast(); })
      .Case([&](ReshapeOp) { return ofReshape(); })
      .Case([&](MapOp map) { return footprintOfMap(map, axis, facts); })
      .Default(
          [&](Operation *) { return alignedIf(belongsTo<Pointwise>(op)); });
}

std::optional<Footprint> Footprints::of(Operation *op, int64_t axis) {
  auto [entry, isNew] = known.try_emplace({op, axis});
  auto isPlanned = [&](Value tensor) {
    return facts.isKnownAhead(typeOf(tensor));
  };
  if (isNew && op->getNumResults() == 1 && axis >= 0 &&
      axis < typeOf(op->getResult(0)).getRank() &&
      !provedAtMost(extentOf(op, axis), 0) && isPlanned(op->getResult(0)) &&
      llvm::all_of(op->getOperands(), isPlanned))
    entry->second = FootprintFinder{op, axis, facts}.find();
  return entry->second;
}

//===--- Computing some rows ----------------------------------------------===//

/// The input starts no earlier than the first window, so no pad is negative.
template <typename WindowOp>
static void moveWindows(graph::Builder &b, WindowOp copy, int64_t axis,
                        const Range &rows, const Piece &input,
                        const SizeFacts &facts) {
  Shape pads(copy.getPads());
  Size &pad = pads[axis - 2];
  int64_t stride = copy.getStrides()[axis - 2];
  if (isa<ConvTransposeOp>(copy.getOperation())) {
    pad =
        b.name(pad + rows.from - stride * input.range.from, {0, maxDimension});
  } else {
    Size start = rows.from * stride - pad,
         unused = nameWithin(
             b, clamp(start - input.range.from, 0, input.range.count),
             input.range.count);
    copy.getInputMutable().set(
        b(input.tensor).slice(axis, unused, input.range.count - unused));
    pad = b.name(input.range.from - start, {0, facts.boundsOf(pad).hi});
  }
  copy.setPads(pads);
}

static Value reshapeRows(graph::Builder &b, TensorType type, int64_t axis,
                         const Range &rows, const Piece &input,
                         const Reach &reach) {
  if (reach.repeats == 1)
    return b.make<ReshapeOp>(type, input.rows(b, {rows.from * reach.stride,
                                                  rows.count * reach.stride}));
  Shape shape(type.getShape());
  shape[axis] = input.range.count * reach.repeats;
  Piece all{b.make<ReshapeOp>(TensorType::get(shape, type.getElementType()),
                              input.tensor),
            axis,
            {input.range.from * reach.repeats, shape[axis]}};
  return all.rows(b, rows);
}

Value computeRows(graph::Builder &b, Operation *op, int64_t axis,
                  const Range &rows, ArrayRef<Piece> operands,
                  const Footprint &footprint, const SizeFacts &facts) {
  Shape shape(shapeOf(op->getResult(0)));
  shape[axis] = reduces(op, axis) ? 1 : rows.count;
  auto type = TensorType::get(shape, typeOf(op->getResult(0)).getElementType());
  if (shape[axis] == 0)
    return b.zeros(shape, type.getElementType());
  if (isa<ReshapeOp>(op))
    return reshapeRows(b, type, axis, rows, operands[0], *footprint[0]);

  // These address their operands' rows by offsets, and the others by position.
  bool hasWindows = isa<ConvOp, ConvTransposeOp, PoolOp>(op) && axis > 1,
       hasOffsets = hasWindows || isa<SliceOp, PadOp, MapOp>(op);
  SmallVector<Value> inputs;
  for (auto [piece, operand] : llvm::zip(operands, op->getOperands())) {
    Range wanted = rows;
    if (piece.axis >= 0 && isa<BroadcastOp>(op) &&
        shapeOf(operand)[axis] != extentOf(op, axis)) {
      wanted.count = min(rows.count, shapeOf(operand)[axis]);
      wanted.from = min(rows.from, shapeOf(operand)[axis] - wanted.count);
    }
    inputs.push_back(piece.axis < 0 || hasOffsets ? piece.tensor
                                                  : piece.rows(b, wanted));
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(inputs);
  copy->getResult(0).setType(type);

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(copy);
  TypeSwitch<Operation *>(copy)
      .Case<ConvOp, ConvTransposeOp, PoolOp>([&](auto windows) {
        if (hasWindows)
          moveWindows(b, windows, axis, rows, operands[0], facts);
      })
      .Case([&](SliceOp slice) {
        Shape starts(slice.getStarts());
        starts[axis] +=
            rows.from * slice.getSteps()[axis] - operands[0].range.from;
        slice.setStarts(starts);
      })
      .Case([&](PadOp pad) {
        Shape before(pad.getBefore());
        before[axis] += operands[0].range.from - rows.from;
        pad.setBefore(before);
      })
      .Case([&](MapOp map) { moveIndices(map, axis, rows.from, operands); });
  return copy->getResult(0);
}

} // namespace onnxc
