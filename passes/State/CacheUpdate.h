// Recognizes a cache: a state that a model only extends.
//
// ONNX has no op for that. A model concatenates its input with the new
// elements, and returns the result:
//
//   present = concat(past, new)
//
// An exporter may also merge two models with an If, one for the prompt and one
// for the tokens that follow it:
//
//   present = has_past ? concat(past, new) : new
//
// Both branches are appends, and the second needs the cache to be empty. A
// model with a sliding window may give only the end of the concatenation.

#pragma once

#include "dialects/Plan/Ops.h"

namespace onnxc {

/// A model in half precision widens its cache to compute with it.
Value beforeConversion(Value tensor);
/// Where two branches give different sizes, each assigns its own to a common
/// symbol, and reshapes its result to that.
Value beforeRenaming(Value tensor);

/// `next = concat(past, new)[-window:]`
struct Trim {
  static std::optional<Trim> match(Value past, Value next);

  Value untrimmed;
  int64_t window;
};

class CacheUpdate {
public:
  /// None unless `next`, the state's next value, extends `past` on each path.
  static std::optional<CacheUpdate> match(Value past, OpOperand &next);

  int64_t axis() const { return grownAxis; }
  /// The type of the cache with the new elements.
  TensorType type() const { return grownType; }

  /// The branches that ignore the past, which only a first run can take.
  SmallVector<Block *> startingBranches() const;

  /// Puts a `plan.state_append` on each path, and gives its result to `next`.
  void rewrite(plan::StateAttr state) const;

private:
  /// The end of a path. `use` gets `value`, perhaps in another precision or
  /// under other names for its sizes.
  struct Source {
    OpOperand *use;
    Value value;
    /// Null if the value does not start with the past.
    graph::ConcatOp concat;
  };
  /// A result of a `graph.if` that `use` gets in the same way.
  struct Merge {
    OpOperand *use;
    Value result;
  };

  /// Returns whether any path from `use` ends in a concatenation.
  bool trace(Value past, OpOperand &use);
  bool canStartCache(Value past, Value tensor) const;
  void appendConcatenated(const Source &source, plan::StateAttr state) const;
  void appendFirst(const Source &source, plan::StateAttr state) const;
  void passThrough(const Merge &merge) const;

  SmallVector<Source, 2> sources;
  /// Inner branches come first.
  SmallVector<Merge, 1> merges;
  int64_t grownAxis = 0;
  TensorType grownType;
  /// The shape of the new elements, together.
  Shape added;
};

} // namespace onnxc
