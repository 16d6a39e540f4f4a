// Walks the result in the order that it lies in memory, a vector at a time.

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "targets/CPU/Strategies/Loops/Nest.h"

namespace onnxc::cpu::loops {

using namespace graph;

Nest::Nest(Kernel &k) : k(k), result(k.op.getYielded()) {
  Kernel::Traversal axes = k.traverse(
      result, plan::orderOf(k.output().layout.getStrides()), &k.output());
  outer = axes.outer;
  inner = axes.inner;
  rows = countOf(outer);
  length = countOf(inner);
}

bool Nest::readsContiguously(int64_t axis) const {
  return llvm::any_of(k.op.getBody().getArguments(), [&](Value tensor) {
    return shapeOf(tensor) == shapeOf(result) &&
           k.memoryOf(tensor).stride(axis) == 1;
  });
}

/// How many times an element's formula runs its innermost loop.
static Size stepsPerElement(Kernel &k) {
  Size steps = 1;
  k.op.walk([&](Operation *op) {
    if (auto fold = dyn_cast<FoldOp>(op))
      steps *= product(fold.getExtents());
    if (auto iterate = dyn_cast<IterateOp>(op))
      steps *= iterate.getCount();
    if (isa<FixpointOp>(op))
      steps *= 32; // A few levels of a tree, each of which waits for loads.
    if (auto reduce = dyn_cast<ReduceOp>(op))
      steps *= product(pick(shapeOf(reduce.getInput()), reduce.getAxes()));
  });
  return steps;
}

/// The lanes of the main loop. Several registers at a time hide the latency of
/// a long formula, and keep more loads of a short one in flight. There must be
/// enough work to repay the longer code.
static int64_t mainWidth(const Nest &nest, const Size &steps) {
  constexpr int64_t enoughForChain = 1 << 15, enoughForCopy = 1 << 17,
                    fewOps = 32;
  const Machine &machine = nest.k.machine;
  bool isChain = false, gathers = false;
  int64_t ops = 0;
  nest.k.op.walk([&](Operation *op) {
    isChain |= isa<ActivateOp, ErfOp, ExpOp, FoldOp, IterateOp, LogOp, PowOp,
                   ReduceOp, SigmoidOp, TanhOp>(op);
    // Each lane has an address of its own, in a general register.
    auto read = dyn_cast<ReadOp>(op);
    gathers |= isa<FixpointOp>(op) ||
               (read && !read.getIndices().empty() &&
                read.getIndices().back().getDefiningOp<CheckedIndexOp>());
    ++ops;
  });
  Size work = nest.rows * nest.length * steps;
  bool pays = isChain ? work.typical() >= enoughForChain
                      : ops <= fewOps && nest.length.isStatic() &&
                            work.typical() >= enoughForCopy;
  if (!pays || gathers || machine.vectorsInFlight() == 1)
    return machine.lanes;
  int64_t bytes = 1;
  for (Operation &op : nest.k.op.getBody().front().without_terminator())
    bytes = std::max<int64_t>(
        bytes, byteWidth(elementTypeOf(op.getResult(0).getType())));
  int64_t width = machine.vectorsInFlight() * machine.lanes * 4 / bytes;
  while (width > machine.lanes && width > nest.length.typical())
    width /= 2;
  return width;
}

/// Rows that read the same cache lines, as the planes of an RGB image do, take
/// turns at pieces that stay in the L1 cache. This is how many do.
static Size turnsOf(const Nest &nest) {
  if (nest.outer.empty() || !nest.readsContiguously(nest.outer.back()))
    return 1;
  Size count = nest.countOf(nest.outer.back());
  return provedAtMost(count, nest.k.vector.width) ? count : 1;
}

namespace {

/// A task is a row, or a piece of a long one.
class RowWalk : Nest {
public:
  RowWalk(const Nest &nest, const Size &steps)
      : Nest(nest), interior(nest), width(mainWidth(nest, steps)),
        turns(turnsOf(nest)),
        piece(width *
              std::clamp<int64_t>(
                  (turns == 1 ? 256 : 8) / (steps.typical() + 1), 1, 256)),
        pieces(max(ceilDiv(interior.to - interior.from, piece), 1)) {}

  Size emit() const;

private:
  void emitPiece(Int row, Int index) const;

  Interior interior;
  int64_t width;
  Size turns;
  int64_t piece;
  Size pieces;
};

} // namespace

/// The last piece also has what is left over for narrower vectors, and the
/// borders around the interior.
void RowWalk::emitPiece(Int row, Int index) const {
  RowFacts anywhere = k.hoistInvariants(result, {{outer, row}}, inner),
           inside = interior.facts;
  inside.invariants = anywhere.invariants;
  auto computeAt = [&](Int column, const Span &span, const RowFacts &facts) {
    compute({{outer, row}, {inner, span.from(column)}}, span, facts);
  };
  auto cover = [&](const IntOperand &from, const IntOperand &to, int64_t step) {
    k.loop(from, to, step,
           [&](Int column) { computeAt(column, Span(k, step), inside); });
  };
  auto endOfWhole = [&](int64_t step) {
    Size count = interior.to - interior.from;
    return provedMultiple(count, step)
               ? interior.to
               : interior.from + floorDiv(count, step) * step;
  };

  Size wideEnd = endOfWhole(width), vectorEnd = endOfWhole(k.vector.width);
  Int first = index * piece + interior.from;
  cover(first, pieces == 1 ? k(wideEnd) : min(first + piece, wideEnd), width);
  k.when(equal(index, pieces - 1), [&] {
    if (wideEnd != vectorEnd)
      cover(wideEnd, vectorEnd, k.vector.width);
    Size rest = interior.to - vectorEnd,
         border = length - interior.to + interior.from;
    k.when(k(rest) > 0,
           [&] { computeAt(k(vectorEnd), k.vector.first(rest), inside); });
    k.loop(0, border, 1, [&](Int i) {
      Int column =
          k.wrap(k.select(i < interior.from, i, i + (length - border)));
      computeAt(column, Span(k, 1), anywhere);
    });
  });
}

Size RowWalk::emit() const {
  k.loop(k.begin, k.end, 1, [&](Int task) {
    emitPiece(task / turns / pieces * turns + task % turns,
              task / turns % pieces);
  });
  return rows * pieces;
}

static Size emitTasks(const Nest &nest, const Size &steps) {
  for (auto emit : {emitReduction, emitInterleaved, emitSquares})
    if (std::optional<Size> tasks = emit(nest))
      return *tasks;
  if (!nest.inner.empty())
    return RowWalk(nest, steps).emit();
  nest.compute({}, Span(nest.k, 1));
  return 1;
}

} // namespace onnxc::cpu::loops

namespace onnxc::cpu {

Work emitLoops(Kernel &k) {
  loops::Nest nest(k);
  int64_t ops = 0;
  k.op.walk([&](Operation *) { ++ops; });
  Size steps = loops::stepsPerElement(k);
  return {
      loops::emitTasks(nest, steps),
      floorDiv(nest.rows * nest.length * steps * (ops + 1), k.machine.lanes)};
}

} // namespace onnxc::cpu
