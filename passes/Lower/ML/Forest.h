// Decision trees, in the one form that both generations of ONNX's ops come to.

#pragma once

#include "passes/Lower/Node.h"

namespace onnxc::lower {

struct Forest {
  /// In the order of TreeEnsemble's `nodes_modes`.
  enum class Test : uint8_t {
    AtMost,
    Less,
    AtLeast,
    Greater,
    Equal,
    Unequal,
    Member,
    Leaf
  };

  struct Vote {
    int64_t target;
    double weight;
  };
  struct Vertex {
    Test test = Test::Leaf;
    int64_t feature = 0;
    /// One, but for a test of membership.
    SmallVector<double, 1> values = {};
    int64_t ifTrue = 0, ifFalse = 0;
    bool isTrueForNaN = false;
    SmallVector<Vote, 1> votes = {};
  };

  std::vector<Vertex> vertices;
  SmallVector<int64_t> roots;
  int64_t targets = 0;
};

/// `[samples, targets]`: the votes of the leaves that each sample reaches,
/// combined, in f64 if `type` is, and else in f32. Throws if the trees are not
/// well formed.
Expr evaluateForest(const Node &n, const Forest &forest, Expr samples,
                    Combiner combiner, Type type);

} // namespace onnxc::lower
