// Ranges of rows, and how those of a result reach into an operand.
//
// A *row* here is one position along the axis that is split, be that the rows
// of an image, the tokens of a sequence or the items of a batch.

#pragma once

#include "dialects/Graph/Builder.h"

namespace onnxc {

struct Range {
  Size from, count;
};

/// The rows `range` of a tensor, as a tensor of their own.
struct Piece {
  Value tensor;
  int64_t axis = -1; ///< Negative for a whole tensor.
  Range range = {};

  /// Some of those rows, counted as in the whole tensor.
  graph::Expr rows(graph::Builder &b, const Range &wanted) const {
    return b(tensor).slice(axis, wanted.from - range.from, wanted.count);
  }
};

/// The rows [from, to) of a result need those of an operand's `axis` from
/// `floor((from * stride - before) / repeats)` up to
/// `ceil((to * stride + after) / repeats)`, as far as they exist.
struct Reach {
  int64_t axis;
  Size stride = 1, repeats = 1;
  int64_t before = 0, after = 0;
  /// Whether the operand may turn out to have one row, which all rows need.
  bool mayBeBroadcast = false;
};

/// For each operand its reach, or none if all of it is needed.
using Footprint = SmallVector<std::optional<Reach>, 2>;

} // namespace onnxc
