// A forest runs in two steps: it finds the leaf that each sample reaches in
// each tree, and then combines the votes of those leaves. The first step has
// three forms:
//
//   a few samples               a vector of trees is walked at once
//   many samples, large trees   a vector of samples walks down one tree
//   many samples, small trees   all tests are made: see SmallTrees.cpp

#include "passes/Lower/Families.h"
#include "passes/Lower/ML/Splits.h"

namespace onnxc::lower {

namespace {

/// In the body of a map: the number of the leaf that a sample reaches in a
/// tree.
using LeafFinder = function_ref<Expr(Expr sample, Expr tree)>;

/// The votes of the leaves, as tables.
class Ballots {
public:
  Ballots(const Node &n, const Forest &forest, const Splits &splits,
          bool isInPreorder, Combiner combiner, Type type);

  /// `[samples, targets]`
  Expr count(const Size &samples, LeafFinder leafOf) const;
  /// The same for at most `limit` samples, with vectors that go across trees.
  Expr countForFew(const Size &samples, int64_t limit, LeafFinder leafOf) const;

private:
  void shareEqualBallots(const Node &n, std::vector<double> &table,
                         int64_t width);
  void groupTreesByTarget(const Node &n, const Splits &splits,
                          ArrayRef<int64_t> targetOfLeaf);

  graph::Builder &b;
  Combiner combiner;
  double none;
  int64_t trees, targets;
  /// `[leaves, width]`. Forests have a vote for each class in each leaf.
  /// Boosted trees have one vote, and then `owners` has its target.
  Expr weights, owners;
  /// If leaves share the rows of `weights`: the row of each.
  Expr ballotOfLeaf;
  /// If each tree votes for one target: `[most, targets]` trees, and then -1.
  Expr voters;
};

} // namespace

/// In a preorder, the first leaf of a tree follows from the rows before it.
static int64_t firstLeafOf(const Splits &splits, int64_t tree) {
  return tree < std::ssize(splits.roots) ? (splits.roots[tree] + tree) / 2
                                         : std::ssize(splits.leaves);
}

Ballots::Ballots(const Node &n, const Forest &forest, const Splits &splits,
                 bool isInPreorder, Combiner combiner, Type type)
    : b(n.b), combiner(combiner),
      none(std::get<double>(graph::identityOf(combiner, type))),
      trees(std::ssize(splits.roots)), targets(forest.targets) {
  ArrayRef<const Forest::Vertex *> leaves = splits.leaves;
  bool isSparse =
      targets == 1 || llvm::all_of(leaves, [](const Forest::Vertex *leaf) {
        return leaf->votes.size() <= 1;
      });
  // Whole vectors are added faster than a vector and a rest.
  constexpr int64_t vector = 8;
  int64_t width =
      isSparse ? 1 : llvm::divideCeilSigned(targets, vector) * vector;
  if (targets <= vector / 2 && !isSparse)
    width = targets;
  // The table stays in proportion to the file.
  int64_t most = 1 << 24;
  for (const Forest::Vertex &vertex : forest.vertices)
    most += 1024 * (std::ssize(vertex.votes) + 1);
  if (width * std::ssize(leaves) > std::min(most, maxDimension / 8))
    unsupported("its {0} leaves for {1} targets are too many", leaves.size(),
                targets);

  std::vector<double> table(leaves.size() * width, none);
  std::vector<int64_t> targetOfLeaf(leaves.size());
  for (auto [number, leaf] : llvm::enumerate(leaves))
    for (auto [target, weight] : leaf->votes) {
      if (target < 0 || target >= targets)
        invalid("a leaf votes for target {0} of {1}", target, targets);
      targetOfLeaf[number] = target;
      double &total = table[number * width + (isSparse ? 0 : target)];
      total = combiner == Combiner::Sum   ? total + weight
              : combiner == Combiner::Min ? std::min(total, weight)
                                          : std::max(total, weight);
    }
  if (width > 1)
    shareEqualBallots(n, table, width);
  weights = type.isF64() ? n.vectorOf<double>(table, type)
                         : n.vectorOf<float>(llvm::to_vector_of<float>(table),
                                             b.getF32Type());
  weights = weights.reshape({std::ssize(table) / width, width});
  if (isSparse && targets > 1) {
    owners = integerTable(n, targetOfLeaf, b.getI32Type());
    if (isInPreorder)
      groupTreesByTarget(n, splits, targetOfLeaf);
  }
}

/// Most leaves of a grown tree are pure, and so vote alike. A table without the
/// repetitions stays in the L1 cache.
void Ballots::shareEqualBallots(const Node &n, std::vector<double> &table,
                                int64_t width) {
  DenseMap<StringRef, int64_t> numbers;
  std::vector<int64_t> numberOfLeaf;
  std::vector<double> distinct;
  for (ArrayRef rest(table); !rest.empty(); rest = rest.drop_front(width)) {
    StringRef bits(reinterpret_cast<const char *>(rest.data()),
                   width * sizeof(double));
    auto [entry, isNew] = numbers.try_emplace(bits, numbers.size());
    if (isNew)
      llvm::append_range(distinct, rest.take_front(width));
    numberOfLeaf.push_back(entry->second);
  }
  if (2 * distinct.size() > table.size())
    return;
  table = std::move(distinct);
  ballotOfLeaf =
      integerTable(n, numberOfLeaf,
                   numbers.size() <= INT8_MAX ? b.getI8Type() : b.getI32Type());
}

void Ballots::groupTreesByTarget(const Node &n, const Splits &splits,
                                 ArrayRef<int64_t> targetOfLeaf) {
  std::map<int64_t, SmallVector<int64_t>> groups;
  int64_t most = 0;
  for (int64_t tree : llvm::seq(trees)) {
    ArrayRef<int64_t> own =
        targetOfLeaf.take_front(firstLeafOf(splits, tree + 1))
            .drop_front(firstLeafOf(splits, tree));
    if (!llvm::all_equal(own))
      return;
    groups[own.front()].push_back(tree);
    most = std::max(most, std::ssize(groups[own.front()]));
  }
  if (most * targets > 4 * trees)
    return;
  std::vector<int64_t> table(targets * most, -1);
  for (const auto &[target, members] : groups)
    for (auto [place, tree] : llvm::enumerate(members))
      table[place * targets + target] = tree;
  voters = integerTable(n, table, b.getI64Type()).reshape({most, targets});
}

Expr Ballots::count(const Size &samples, LeafFinder leafOf) const {
  if (voters)
    return b
        .map({targets, samples},
             [&](Indices i) {
               return b.fold(combiner, voters.dim(0), [&](Indices k) {
                 Expr tree = voters.read({k[0], i[0]});
                 return select(
                     tree >= 0,
                     weights.read({leafOf(i[1], max(tree, 0)), b.index(0)}),
                     none);
               });
             })
        .transposeMatrices();
  return b
      .map({samples, owners ? targets : weights.dim(1)},
           [&](Indices i) {
             return b.fold(combiner, Size(trees), [&](Indices tree) {
               Expr leaf = leafOf(i[0], tree[0]);
               if (ballotOfLeaf)
                 leaf = ballotOfLeaf.read(leaf).cast(b.getI64Type());
               if (!owners)
                 return weights.read({leaf, i[1]});
               return select(
                   equal(owners.read(leaf).cast(b.getI64Type()), i[1]),
                   weights.read({leaf, b.index(0)}), none);
             });
           })
      .slice(1, 0, targets);
}

Expr Ballots::countForFew(const Size &samples, int64_t limit,
                          LeafFinder leafOf) const {
  if (!voters) {
    Expr reached = b.map({min(samples, limit), trees}, [&](Indices i) {
      return leafOf(i[0], i[1]).cast(b.getI32Type());
    });
    return count(samples, [&](Expr sample, Expr tree) {
      return reached.read({sample, tree}).cast(b.getI64Type());
    });
  }
  Expr order = voters.reshape(voters.dim(0) * targets);
  Expr votes = b.map({min(samples, limit), order.dim(0)}, [&](Indices i) {
    Expr tree = order.read(i[1]);
    return select(tree >= 0,
                  weights.read({leafOf(i[0], max(tree, 0)), b.index(0)}), none);
  });
  return b.map({samples, targets}, [&](Indices i) {
    return b.fold(combiner, voters.dim(0), [&](Indices k) {
      return votes.read({i[0], k[0] * targets + i[1]});
    });
  });
}

/// `[samples, 2 * features]`: the two columns of keys of each feature.
static Expr keyColumns(graph::Builder &b, Expr samples) {
  Expr keys = orderedKeys(b, samples.elementType().isF32()
                                 ? samples
                                 : samples.cast(b.getF64Type()));
  int64_t greatest = llvm::maxIntN(keys.elementType().getIntOrFloatBitWidth());
  return b.map({keys.dim(0), keys.dim(1) * 2}, [&](Indices i) {
    Expr key = keys.read({i[0], i[1] / 2});
    return select(equal(i[1] % 2, 1) & equal(key, greatest), -greatest - 1,
                  key);
  });
}

Expr evaluateForest(const Node &n, const Forest &forest, Expr samples,
                    Combiner combiner, Type type) {
  constexpr int64_t manySamples = 24;
  graph::Builder &b = n.b;
  if (forest.roots.empty())
    invalid("it has no trees");
  Expr keys = keyColumns(b, samples);
  Type index = b.getI64Type();
  Splits splits(forest, keys.elementType().getIntOrFloatBitWidth());
  b.require(splits.features, Relation::AtMost, samples.dim(1),
            "its trees use {0} features, and its input has {1}");
  bool areSmall =
      splits.features > 0 && splits.layOutInPreorder(mostLeavesToScan);
  Ballots ballots(n, forest, splits, areSmall, combiner, type);

  std::vector<int64_t> fields;
  for (const Splits::Row &row : splits.rows)
    fields.insert(fields.end(),
                  {row.column, row.threshold, row.below, row.above});
  Size count = samples.dim(0), trees = std::ssize(splits.roots);
  Expr rows = integerTable(n, fields, keys.elementType())
                  .reshape({std::ssize(splits.rows), 4}),
       roots = integerTable(n, splits.roots, index);
  auto walk = [&](Expr sample, Expr tree) {
    auto field = [&](Expr row, Expr which) { return rows.read({row, which}); };
    Expr leaf = b.fixpoint(roots.read(tree), [&](Expr row) {
      if (splits.features == 0)
        return row;
      Expr key = keys.read({sample, field(row, b.index(0)).cast(index)});
      return field(row, (key > field(row, b.index(1))).cast(index) + 2)
          .cast(index);
    });
    return field(leaf, b.index(1)).cast(index);
  };

  auto forFew = [&] { return ballots.countForFew(count, manySamples, walk); };
  auto forMany = [&] {
    Expr reached = areSmall ? scanSmallTrees(n, splits, keys)
                            : b.map({trees, count}, [&](Indices i) {
                                return walk(i[1], i[0]).cast(b.getI32Type());
                              });
    return ballots.count(count, [&](Expr sample, Expr tree) {
      Expr leaf = reached.read({tree, sample}).cast(index);
      return areSmall ? ((roots.read(tree) + tree) >> 1) + leaf : leaf;
    });
  };
  Expr scores = b.ifBelow(count, manySamples, forFew, forMany);
  double none = std::get<double>(graph::identityOf(combiner, type));
  return combiner == Combiner::Sum ? scores
                                   : select(equal(scores, none), 0, scores);
}

} // namespace onnxc::lower
