// Tensors whose rank differs between runs.
//
// Such a value is held padded: with axes of size one ahead of its own, up to
// the highest rank that it can have. Beside that go its rank, as a size, and
// its shape for each rank that can occur.
//
//   Squeeze(x[batch, 1, 4])     padded [batch, 4]; shapes [4] and [batch, 4]
//
// Ops that broadcast work on the padded tensor. The walk copies any other node
// for each rank: see Specialize.cpp.

#pragma once

#include "passes/Lower/Node.h"

namespace onnxc::lower {

struct OpenRank {
  Size rank;
  /// At least two, by rising rank.
  SmallVector<Shape> shapes;
};

// These take tensors of fixed rank too.
Size rankOf(const Item &x);
SmallVector<Shape> shapesOf(const Item &x);
SmallVector<int64_t> ranksOf(const Item &x);
/// Padded to a rank that is no lower.
Expr paddedTo(Expr x, int64_t rank);
/// For where `x` is known to have this rank.
Expr withRank(const Item &x, int64_t rank);
/// Fails the run unless `x` has one of these ranks, of which it must be able to
/// have one.
Item restrictRank(graph::Builder &b, const Item &x, ArrayRef<int64_t> ranks);

/// A value that has one of the `candidates` as its shape. Where two of one rank
/// disagree, the size is read off `padded`.
Item withOpenRank(Expr padded, const Size &rank, ArrayRef<Shape> candidates);
/// Likewise, when only the ranks are known.
Item withOpenRank(Expr padded, const Size &rank, ArrayRef<int64_t> ranks);

/// The result of an op that has broadcast the padded `operands`.
Item broadcastRanks(Expr padded, ArrayRef<Item> operands);
/// `x` without its axes of size one.
Item squeezeAll(graph::Builder &b, Expr x);
/// From padded slices along a first axis, each of one of these ranks.
Item stackOpenRanks(graph::Builder &b, Expr stacked, const Size &rank,
                    ArrayRef<int64_t> ranks);

/// Carries a rank through a branch or a loop, as a tensor of rank zero.
Expr rankAsTensor(graph::Builder &b, const Item &x);

} // namespace onnxc::lower
