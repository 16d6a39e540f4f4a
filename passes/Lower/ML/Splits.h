// Decision trees in which every test is `key <= threshold`.
//
// For that, features become integers in the same order. Each feature has a
// column of keys in which NaN is the greatest, and one in which it is the
// least, so that missing values need no test of their own either.

#pragma once

#include "passes/Lower/ML/Forest.h"

namespace onnxc::lower {

struct Splits {
  /// The keys have 32 or 64 bits. Throws if the trees are not well formed.
  Splits(const Forest &forest, unsigned keyBits);

  struct Row {
    /// Twice the feature, plus one if NaN is least. A leaf has its number as
    /// its threshold, and leads to itself.
    int64_t column, threshold, below, above;
  };
  bool isLeaf(int64_t row) const { return rows[row].below == row; }

  /// If no tree has more leaves than this, gives each tree rows and leaves of
  /// its own: a row before its children, and `below` before `above`.
  bool layOutInPreorder(int64_t mostLeaves);

  std::vector<Row> rows;
  SmallVector<int64_t> roots;
  SmallVector<const Forest::Vertex *> leaves;
  int64_t features = 0;
};

/// A constant vector of these numbers, cut to the bits of `type`.
Expr integerTable(const Node &n, ArrayRef<int64_t> values, Type type);

/// Small trees are not walked. Every test of a tree is made for all samples, on
/// a byte for each sample. SmallTrees.cpp says how.
constexpr int64_t mostLeavesToScan = 256;
/// `[trees, at least the samples]`: the leaf that each sample reaches, as a ui8
/// that counts from the first of its tree. The splits are in preorder, and the
/// keys are `[samples, columns]`.
Expr scanSmallTrees(const Node &n, const Splits &splits, Expr keys);

} // namespace onnxc::lower
