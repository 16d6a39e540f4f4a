// Which dimensions of a model's inputs are equal.
//
// A file's names do not settle that. One name may stand for two sizes by
// accident, and one size may have many names or none. So each dimension of each
// input starts as a symbol of its own, and the checks that nodes leave for the
// run show which are the same:
//
//   Concat(past[b'2, 8, p], new[b, 8, s])    requires b'2 == b, so b'2 is b
//
// A broadcast shows nothing, as either size may be one. There the symbols stay
// apart, and kernels have a fast path for equal sizes. The exception is a model
// with attention, whose patterns would not survive that. Where it broadcasts
// two dimensions of one name, the name is believed, except that a mask or a
// list of positions may still have a batch of one.

#pragma once

#include "dialects/Graph/Builder.h"
#include "llvm/ADT/StringMap.h"

namespace onnxc::lower {

class KnownDims {
public:
  /// A check that something has been learnt from.
  struct Reason {
    Location location;
    graph::Relation relation;
    Size lhs, rhs;
    std::string message;
  };

  /// Only these symbols are ever replaced, the later by the earlier.
  explicit KnownDims(const Shape &dims) : dims(&dims) {}

  /// With each dimension replaced by what it is known to be.
  Size simplify(const Size &size) const;
  /// A tensor in those terms; if it holds sizes, those too.
  graph::Expr simplify(graph::Builder &b, graph::Expr x) const;

  /// Broadcasts those sizes of a pointwise op's operands that are known to be
  /// one or another operand's, so that the other is not broadcast in turn.
  void align(MutableArrayRef<graph::Expr> operands) const;

  /// Takes note of an op that has just been built.
  void learnFrom(Operation *op);
  /// Takes the dimensions of one name in these sizes to be equal. Returns
  /// whether that is news.
  bool believeNames(ArrayRef<Size> sizes, Location location);
  /// For a symbol whose value is checked elsewhere.
  void assume(const Size &symbol, const Size &value);

  /// Of all that has been learnt, in order.
  ArrayRef<Reason> reasons() const { return learnt; }

private:
  /// Replaces a dimension so that two sizes become equal, if one will do.
  bool solve(const Size &lhs, const Size &rhs, Location location,
             StringRef message);
  bool believe(const Size &a, const Size &b, Location location);
  void learnFromCheck(graph::RequireOp check);
  void noteTies(graph::RequireOp check);
  void believeTies(const Size &batch, Location location);
  void believeOperands(graph::MatMulOp product);
  void followBatch(const Size &batch, Location location);
  /// Whether `size` is known to be one or `leader`.
  bool follows(const Size &size, const Size &leader) const;
  void equateKeys(const Size &count, Location location);

  const Shape *dims;
  llvm::StringMap<Size> values;
  /// Symbols, and the symbol that each is unless it is one.
  llvm::StringMap<Size> leaders;
  std::vector<Reason> learnt;
  /// Differences that mention a name twice, and are zero unless one size is
  /// broadcast to the other.
  Shape ties;
  bool hasSeenScores = false;
};

/// Builds a `graph.require` for each.
void addChecks(OpBuilder b, ArrayRef<KnownDims::Reason> reasons);

} // namespace onnxc::lower
