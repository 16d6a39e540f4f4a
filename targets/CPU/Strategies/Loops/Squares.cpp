// A pointwise kernel that transposes. It computes a square of elements the way
// that they are read, and turns it in registers.

#include "targets/CPU/Strategies/Loops/Nest.h"
#include "targets/CPU/Strategies/Transpose.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu::loops {

/// If the kernel would gather all that it reads along its rows: the other axes,
/// along which it could load vectors.
static Axes axesToTranspose(const Nest &nest) {
  Kernel &k = nest.k;
  auto isLong = [&](ArrayRef<int64_t> axes) {
    return !axes.empty() && 2 * nest.countOf(axes).typical() >= k.vector.width;
  };
  if (!isLong(nest.inner) ||
      typeOf(nest.result).getElementType().isInteger(1) ||
      !llvm::all_of(k.op.getBody().front().without_terminator(),
                    [](Operation &op) {
                      return belongsTo<graph::Pointwise>(&op) ||
                             isa<graph::LiteralOp>(op);
                    }))
    return {};
  Axes read = k.traverse(nest.result, k.memoryOrder(nest.result)).inner;
  while (llvm::any_of(
      read, [&](int64_t axis) { return llvm::is_contained(nest.inner, axis); }))
    read.erase(read.begin());
  return isLong(read) && nest.readsContiguously(read.back()) &&
                 !nest.readsContiguously(nest.inner.back())
             ? read
             : Axes();
}

/// A task is a block that has whole cache lines on both sides.
std::optional<Size> emitSquares(const Nest &nest) {
  constexpr int64_t blockRows = 16, blockColumns = 128;
  Axes read = axesToTranspose(nest), outer = nest.outer;
  if (read.empty())
    return std::nullopt;
  Kernel &k = nest.k;
  llvm::erase_if(outer,
                 [&](int64_t axis) { return llvm::is_contained(read, axis); });
  Size rows = nest.countOf(read), columns = nest.length;
  Size down = ceilDiv(rows, blockRows), across = ceilDiv(columns, blockColumns);
  int64_t side = k.vector.width;

  auto emitSquare = [&](Int index, Int row, Int column) {
    auto remaining = [&](const Size &length, Int from) {
      return provedMultiple(length, side) ? k(side) : length - from;
    };
    auto produce = [&](Int i, const Span &span) {
      Point point{{outer, index}, {nest.inner, column + i}, {read, {row, 1}}};
      return span.spread(k.element(nest.result, point, span));
    };
    auto consume = [&](Int i, Value line, const Span &span) {
      span.store(line, k.output(),
                 {{outer, index}, {read, row + i}, {nest.inner, {column, 1}}});
    };
    transposeSquare(k, registerType(typeOf(nest.result).getElementType()),
                    remaining(columns, column), produce, remaining(rows, row),
                    consume);
  };
  // The blocks of the shorter side are neighbours, so that one side of the copy
  // is a stream.
  bool goesDownFirst = rows.typical() <= columns.typical();
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int block = task % (down * across);
    Int top = (goesDownFirst ? block % down : block / across) * blockRows,
        left = (goesDownFirst ? block / down : block % across) * blockColumns;
    k.loop(left, min(left + blockColumns, columns), side, [&](Int column) {
      k.loop(top, min(top + blockRows, rows), side,
             [&](Int row) { emitSquare(task / (down * across), row, column); });
    });
  });
  return nest.countOf(outer) * down * across;
}

} // namespace onnxc::cpu::loops
