// The loop nests for a kernel of general primitives. `emitLoops` takes the
// first of these that suits the kernel's layouts, and else walks the result row
// by row.

#pragma once

#include "targets/CPU/Kernel.h"

namespace onnxc::cpu::loops {

/// A kernel's result as rows, in the order that it lies in memory.
struct Nest {
  explicit Nest(Kernel &k);

  Size countOf(ArrayRef<int64_t> axes) const {
    return product(pick(shapeOf(result), axes));
  }
  /// Whether some operand has consecutive elements along this axis.
  bool readsContiguously(int64_t axis) const;
  /// Computes the result at a vector of positions, and stores it.
  void compute(const Point &point, const Span &span,
               const RowFacts &facts = RowFacts()) const {
    span.store(k.element(result, point, span, facts), k.output(), point);
  }

  Kernel &k;
  Value result;
  /// The axes that choose a row, and those along it.
  Axes outer, inner;
  Size rows, length;
};

// Each returns the number of its tasks, or nothing if it does not apply.

/// For a reduction.
std::optional<Size> emitReduction(const Nest &nest);
/// For a result whose neighbouring elements are computed in different ways.
std::optional<Size> emitInterleaved(const Nest &nest);
/// For a kernel that reads along other axes than it writes.
std::optional<Size> emitSquares(const Nest &nest);

/// The part of a row in which the maps neither clamp nor guard the row's index,
/// so that they load whole vectors. In a pad it is all but the border.
struct Interior {
  /// The whole row, if there is no such part.
  explicit Interior(const Nest &nest);

  Size from, to;
  /// These have no invariants.
  RowFacts facts;
};

} // namespace onnxc::cpu::loops
