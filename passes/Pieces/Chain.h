// Ops that run together, one piece after the other, so that the tensors between
// them never exist whole.
//
// A chain grows backwards from its *roots*, whose results are kept whole. Its
// work is counted in *units*, and each member has a fixed number of rows for a
// unit: one after a stride of two, and two before it. A piece is a range of
// units. The rows under a window that two pieces share, its *halo*, are
// computed for both.

#pragma once

#include "passes/Pieces/Footprint.h"
#include "llvm/ADT/MapVector.h"

namespace onnxc {

/// For the units [i, j), the rows from `rate * i - before` to `rate * j +
/// after` of an axis, as far as they exist.
struct Rows {
  int64_t axis;
  Size rate = 1;
  int64_t before = 0, after = 0;
  /// Zero in runs that broadcast the tensor: `i` then stays at the start.
  Size advances = 1;

  int64_t halo() const { return before + after; }
};

class Chain {
public:
  struct Root {
    Operation *op;
    Rows rows;
  };
  struct Member {
    Rows rows;
    Footprint footprint;
    /// What it needs of each operand, unless that is all.
    SmallVector<std::optional<Rows>, 2> needs;
  };

  /// Whether a producer should join, if it can.
  using Filter = function_ref<bool(Operation *op, bool hasOtherUsers)>;
  /// The rates of the roots count only relative to each other. None if a root
  /// cannot be split so.
  static std::optional<Chain> grow(ArrayRef<Root> roots, Footprints &footprints,
                                   Filter joins);

  Size units() const;
  bool hasHalos() const;
  bool hasStaticShapes() const;

  // These three put new ops before the first root, and give them the roots'
  // uses. Members that nothing uses any more are left for the caller to erase.

  /// A copy of the members for each piece, with sizes of its own.
  void unroll(int64_t unitsPerPiece) const;
  /// One copy in a loop. The size may be a symbol that the run chooses. Returns
  /// the loop's body.
  Block *loop(const Size &unitsPerPiece) const;
  /// One copy, whole.
  void recompute() const;

  /// The latest comes first in each.
  SmallVector<Root> roots;
  llvm::MapVector<Operation *, Member> members;
  /// The tensors that it reads from outside.
  SetVector<Value> inputs;

private:
  explicit Chain(const SizeFacts &facts) : facts(&facts) {}
  void normalizeRates();

  using RangeFinder = function_ref<Range(const Rows &, const Size &extent)>;
  /// Gives the roots' pieces.
  SmallVector<Piece> build(graph::Builder &b, RangeFinder rangeOf) const;
  void replaceRoot(graph::Builder &b, const Root &root, Value joined) const;

  const SizeFacts *facts;
};

} // namespace onnxc
