// What a kernel generator works with on any device: the tensors in memory, and
// the ops around its anchor, which it can have computed at any position.

#pragma once

#include "targets/Common/Team.h"

namespace onnxc {

class Tensors {
public:
  Tensors(Emitter &emitter, plan::KernelOp op, int64_t lanes)
      : op(op), emitter(emitter), vector(emitter, lanes) {}

  /// Of an argument of the body.
  const Memory &memoryOf(Value tensor) const {
    return memories[cast<BlockArgument>(tensor).getArgNumber()];
  }
  const Memory &output() const { return memories.back(); }

  /// The elements of any tensor of the body that does not depend on the anchor.
  Lanes element(Value tensor, const Point &point, const Span &span);

  /// The kernel's result, from the anchor's at the same point.
  Lanes epilogue(Value anchorValue, const Point &point, const Span &span);

  /// The result of a heavy anchor at one vector of positions.
  struct Piece {
    Value value;
    Point point;
    Span span;
  };
  /// Applies the epilogue to all pieces, and only then stores them, so that
  /// what they share is loaded once.
  void finishPieces(ArrayRef<Piece> pieces);

  /// How to walk some axes of a tensor: the inner ones as one run of vectors.
  struct Traversal {
    Axes outer, inner;
  };
  /// `order` is from outermost to innermost. The inner run is as long as all
  /// that `tensor` is computed from, and `destination` if given, are regular.
  Traversal traverse(Value tensor, ArrayRef<int64_t> order,
                     const Memory *destination = nullptr) const;
  /// The order in which the largest source of `tensor` lies in memory.
  Axes naturalOrder(Value tensor) const;

  /// The element of a reduction at `point`. The team shares the inner run of
  /// the reduced `axes`.
  Value reduce(graph::ReduceOp op, const Point &point, const Traversal &axes,
               const Team &team);

  plan::KernelOp op;
  Emitter &emitter;
  /// A whole vector register of floats, or as many lanes of another type.
  const Span vector;

protected:
  /// Takes the addresses of the body's arguments, and then that of its result.
  void locate(ArrayRef<Value> addresses);

private:
  SmallVector<Memory> memories;
};

} // namespace onnxc
