#include "passes/Plan/Decompose.h"

#include "dialects/Graph/Builder.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

using namespace graph;

static Expr plain(graph::Builder &b, MatMulOp op) {
  Expr lhs = b(op.getLhs()), rhs = b(op.getRhs());
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    return b.fold(Combiner::Sum, lhs.dim(-1), [&](ArrayRef<Expr> k) {
      SmallVector<Expr> left(i), right(i.take_back(rhs.rank()));
      left.back() = right[right.size() - 2] = k[0];
      return lhs.read(left) * rhs.read(right);
    });
  });
}

/// Moves the spatial indices of `at` from a position of the result to a tap of
/// its window. Returns whether that lies in the input.
template <typename WindowOp>
static Expr moveToTap(graph::Builder &b, WindowOp op, MutableArrayRef<Expr> at,
                      ArrayRef<Expr> tap) {
  Expr inside = b.filled(b.getI1Type(), Size(1));
  for (auto [k, i] : llvm::enumerate(at.drop_front(2))) {
    i = i * op.getStrides()[k] + tap[k] * op.getDilations()[k] -
        op.getPads()[k];
    inside = inside & (i >= 0) & (i < shapeOf(op.getInput())[k + 2]);
  }
  return inside;
}

static Expr plain(graph::Builder &b, ConvOp op) {
  Expr x = b(op.getInput()), filter = b(op.getFilter());
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    bool isGrouped = filter.dim(0) != 1;
    Expr group = isGrouped ? i[1] / filter.dim(1) : b.index(0);
    Expr member = isGrouped ? i[1] % filter.dim(1) : i[1];
    return b.fold(Combiner::Sum, filter.shape().drop_front(2),
                  [&](ArrayRef<Expr> r) {
                    SmallVector<Expr> at(i), weight{group, member};
                    at[1] = group * filter.dim(2) + r[0];
                    llvm::append_range(weight, r);
                    Expr inside = moveToTap(b, op, at, r.drop_front());
                    return x.read(at, inside) * filter.read(weight);
                  });
  });
}

static Expr plain(graph::Builder &b, PoolOp op) {
  Expr x = b(op.getInput());
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    return b.fold(op.getCombiner(), op.getWindow(), [&](ArrayRef<Expr> tap) {
      SmallVector<Expr> at(i);
      Expr inside = moveToTap(b, op, at, tap);
      Expr element = x.read(at, inside);
      return select(inside, element,
                    b.filled(x.elementType(),
                             identityOf(op.getCombiner(), x.elementType())));
    });
  });
}

static Expr plain(graph::Builder &b, SoftmaxOp op) {
  Expr x = b(op.getInput());
  Expr shifted = x - x.reduce(Combiner::Max, op.getAxis());
  Expr powers = exp(shifted),
       total = powers.reduce(Combiner::Sum, op.getAxis());
  return op.getLog() ? shifted - log(total) : powers / total;
}

static Expr plain(graph::Builder &b, NormalizeOp op) {
  // The second mean removes the rounding error of the first, which is large
  // beside the deviations when the values are far from zero.
  Expr x = b(op.getInput());
  Expr shifted = x - x.mean(op.getAxis());
  Expr centered = shifted - shifted.mean(op.getAxis());
  Expr variance = (centered * centered).mean(op.getAxis());
  return centered / sqrt(variance + op.getEpsilon().convertToDouble());
}

void decompose(Operation *op) {
  graph::Builder b(op);
  Expr result = TypeSwitch<Operation *, Expr>(op)
                    .Case<MatMulOp, ConvOp, PoolOp, SoftmaxOp, NormalizeOp>(
                        [&](auto heavy) { return plain(b, heavy); });
  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
}

} // namespace onnxc
