// Halves are rounded only where something needs their bits.
//
// A node computes in f32, and its output is a cast of that to f16 or bf16. The
// next node looks behind the cast, which is then dead:
//
//   p = Pow(x, 2)       %p = mul %x, %x        %p16 = cast %p {graph.implicit}
//   m = ReduceMean(p)   %m = reduce sum %p     %m16 = cast %m {graph.implicit}
//
// ONNX Runtime's CPU provider does the same, and published models depend on it:
// the squares of a decomposed normalization do not fit into f16.

#pragma once

#include "dialects/Graph/Builder.h"

namespace onnxc::lower {

/// A node's result in the type of its output.
graph::Expr rounded(graph::Builder &b, graph::Expr x, Type to);

/// Records on each product among `ops` that its node has the type `half`, for
/// `choose-precision`.
void noteNodeType(llvm::iterator_range<Block::iterator> ops, Type half);

/// What `rounded` made this half from; null for any other tensor.
graph::Expr unrounded(graph::Builder &b, Value x);

/// A narrow float in f32, for a node to compute with. This also looks behind a
/// Cast to f16 that the model wrote, unless that is of a stored constant.
graph::Expr widenedOperand(graph::Builder &b, graph::Expr x);

} // namespace onnxc::lower
