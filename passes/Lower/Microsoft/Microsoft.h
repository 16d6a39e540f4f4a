// What one family of com.microsoft offers to the others. Where ONNX
// Runtime's documents and its CPU provider differ, they follow the provider.

#pragma once

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// Refuses a node that gives any of the inputs from `first` to before `end`.
inline void refuseInputs(const Node &n, size_t first, size_t end,
                         StringRef what) {
  for (size_t position = first; position < end; ++position)
    if (n[position])
      unsupported("{0} is not implemented", what);
}

/// An input as the model has it, where a narrow float was widened for the rule.
inline Expr beforeWidening(graph::Builder &b, Expr x) {
  auto cast = Value(x).getDefiningOp<graph::CastOp>();
  return cast && x.elementType().isF32() &&
                 isNarrowFloat(b(cast.getInput()).elementType())
             ? b(cast.getInput())
             : x;
}

//===--- BlockQuantized.cpp -----------------------------------------------===//

/// The attribute that says how many bits a quantized weight has.
int64_t codeBits(const Node &n, StringRef name);

//===--- Decoders.cpp -----------------------------------------------------===//

/// A cache of `[batch, heads, rows, size]` that holds `past`, and over that
/// each sequence's `fresh` rows from its start on. All from its end on are
/// zero. `starts` and `ends` are `[batch, 1]`; `past` and `ends` may be null.
Expr writeCache(graph::Builder &b, Expr past, Expr fresh, const Size &rows,
                Expr starts, Expr ends = {});

//===--- Rotary.cpp -------------------------------------------------------===//

/// An index checked in the name of the op rather than the node, so that all
/// layers can share the tensor that it is for. Nothing counts from the end.
Expr checkedFor(Node &n, StringRef op, Expr index, const Size &extent);
/// As `[batch, length]`. One position is that of the first token.
Expr positionsFrom(Node &n, Expr given, const Size &batch, const Size &length);

/// The cosines and the sines of each token's angles.
class Angles {
public:
  /// The positions are `[batch, length]`, or `[batch, length, pairs]` if each
  /// pair has its own. The tables have `pairs` columns or more.
  Angles(Node &n, StringRef op, Expr positions, ArrayRef<Expr> tables,
         const Size &pairs, bool interleaves, double scale = 1);

  /// Embeds the first `2 * pairs` features of `[batch, heads, length, size]`,
  /// whose length may be less than that of the positions.
  Expr turn(Expr x) const;

private:
  graph::Builder &b;
  Size pairs;
  bool interleaves;
  SmallVector<Expr, 2> rows;
};

//===--- Transformers.cpp -------------------------------------------------===//

/// The result, as `[batch, length, heads * size]`.
Expr attend(graph::Builder &b, const Attention &attention);
/// What the softmax gets for the keys that are kept.
Expr scoresOf(graph::Builder &b, const Attention &attention);

//===--- Transformers.cpp -------------------------------------------------===//

/// `[batch, length, heads * size]` as `[batch, heads, length, size]`, and back.
Expr splitHeads(Expr x, const Size &heads);
Expr joinHeads(Expr x);
/// Gives `attention` its query, with the node's `scale` or the usual one.
void setQuery(Node &n, Attention &attention, Expr query);

} // namespace onnxc::lower
