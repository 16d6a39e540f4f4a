#include "passes/Lower/Rounding.h"

namespace onnxc::lower {

using graph::CastOp;
using graph::Expr;

Expr rounded(graph::Builder &b, Expr x, Type to) {
  if (!isHalf(to) || !x.elementType().isF32())
    return x.cast(to);
  // Not by Expr::cast, which would round a small constant on the spot.
  auto cast = CastOp::create(b, TensorType::get(x.shape(), to), x);
  cast->setAttr(graph::implicitAttr, b.getUnitAttr());
  return b(cast);
}

void noteNodeType(llvm::iterator_range<Block::iterator> ops, Type half) {
  for (Operation &op : ops)
    op.walk([&](graph::ProductOpInterface product) {
      product->setAttr(graph::nodeTypeAttr, TypeAttr::get(half));
    });
}

Expr unrounded(graph::Builder &b, Value x) {
  auto cast = x.getDefiningOp<CastOp>();
  return cast && cast->hasAttr(graph::implicitAttr) ? b(cast.getInput())
                                                    : Expr();
}

Expr widenedOperand(graph::Builder &b, Expr x) {
  if (Expr wide = unrounded(b, x))
    return wide;
  if (auto cast = Value(x).getDefiningOp<CastOp>();
      cast && x.elementType().isF16() &&
      !rootOf(cast.getInput()).getDefiningOp<graph::ConstantOp>())
    x = b(cast.getInput());
  return x.cast(b.getF32Type());
}

} // namespace onnxc::lower
