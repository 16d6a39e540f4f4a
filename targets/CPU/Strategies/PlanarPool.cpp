// A task is a line of the result, or a piece of a long one. The input lines
// under it are first combined into one line on the stack, with the identity as
// its padding. The windows then slide along that with no test for an edge.

#include "targets/CPU/Strategies/PlanarPool.h"

#include "dialects/Plan/Layout.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu {

using graph::PoolOp;

static int64_t reachOf(PoolOp op) {
  return (op.getWindow().back().constantTerm() - 1) * op.getDilations().back() +
         1;
}

bool fitsPlanarPool(PoolOp op) {
  return provedAtMost(op.getWindow().back(), 32) && reachOf(op) <= 64 &&
         op.getStrides().back() <= 32;
}

namespace {

class PlanarPool {
public:
  PlanarPool(Kernel &k, PoolOp op);

  Work emit();

private:
  void combineLines(Int line, Int firstColumn, Ptr to);
  void slideWindows(Int line, Int first, Ptr from);
  Value combine(Value a, Value b) {
    return a ? emitCombine(k, op.getCombiner(), k.getF32Type(), a, b) : b;
  }

  Kernel &k;
  PoolOp op;
  int64_t last, stride, piece;
  /// The floats of a line on the stack.
  int64_t pitch;
  Size length, pieces;
  Axes lineAxes;
  Value identity;
};

} // namespace

PlanarPool::PlanarPool(Kernel &k, PoolOp op)
    : k(k), op(op), last(op.getType().getRank() - 1),
      stride(op.getStrides().back()), length(shapeOf(op).back()),
      lineAxes(axesBetween(0, last)),
      identity(
          k.vector.spread(emitIdentity(k, op.getCombiner(), k.getF32Type()))) {
  int64_t lanes = k.vector.width, most = k.hasSimd ? 256 / stride : lanes;
  piece = lanes *
          llvm::divideCeilSigned(
              std::clamp<int64_t>(length.asStatic().value_or(most), 1, most),
              lanes);
  pieces = ceilDiv(length, piece);
  pitch =
      lanes * (llvm::divideCeilSigned(piece * stride + reachOf(op), lanes) + 1);
}

/// `firstColumn` of the input goes to the start of `to`, and may be padding.
void PlanarPool::combineLines(Int line, Int firstColumn, Ptr to) {
  ArrayRef<Size> shape = shapeOf(op.getInput()),
                 window = op.getWindow().drop_back();
  auto indexAlong = [&](int64_t axis) {
    return k.wrap(k.vector.index({{lineAxes, line}}, shapeOf(op), axis).value);
  };
  Int from = max(firstColumn, 0),
      end =
          max(min(firstColumn + (pitch - k.vector.width), shape.back()), from);
  k.loop(0, pitch, k.vector.width,
         [&](Int i) { k.vector.store(identity, to + i); });

  Point plane{{{0}, indexAlong(0)}, {{1}, indexAlong(1)}};
  State none;
  k.vector.each(from, end, none, [&](Int column, const Span &span) {
    State total{identity};
    k.unrolled(product(window), 3, total, [&](Int tap) {
      Point at = plane;
      Int isInside = k.trueValue();
      for (int64_t d : llvm::seq(std::ssize(window))) {
        Int own = k.wrap(
            k.vector
                .index({{axesBetween(0, std::ssize(window)), tap}}, window, d)
                .value);
        Int position = indexAlong(d + 2) * op.getStrides()[d] -
                       op.getPads()[d] + own * op.getDilations()[d];
        isInside = isInside & within(position, shape[d + 2]);
        at.push_back({{d + 2}, position});
      }
      at.push_back({{last}, span.from(column)});
      k.when(isInside, total, [&] {
        total[0] =
            combine(total[0], span.spread(k.element(op.getInput(), at, span)));
      });
    });
    k.vector.store(span.orElse(total[0], identity),
                   to + (column - firstColumn));
  });
}

void PlanarPool::slideWindows(Int line, Int first, Ptr from) {
  Memory combined{from, TensorType::get(Size(pitch), k.getF32Type()),
                  k.getAttr<plan::LayoutAttr>(Shape{1}, nullptr, nullptr)};
  State none;
  k.vector.each(
      first, min(first + piece, length), none,
      [&](Int column, const Span &span) {
        Value total;
        for (int64_t tap = 0; tap < reachOf(op);
             tap += op.getDilations().back())
          total = combine(
              total, k.vector.spread(k.vector.load(
                         combined,
                         {{{0}, {(column - first) * stride + tap, stride}}})));
        k.finishPieces(
            {{total, {{lineAxes, line}, {{last}, span.from(column)}}, span}});
      });
}

Work PlanarPool::emit() {
  // A load that overlaps recent stores waits for them, so a line rests a while.
  int64_t together = k.hasSimd ? 4 : 1;
  Ptr stack = k.stackArray(k.getF32Type(), together * pitch);
  k.loop(k.begin, k.end, together, [&](Int firstTask) {
    auto eachTask = [&](function_ref<void(Int line, Int first, Ptr)> body) {
      k.loop(firstTask, min(firstTask + together, k.end), 1, [&](Int task) {
        body(task / pieces, task % pieces * piece,
             stack + (task - firstTask) * pitch);
      });
    };
    eachTask([&](Int line, Int first, Ptr own) {
      combineLines(line, first * stride - op.getPads().back(), own);
    });
    eachTask(
        [&](Int line, Int first, Ptr own) { slideWindows(line, first, own); });
  });
  return {product(shapeOf(op).drop_back()) * pieces,
          floorDiv(product(shapeOf(op)) * product(op.getWindow()),
                   k.machine.lanes)};
}

Work emitPlanarPool(Kernel &k, PoolOp op) { return PlanarPool(k, op).emit(); }

} // namespace onnxc::cpu
