#include "passes/Lower/ML/Splits.h"

namespace onnxc::lower {

using Test = Forest::Test;

namespace {

class SplitMaker {
public:
  SplitMaker(const Forest &forest, unsigned keyBits, Splits &splits)
      : forest(forest), splits(splits), greatest(llvm::maxIntN(keyBits)),
        placed(forest.vertices.size(), unseen) {}

  /// Adds the rows of a tree, and returns that of its root.
  int64_t place(int64_t root);

private:
  static constexpr int64_t unseen = -1, open = -2;

  int64_t keyUpTo(double limit, bool isStrict) const;
  int64_t add(Splits::Row row) {
    splits.rows.push_back(row);
    return std::ssize(splits.rows) - 1;
  }
  int64_t split(const Forest::Vertex &vertex, int64_t ifTrue, int64_t ifFalse);

  const Forest &forest;
  Splits &splits;
  int64_t greatest;
  std::vector<int64_t> placed;
};

} // namespace

/// The greatest key of a number that is at most `limit`, or below it.
int64_t SplitMaker::keyUpTo(double limit, bool isStrict) const {
  if (std::isnan(limit))
    return -greatest;
  bool isSingle = greatest == INT32_MAX;
  double real = isSingle ? static_cast<float>(limit) : limit;
  int64_t bits = real == 0  ? 0
                 : isSingle ? llvm::bit_cast<int32_t>(static_cast<float>(real))
                            : llvm::bit_cast<int64_t>(real);
  return (bits < 0 ? bits ^ greatest : bits) -
         (real > limit || (isStrict && real == limit));
}

int64_t SplitMaker::split(const Forest::Vertex &vertex, int64_t ifTrue,
                          int64_t ifFalse) {
  if (vertex.feature < 0 || vertex.feature >= maxDimension / 2)
    invalid("a node tests the feature {0}", vertex.feature);
  splits.features = std::max(splits.features, vertex.feature + 1);
  int64_t column = 2 * vertex.feature;
  bool isTrueForNaN = vertex.isTrueForNaN;
  Test test = vertex.test;
  // Half of the tests are the opposites of the others.
  if (test == Test::AtLeast || test == Test::Greater || test == Test::Unequal) {
    std::swap(ifTrue, ifFalse);
    isTrueForNaN = !isTrueForNaN && test != Test::Unequal;
  }
  if (test < Test::Equal)
    return add(
        {column + isTrueForNaN,
         keyUpTo(vertex.values[0], test == Test::Less || test == Test::AtLeast),
         ifTrue, ifFalse});

  int64_t next = ifFalse;
  for (double value : vertex.values)
    next = add({column, keyUpTo(value, false),
                add({column, keyUpTo(value, true), next, ifTrue}), next});
  return isTrueForNaN ? add({column, greatest - 1, next, ifTrue}) : next;
}

/// Children before their parent, with a stack of its own: trees may be deep.
int64_t SplitMaker::place(int64_t root) {
  for (SmallVector<int64_t> path{root}; !path.empty();) {
    const Forest::Vertex &vertex = forest.vertices[path.back()];
    int64_t &own = placed[path.back()];
    if (own >= 0) {
      path.pop_back();
    } else if (vertex.test == Test::Leaf) {
      auto self = std::ssize(splits.rows);
      own = add({0, std::ssize(splits.leaves), self, self});
      splits.leaves.push_back(&vertex);
    } else if (own == open) {
      own = split(vertex, placed[vertex.ifTrue], placed[vertex.ifFalse]);
    } else {
      own = open;
      if (placed[vertex.ifTrue] == open || placed[vertex.ifFalse] == open)
        invalid("a tree has a cycle");
      path.append({vertex.ifFalse, vertex.ifTrue});
    }
  }
  return placed[root];
}

Splits::Splits(const Forest &forest, unsigned keyBits) {
  SplitMaker maker(forest, keyBits, *this);
  for (int64_t root : forest.roots)
    roots.push_back(maker.place(root));
}

bool Splits::layOutInPreorder(int64_t mostLeaves) {
  // Children come before their parents, so one pass counts the leaves.
  std::vector<int64_t> counts;
  for (auto [index, row] : llvm::enumerate(rows))
    counts.push_back(
        isLeaf(static_cast<int64_t>(index))
            ? 1
            : std::min(counts[row.below] + counts[row.above], mostLeaves + 1));
  if (llvm::any_of(roots,
                   [&](int64_t root) { return counts[root] > mostLeaves; }))
    return false;

  std::vector<Row> newRows;
  SmallVector<const Forest::Vertex *> newLeaves;
  for (int64_t &root : roots)
    for (SmallVector<int64_t> pending{std::exchange(root, std::ssize(newRows))};
         !pending.empty();) {
      int64_t old = pending.pop_back_val(), own = std::ssize(newRows);
      const Row &row = rows[old];
      if (isLeaf(old)) {
        newRows.push_back({0, std::ssize(newLeaves), own, own});
        newLeaves.push_back(leaves[row.threshold]);
      } else {
        newRows.push_back(
            {row.column, row.threshold, own + 1, own + 2 * counts[row.below]});
        pending.append({row.above, row.below});
      }
    }
  rows = std::move(newRows);
  leaves = std::move(newLeaves);
  return true;
}

Expr integerTable(const Node &n, ArrayRef<int64_t> values, Type type) {
  if (type.isInteger(8))
    return n.vectorOf<int8_t>(llvm::to_vector_of<int8_t>(values), type);
  if (type.isInteger(32))
    return n.vectorOf<int32_t>(llvm::to_vector_of<int32_t>(values), type);
  return n.vectorOf(values, type);
}

} // namespace onnxc::lower
