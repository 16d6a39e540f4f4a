// A vector of trees is walked at once, with no branch. For that, features
// become integers in the same order, and every test becomes `key <= threshold`.
// Each feature has a key for which NaN is the greatest, and one for which it is
// the least, so that missing values need no test of their own either.

#include "passes/Lower/ML/Forest.h"
#include "passes/Lower/Families.h"

namespace onnxc::lower {

using Test = Forest::Test;

namespace {

/// The rows that the kernel walks: one to a cache line's quarter or half.
template <typename Key>
class Splits {
public:
  using Real = std::conditional_t<sizeof(Key) == 4, float, double>;
  struct Row {
    /// Twice the feature, plus one if NaN is least. A leaf has its number as
    /// its threshold, and leads to itself.
    Key column, threshold, below, above;
  };

  explicit Splits(const Forest &forest)
      : forest(forest), placed(forest.vertices.size(), unseen) {
    for (int64_t root : forest.roots)
      roots.push_back(place(root));
  }

  std::vector<Row> rows;
  SmallVector<Key> roots;
  SmallVector<const Forest::Vertex *> leaves;
  int64_t features = 0;

private:
  static constexpr Key unseen = -1, open = -2,
                       greatest = std::numeric_limits<Key>::max();

  /// The greatest key of a number that is at most `limit`, or below it.
  static Key keyUpTo(double limit, bool isStrict) {
    if (std::isnan(limit))
      return -greatest;
    auto real = static_cast<Real>(limit);
    Key bits = real == 0 ? 0 : llvm::bit_cast<Key>(real);
    return (bits < 0 ? bits ^ greatest : bits) -
           (real > limit || (isStrict && real == limit));
  }
  Key add(Row row) {
    rows.push_back(row);
    return static_cast<Key>(rows.size()) - 1;
  }
  Key place(int64_t root);
  Key split(const Forest::Vertex &vertex, Key ifTrue, Key ifFalse);

  const Forest &forest;
  std::vector<Key> placed;
};

} // namespace

template <typename Key>
Key Splits<Key>::split(const Forest::Vertex &vertex, Key ifTrue, Key ifFalse) {
  if (vertex.feature < 0 || vertex.feature >= maxDimension / 2)
    invalid("a node tests the feature {0}", vertex.feature);
  features = std::max(features, vertex.feature + 1);
  Key column = static_cast<Key>(2 * vertex.feature);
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

  Key next = ifFalse;
  for (double value : vertex.values)
    next = add({column, keyUpTo(value, false),
                add({column, keyUpTo(value, true), next, ifTrue}), next});
  return isTrueForNaN ? add({column, greatest - 1, next, ifTrue}) : next;
}

/// Children before their parent, with a stack of its own: trees may be deep.
template <typename Key>
Key Splits<Key>::place(int64_t root) {
  for (SmallVector<int64_t> path{root}; !path.empty();) {
    const Forest::Vertex &vertex = forest.vertices[path.back()];
    Key &own = placed[path.back()];
    if (own >= 0) {
      path.pop_back();
    } else if (vertex.test == Test::Leaf) {
      auto self = static_cast<Key>(rows.size());
      own = add({0, static_cast<Key>(leaves.size()), self, self});
      leaves.push_back(&vertex);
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

/// The leaf that each sample reaches in each tree, and the leaves by number.
template <typename Key>
static std::pair<Expr, SmallVector<const Forest::Vertex *>>
walk(const Node &n, const Forest &forest, Expr keys) {
  graph::Builder &b = n.b;
  Splits<Key> splits(forest);
  b.require(splits.features, Relation::AtMost, keys.dim(1),
            "its trees use {0} features, and its input has {1}");
  Type type = keys.elementType(), index = b.getI64Type();
  constexpr Key greatest = std::numeric_limits<Key>::max();
  Expr columns =
      b.concat(
           {keys.unsqueeze(2),
            select(equal(keys, greatest), -greatest - 1, keys).unsqueeze(2)},
           2)
          .reshape({keys.dim(0), keys.dim(1) * 2});
  Expr rows = n.vectorOf<typename Splits<Key>::Row>(splits.rows, type)
                  .reshape({std::ssize(splits.rows), 4});
  Expr roots = n.vectorOf<Key>(splits.roots, type);
  Expr reached = b.map({keys.dim(0), roots.dim(0)}, [&](Indices i) {
    auto member = [&](Expr row, Expr which) { return rows.read({row, which}); };
    Expr leaf = b.fixpoint(roots.read(i[1]).cast(index), [&](Expr row) {
      if (splits.features == 0)
        return row;
      Expr key = columns.read({i[0], member(row, b.index(0)).cast(index)});
      return member(row, select(key <= member(row, b.index(1)), b.index(2), 3))
          .cast(index);
    });
    return member(leaf, b.index(1)).cast(b.getI32Type());
  });
  return {reached, splits.leaves};
}

Expr evaluateForest(const Node &n, const Forest &forest, Expr samples,
                    Combiner combiner, Type type) {
  graph::Builder &b = n.b;
  if (forest.roots.empty())
    invalid("it has no trees");
  bool isSingle = samples.elementType().isF32();
  Expr keys = orderedKeys(b, isSingle ? samples : samples.cast(b.getF64Type()));
  auto [reached, leaves] = isSingle ? walk<int32_t>(n, forest, keys)
                                    : walk<int64_t>(n, forest, keys);

  // Boosted trees have one vote in each leaf, and forests one for each class.
  bool isSparse = forest.targets > 1 &&
                  llvm::all_of(leaves, [](const Forest::Vertex *leaf) {
                    return leaf->votes.size() <= 1;
                  });
  int64_t width = isSparse ? 1 : forest.targets;
  // The table stays in proportion to the file.
  int64_t most = 1 << 24;
  for (const Forest::Vertex *leaf : leaves)
    most += 1024 * (std::ssize(leaf->votes) + 1);
  if (width * std::ssize(leaves) > std::min(most, maxDimension / 8))
    unsupported("its {0} leaves for {1} targets are too many", leaves.size(),
                width);
  double none = std::get<double>(graph::identityOf(combiner, type));
  std::vector<double> weights(leaves.size() * width, none);
  std::vector<int32_t> targets(leaves.size());
  for (auto [number, leaf] : llvm::enumerate(leaves))
    for (auto [target, weight] : leaf->votes) {
      if (target < 0 || target >= forest.targets)
        invalid("a leaf votes for target {0} of {1}", target, forest.targets);
      targets[number] = static_cast<int32_t>(target);
      double &total = weights[number * width + (isSparse ? 0 : target)];
      total = combiner == Combiner::Sum   ? total + weight
              : combiner == Combiner::Min ? std::min(total, weight)
                                          : std::max(total, weight);
    }
  Expr table = type.isF64()
                   ? n.vectorOf<double>(weights, type)
                   : n.vectorOf<float>(llvm::to_vector_of<float>(weights),
                                       b.getF32Type());
  table = table.reshape({std::ssize(leaves), width});
  Expr owners = n.vectorOf<int32_t>(targets, b.getI32Type());

  Expr scores = b.map(
      {samples.dim(0), forest.targets}, [&, &reached = reached](Indices i) {
        return b.fold(combiner, reached.dim(1), [&](Indices tree) {
          Expr leaf = reached.read({i[0], tree[0]}).cast(b.getI64Type());
          if (!isSparse)
            return table.read({leaf, i[1]});
          return select(equal(owners.read(leaf).cast(b.getI64Type()), i[1]),
                        table.read({leaf, b.index(0)}), none);
        });
      });
  return combiner == Combiner::Sum ? scores
                                   : select(equal(scores, none), 0, scores);
}

} // namespace onnxc::lower
