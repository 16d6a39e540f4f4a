// The tensors of one kernel, on any device. A generator emits the kernel's
// anchor (its one matmul, reduction or other op that is not pointwise), and
// calls this class for the fused ops: `element` for the prologue,
// `finishPieces` for the epilogue.

#pragma once

#include "targets/Common/Team.h"

namespace onnxc {

/// What a generator knows about the scalars in a kernel's maps, for all the
/// elements of a stretch of one row.
struct RowFacts {
  /// The values that are the same throughout, and are computed already.
  DenseMap<Value, Lanes> invariants;
  /// The values that equal another, such as a clamp that has no effect.
  DenseMap<Value, Value> aliases;
  /// The conditions that hold.
  DenseSet<Value> truths;
};

class Tensors {
public:
  Tensors(Emitter &emitter, plan::KernelOp op, int64_t lanes)
      : op(op), emitter(emitter), vector(emitter, lanes) {}

  /// Where an argument of the kernel's body is stored.
  const Memory &memoryOf(Value tensor) const {
    return memories[cast<BlockArgument>(tensor).getArgNumber()];
  }
  const Memory &output() const { return memories.back(); }

  /// The elements of any tensor of the body that does not depend on the anchor.
  Lanes element(Value tensor, const Point &point, const Span &span,
                const RowFacts &facts = RowFacts());
  /// Computes what the elements of `tensor` have in common, if they differ only
  /// in their positions on the `varying` axes.
  RowFacts hoistInvariants(Value tensor, const Point &row,
                           ArrayRef<int64_t> varying);
  /// The maps whose elements at a point go into that of `tensor`.
  static SmallVector<graph::MapOp> mapsOf(Value tensor);

  /// The kernel's result, from the anchor's at the same point.
  Lanes epilogue(Value anchorValue, const Point &point, const Span &span);

  /// The result of the anchor at one vector of positions.
  struct Piece {
    Value value;
    Point point;
    Span span;
  };
  /// Applies the epilogue to all pieces, and only then stores them, so that
  /// what they share is loaded once.
  void finishPieces(ArrayRef<Piece> pieces);

  /// A loop nest over some axes of a tensor. The inner axes are flattened into
  /// one vectorized loop.
  struct Traversal {
    Axes outer, inner;
  };
  /// `order` is from outermost to innermost. As many axes become inner ones as
  /// can be walked with a single stride, in `destination` and in each tensor
  /// that `tensor` is computed from.
  Traversal traverse(Value tensor, ArrayRef<int64_t> order,
                     const Memory *destination = nullptr) const;
  /// The order of the axes in memory, in the largest argument that `tensor` is
  /// computed from.
  Axes memoryOrder(Value tensor) const;

  /// The element of a reduction at `point`. The team shares the inner loop
  /// over the reduced `axes`.
  Value reduce(graph::ReduceOp op, const Point &point, const Traversal &axes,
               const Team &team);

  plan::KernelOp op;
  Emitter &emitter;
  /// A whole vector register of floats, or as many lanes of another type.
  const Span vector;

protected:
  /// Takes the addresses of the body's arguments, and then that of its result.
  void bindAddresses(ArrayRef<Value> addresses);

private:
  SmallVector<Memory> memories;
};

/// If `op` divides an index of a map, perhaps shifted up, by a positive
/// literal, or takes that remainder: the index and the divisor.
std::optional<std::pair<Value, int64_t>> matchIndexDivision(Operation *op);

} // namespace onnxc
