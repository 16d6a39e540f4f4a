// Which part of its operands an op needs for a part of its result.

#pragma once

#include "passes/Pieces/Rows.h"
#include "passes/SizeFacts.h"

namespace onnxc {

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

/// Builds a copy of `op` that computes these rows, from pieces of its operands
/// that have at least what its footprint asks for.
Value computeRows(graph::Builder &b, Operation *op, int64_t axis,
                  const Range &rows, ArrayRef<Piece> operands,
                  const Footprint &footprint, const SizeFacts &facts);

/// A symbol for a count that changes from trip to trip. Buffers are planned for
/// `most`.
Size nameWithin(graph::Builder &b, const Size &count, const Size &most);

} // namespace onnxc
