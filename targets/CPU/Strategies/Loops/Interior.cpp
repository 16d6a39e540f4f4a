// Finds the interior of a row. For a reflecting pad, a map computes
//
//   phase = abs(i - 3) % period
//   x[min(phase, period - phase)]
//
// Going through those ops in order, each is assumed to pass the rising index on
// unchanged, which bounds `i` on one side. Within all bounds, this is x[i - 3].

#include "dialects/Graph/Evaluate.h"
#include "targets/CPU/Strategies/Loops/Nest.h"

namespace onnxc::cpu::loops {

using namespace graph;

namespace {

/// slope * index + offset
struct Affine {
  int64_t slope = 0;
  Size offset = 0;

  Affine operator+(const Affine &other) const {
    return {slope + other.slope, offset + other.offset};
  }
  Affine operator-(const Affine &other) const {
    return {slope - other.slope, offset - other.offset};
  }
};

class InteriorFinder {
public:
  explicit InteriorFinder(Interior &interior) : interior(interior) {}

  void visit(MapOp map, int64_t axis) {
    affine[map.getIndices()[axis]] = {.slope = 1};
    for (Operation &op : map.getBody().front().without_terminator())
      visit(&op);
  }

private:
  void visit(Operation *op);
  void visitBinary(Operation *op, const Affine &a, const Affine &b);
  /// Narrows the interior to where `low <= high`, if one of them rises faster.
  bool assumeAtMost(const Affine &low, const Affine &high);
  void alias(Operation *op, unsigned operand) {
    interior.facts.aliases[op->getResult(0)] = op->getOperand(operand);
    Affine same = affine.at(op->getOperand(operand));
    affine[op->getResult(0)] = same;
  }

  Interior &interior;
  DenseMap<Value, Affine> affine;
};

} // namespace

bool InteriorFinder::assumeAtMost(const Affine &low, const Affine &high) {
  auto [slope, offset] = high - low;
  if (slope > 0)
    interior.from = max(interior.from, ceilDiv(-offset, slope));
  if (slope < 0)
    interior.to = min(interior.to, floorDiv(offset, -slope) + 1);
  return slope != 0;
}

void InteriorFinder::visitBinary(Operation *op, const Affine &a,
                                 const Affine &b) {
  constexpr int64_t maxSlope = 4;
  Value result = op->getResult(0);
  Affine one{.offset = 1};
  if (isa<AddOp, SubOp>(op)) {
    if (Affine sum = isa<AddOp>(op) ? a + b : a - b;
        std::abs(sum.slope) <= maxSlope)
      affine[result] = sum;
  } else if (isa<LessOp, AtMostOp>(op)) {
    if (assumeAtMost(isa<LessOp>(op) ? a + one : a, b))
      interior.facts.truths.insert(result);
  } else if (a.slope <= 0 || b.slope > 0) {
    return;
  } else if (isa<MinOp, MaxOp>(op)) {
    isa<MinOp>(op) ? assumeAtMost(a, b) : assumeAtMost(b, a);
    alias(op, 0);
  } else if (isa<RemOp>(op) && b.slope == 0 &&
             !op->hasAttr(checkedDivisorAttr)) {
    assumeAtMost({}, a);
    assumeAtMost(a + one, b);
    alias(op, 0);
  }
}

void InteriorFinder::visit(Operation *op) {
  Value result = op->getResult(0);
  auto isIndex = [](Value value) {
    return value.getType().isSignlessInteger(64);
  };
  // Sums of these cannot wrap.
  auto noteIfModest = [&](const Size &size) {
    if (std::max(-size.bounds().lo, size.bounds().hi) <= maxElements)
      affine[result] = {.offset = size};
  };
  if (std::optional<Number> number = literalValue(result);
      number && isIndex(result))
    return noteIfModest(std::get<Size>(*number));
  if (auto sizes = dyn_cast<SizesOp>(op); sizes && isIndex(result))
    return noteIfModest(sizes.getValues().front());
  if (!belongsTo<Pointwise>(op) || !affine.contains(op->getOperand(0)))
    return;
  Affine a = affine.at(op->getOperand(0));
  if (isa<AbsOp>(op) && a.slope > 0 && assumeAtMost({}, a))
    alias(op, 0);
  else if (op->getNumOperands() == 2 && affine.contains(op->getOperand(1)))
    visitBinary(op, a, Affine(affine.at(op->getOperand(1))));
}

/// The border is computed an element at a time, so it must be a small part.
Interior::Interior(const Nest &nest) : from(0), to(nest.length) {
  Interior whole = *this;
  for (MapOp map : Kernel::mapsOf(nest.result))
    if (!map.getInputs().empty())
      InteriorFinder(*this).visit(map, nest.inner.back());
  from = min(from, nest.length);
  to = max(to, from);
  int64_t inside = (to - from).typical();
  if (inside < nest.k.vector.width || 4 * inside < 3 * nest.length.typical())
    *this = whole;
}

} // namespace onnxc::cpu::loops
