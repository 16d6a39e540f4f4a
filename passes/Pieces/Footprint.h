// Which part of its operands an op needs for a part of its result.
//
// A *row* here is one position along the axis that is split, be that the rows
// of an image, the tokens of a sequence or the items of a batch.

#pragma once

#include "dialects/Graph/Builder.h"
#include "passes/Pieces/SizeFacts.h"

namespace onnxc {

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

/// It remembers its answers, so it must not outlive an op that it was asked of.
class Footprints {
public:
  explicit Footprints(const SizeFacts &facts) : facts(facts) {}

  /// None if the op cannot compute a part of that axis alone. For an axis that
  /// a reduction combines, the rows are those of its input.
  std::optional<Footprint> of(Operation *op, int64_t axis);

  const SizeFacts &facts;

private:
  DenseMap<std::pair<Operation *, int64_t>, std::optional<Footprint>> known;
};

/// Whether `op` is a reduction that combines this axis.
bool reduces(Operation *op, int64_t axis);
/// How many rows an op has along an axis.
Size extentOf(Operation *op, int64_t axis);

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

/// Builds a copy of `op` that computes these rows, from pieces of its operands
/// that have at least what its footprint asks for.
Value computeRows(graph::Builder &b, Operation *op, int64_t axis,
                  const Range &rows, ArrayRef<Piece> operands,
                  const Footprint &footprint, const SizeFacts &facts);

/// A symbol for a count that changes from trip to trip. Buffers are planned for
/// `most`.
Size nameWithin(graph::Builder &b, const Size &count, const Size &most);

} // namespace onnxc
