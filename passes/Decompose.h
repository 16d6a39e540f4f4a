// What each heavy or fused op means, in simpler ops.

#pragma once

#include "dialects/Graph/Builder.h"

namespace onnxc {

template <typename T>
SmallVector<T> joined(ArrayRef<T> a, ArrayRef<T> b, ArrayRef<T> c = {}) {
  return llvm::to_vector_of<T>(llvm::concat<const T>(a, b, c));
}

/// The results of a heavy or fused op, built from simpler ops, which may be
/// heavy in turn. This is the op's definition: what an EP that lacks it gets,
/// the strategy of last resort, what -O0 uses, and what tuned kernels must
/// match.
SmallVector<Value> decompose(graph::Builder &b, Operation *op);

/// The plain form of this op.
graph::Expr convolveByPhases(graph::Builder &b, graph::ConvTransposeOp op);

/// The plain form of a pool, on the converted elements of another input.
graph::Expr poolOver(graph::Builder &b, graph::PoolOp op, graph::Expr x,
                     function_ref<graph::Expr(graph::Expr)> convert);

/// In the body of a map: an element of a tensor of codes with so many bits,
/// which are packed into bytes along `axis`, the first lowest. It is an i32.
graph::Expr readCode(graph::Expr bytes, ArrayRef<graph::Expr> at, int64_t axis,
                     int64_t bits);
/// Likewise: the weight of a `graph.block_matmul` with these operands, if it
/// belongs to this block.
graph::Expr readWeight(graph::Expr codes, graph::Expr scales, graph::Expr zeros,
                       int64_t bits, ArrayRef<graph::Expr> at,
                       graph::Expr block);

/// The operands and attributes of a `graph.attention`, to make one from.
struct Attention {
  Attention() = default;
  explicit Attention(graph::AttentionOp op);

  SmallVector<Value> build(graph::Builder &b) const;

  Value query, key, value, keep, bias, keyScales, valueScales;
  double scale = 1, fill = 0, softcap = 0;
  bool zeroesNaN = false;
};

} // namespace onnxc
