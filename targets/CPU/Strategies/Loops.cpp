// Walks the result in the order that it lies in memory, a vector at a time.

#include "dialects/Plan/Layout.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Transpose.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu {

/// How many times an element's formula runs its innermost loop.
static Size stepsPerElement(Kernel &k) {
  Size steps = 1;
  k.op.walk([&](Operation *op) {
    if (auto fold = dyn_cast<graph::FoldOp>(op))
      steps *= product(fold.getExtents());
    if (isa<graph::FixpointOp>(op))
      steps *= 32; // A few levels of a tree, each of which waits for gathers.
    if (auto reduce = dyn_cast<graph::ReduceOp>(op))
      steps *= product(pick(shapeOf(reduce.getInput()), reduce.getAxes()));
  });
  return steps;
}

/// Whether the kernel reduces along the axis that is contiguous in its input,
/// where the lanes do more good than along the result.
static bool reducesContiguous(Kernel &k) {
  auto reduce =
      dyn_cast_or_null<graph::ReduceOp>(plan::findAnchor(k.op.getBody()));
  if (!reduce)
    return false;
  Axes inner =
      k.traverse(reduce.getInput(), k.memoryOrder(reduce.getInput())).inner;
  return !inner.empty() && llvm::is_contained(reduce.getAxes(), inner.back());
}

/// If a pointwise kernel would gather all that it reads along `written`: the
/// other axes, along which it could load vectors.
static Axes axesToTranspose(Kernel &k, ArrayRef<int64_t> written) {
  Value result = k.op.getYielded();
  auto isLong = [&](ArrayRef<int64_t> axes) {
    return !axes.empty() &&
           2 * product(pick(shapeOf(result), axes)).typical() >= k.vector.width;
  };
  auto isContiguousAlong = [&](int64_t axis) {
    return llvm::any_of(k.op.getBody().getArguments(), [&](Value tensor) {
      return k.memoryOf(tensor).stride(axis) == 1;
    });
  };
  if (!isLong(written) || typeOf(result).getElementType().isInteger(1) ||
      !llvm::all_of(k.op.getBody().front().without_terminator(),
                    [](Operation &op) {
                      return belongsTo<graph::Pointwise>(&op) ||
                             isa<graph::LiteralOp>(op);
                    }))
    return {};
  Axes read = k.traverse(result, k.memoryOrder(result)).inner;
  while (llvm::any_of(
      read, [&](int64_t axis) { return llvm::is_contained(written, axis); }))
    read.erase(read.begin());
  return isLong(read) && isContiguousAlong(read.back()) &&
                 !isContiguousAlong(written.back())
             ? read
             : Axes();
}

/// A task is a band of squares, each computed the way that it is read and
/// turned in registers. Returns their number.
static Size emitSquares(Kernel &k, Axes outer, const Axes &written,
                        const Axes &read) {
  Value result = k.op.getYielded();
  llvm::erase_if(outer,
                 [&](int64_t axis) { return llvm::is_contained(read, axis); });
  Size columns = product(pick(shapeOf(result), written)),
       rows = product(pick(shapeOf(result), read));
  int64_t side = k.vector.width;
  Size bands = ceilDiv(rows, side);
  auto spanOf = [&](const Size &length, Int from) {
    return provedMultiple(length, side) ? k.vector
                                        : k.vector.first(length - from);
  };
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int index = task / bands, row = task % bands * side;
    k.loop(0, columns, side, [&](Int column) {
      Span down = spanOf(rows, row), across = spanOf(columns, column);
      transposeBlock(
          k, registerType(typeOf(result).getElementType()), columns - column,
          [&](Int i) {
            Point point{
                {outer, index}, {written, column + i}, {read, {row, 1}}};
            return down.spread(k.element(result, point, down));
          },
          rows - row,
          [&](Int i, Value line) {
            across.store(
                line, k.output(),
                {{outer, index}, {read, row + i}, {written, {column, 1}}});
          });
    });
  });
  return product(pick(shapeOf(result), outer)) * bands;
}

Work emitLoops(Kernel &k) {
  Value result = k.op.getYielded();
  ArrayRef<Size> shape = shapeOf(result);
  auto [outer, inner] = k.traverse(
      result, plan::orderOf(k.output().layout.getStrides()), &k.output());
  auto compute = [&](Int row, Lanes column, const Span &span) {
    Point point{{outer, row}, {inner, column}};
    span.store(k.element(result, point, span), k.output(), point);
  };

  int64_t ops = 0;
  k.op.walk([&](Operation *) { ++ops; });
  Size steps = stepsPerElement(k), length = product(pick(shape, inner));
  Size cycles = floorDiv(product(shape) * steps * ops, k.machine.lanes);

  if (inner.empty() || reducesContiguous(k)) {
    k.loop(k.begin, k.end, 1, [&](Int task) {
      compute(task / length, task % length, Span(k, 1));
    });
    return {product(shape), cycles};
  }

  if (Axes read = axesToTranspose(k, inner); !read.empty())
    return {emitSquares(k, outer, inner, read), cycles * 4};

  // A task is a row, or a piece of a long one.
  int64_t piece = k.machine.lanes *
                  std::clamp<int64_t>(256 / (steps.typical() + 1), 1, 256);
  Size pieces = ceilDiv(length, piece);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int row = task / pieces, from = task % pieces * piece;
    State none;
    k.vector.each(
        from, min(from + piece, length), none,
        [&](Int column, const Span &span) { compute(row, {column, 1}, span); });
  });
  return {product(pick(shape, outer)) * pieces, cycles};
}

} // namespace onnxc::cpu
