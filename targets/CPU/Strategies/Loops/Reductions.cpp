// A reduction reads its input in the order that it lies in memory, whichever
// axes it combines, and keeps several independent partial results.

#include "targets/CPU/Strategies/Loops/Nest.h"
#include "targets/CPU/Strategies/Transpose.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu::loops {

namespace {

/// Leaves the partial results in their lanes.
struct UnfinishedTeam : VectorTeam {
  using VectorTeam::VectorTeam;
  Value allReduce(graph::Combiner, Type, Value value) const override {
    return value;
  }
};

class ReductionNest : Nest {
public:
  ReductionNest(const Nest &nest, graph::ReduceOp op);

  std::optional<Size> emit();

private:
  Size emitLongRuns();
  Size emitShortRuns();
  Size emitColumns();
  Value combine(Value a, Value b) {
    return emitCombine(k, op.getCombiner(), element, a, b);
  }

  graph::ReduceOp op;
  Type element;
  /// The reduced axes in the order of the input, and their elements.
  Axes reduced;
  Size count;
  bool reducesInnermost;
};

} // namespace

ReductionNest::ReductionNest(const Nest &nest, graph::ReduceOp op)
    : Nest(nest), op(op), element(op.getType().getElementType()) {
  auto isReduced = [&](int64_t axis) {
    return llvm::is_contained(op.getAxes(), axis);
  };
  Axes order = k.memoryOrder(op.getInput()),
       innermost = k.traverse(op.getInput(), order).inner;
  reduced = llvm::filter_to_vector(order, isReduced);
  count = product(pick(shapeOf(op.getInput()), reduced));
  reducesInnermost = !innermost.empty() && isReduced(innermost.back());
}

/// A task is one element of the result, whose input all lanes share.
Size ReductionNest::emitLongRuns() {
  Kernel::Traversal axes = k.traverse(op.getInput(), reduced);
  int64_t wide = k.machine.vectorsInFlight() * k.vector.width,
          run = product(pick(shapeOf(op.getInput()), axes.inner)).typical();
  VectorTeam team(run >= 4 * wide ? Span(k, wide) : k.vector);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Point point{{outer, task / length}, {inner, task % length}};
    k.finishPieces({{k.reduce(op, point, axes, team), point, Span(k, 1)}});
  });
  return rows * length;
}

/// A task is a vector of the result. Each of its elements gets a vector of
/// partial results, and one transpose finishes them all.
Size ReductionNest::emitShortRuns() {
  Kernel::Traversal axes = k.traverse(op.getInput(), reduced);
  int64_t width = k.vector.width;
  Size vectors = ceilDiv(length, width);
  Ptr partial = k.stackArray(registerType(element), width * width);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int row = task / vectors, first = task % vectors * width;
    k.loop(0, width, 1, [&](Int lane) {
      Point point{{outer, row}, {inner, min(first + lane, length - 1)}};
      k.vector.store(k.reduce(op, point, axes, UnfinishedTeam(k.vector)),
                     partial + lane * width);
    });
    SmallVector<Value> lines =
        transposed(k, llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
                     return k.vector.load(partial + lane * width);
                   }));
    for (int64_t half = width / 2; half > 0; half /= 2)
      for (int64_t line : llvm::seq(half))
        lines[line] = combine(lines[line], lines[line + half]);
    Span span = provedMultiple(length, width) ? k.vector
                                              : k.vector.first(length - first);
    k.finishPieces(
        {{lines.front(), {{outer, row}, {inner, {first, 1}}}, span}});
  });
  return rows * vectors;
}

/// A task is a band of the result's columns. Their totals stay in the L1 cache
/// while the input streams by, a few rows at a time.
Size ReductionNest::emitColumns() {
  constexpr int64_t maxBand = 1024, rowsAtOnce = 4;
  // A single row is halved, so that two threads can share it.
  int64_t band = std::min<int64_t>(
      llvm::alignTo(llvm::divideCeilSigned(length.typical(), rows == 1 ? 2 : 1),
                    4 * k.vector.width),
      maxBand);
  Size bands = ceilDiv(length, band);
  Ptr totals = k.stackArray(registerType(element), band);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int row = task / bands, from = task % bands * band;
    auto eachVector =
        [&](function_ref<void(Ptr, const Point &, const Span &)> body) {
          State none;
          Int to = provedMultiple(length, band) ? from + band
                                                : min(from + band, length);
          auto visit = [&](Int column, const Span &span) {
            body(totals + (column - from), {{outer, row}, {inner, {column, 1}}},
                 span);
          };
          if (provedMultiple(length, k.vector.width))
            k.loop(from, to, k.vector.width,
                   [&](Int column) { visit(column, k.vector); });
          else
            k.vector.each(from, to, none, visit);
        };
    auto addRows = [&](Int first, int64_t number) {
      eachVector([&](Ptr total, const Point &point, const Span &span) {
        Value sum;
        for (int64_t i : llvm::seq(number)) {
          Point at = point;
          at.push_back({reduced, first + i});
          Value x = span.spread(k.element(op.getInput(), at, span));
          sum = sum ? combine(sum, x) : x;
        }
        k.vector.store(combine(k.vector.load(total), sum), total);
      });
    };

    Value identity =
        k.vector.spread(emitIdentity(k, op.getCombiner(), element));
    k.loop(0, band, k.vector.width,
           [&](Int column) { k.vector.store(identity, totals + column); });
    Size whole = floorDiv(count, rowsAtOnce) * rowsAtOnce;
    k.loop(0, whole, rowsAtOnce,
           [&](Int first) { addRows(first, rowsAtOnce); });
    k.loop(whole, count, 1, [&](Int first) { addRows(first, 1); });
    eachVector([&](Ptr total, const Point &point, const Span &span) {
      k.finishPieces({{k.vector.load(total), point, span}});
    });
  });
  return rows * bands;
}

std::optional<Size> ReductionNest::emit() {
  bool canUseStack = k.hasSimd && element.getIntOrFloatBitWidth() >= 8;
  int64_t width = k.vector.width;
  if (reducesInnermost || inner.empty())
    return canUseStack && count.typical() <= 8 * width &&
                   length.typical() >= 4 * width
               ? emitShortRuns()
               : emitLongRuns();
  // The rows of a narrow or a short input are as well combined in registers.
  if (canUseStack && count.typical() >= 16 && length.typical() > 4 * width)
    return emitColumns();
  return std::nullopt;
}

std::optional<Size> emitReduction(const Nest &nest) {
  auto op =
      dyn_cast_or_null<graph::ReduceOp>(plan::findAnchor(nest.k.op.getBody()));
  return op ? ReductionNest(nest, op).emit() : std::nullopt;
}

} // namespace onnxc::cpu::loops
