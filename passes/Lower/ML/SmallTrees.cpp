// Finds the leaves of small trees with no branch and no gather.
//
// The leaves of a tree are numbered from left to right. Each sample keeps the
// leftmost leaf that it can still reach, and sees all tests in preorder:
//
//   if leaf == the test's leftmost leaf and key > threshold:
//     leaf = the leftmost leaf on the test's right side
//
// That is QuickScorer's idea, with a number in place of a bit vector. A leaf's
// number is a byte, and so is a key once it is replaced by its rank among the
// thresholds. So one vector register holds dozens of samples.

#include "passes/Lower/ML/Splits.h"

namespace onnxc::lower {

/// The samples are padded to whole groups of registers.
constexpr int64_t samplesAtOnce = 128;

namespace {

/// The thresholds of each column in order, cut into bands of equal length. A
/// key's rank in a band is the number of the band's thresholds that it exceeds.
class Bands {
public:
  explicit Bands(const Splits &splits);

  /// `[bands, samples]` of i8.
  Expr ranksOf(const Node &n, Expr keys) const;
  /// A threshold's band, and its own rank there.
  std::pair<int64_t, int64_t> find(const Splits::Row &test) const {
    int64_t place = places.at({test.column, test.threshold});
    return {place / length, place % length};
  }

private:
  static constexpr int64_t length = 16;
  std::map<std::pair<int64_t, int64_t>, int64_t> places;
  std::vector<int64_t> columns, thresholds;
};

} // namespace

Bands::Bands(const Splits &splits) {
  for (auto [index, row] : llvm::enumerate(splits.rows))
    if (!splits.isLeaf(static_cast<int64_t>(index)))
      places[{row.column, row.threshold}] = 0;
  // A band ends in copies of its last threshold, which change no test.
  auto fillBand = [&] {
    thresholds.resize(columns.size() * length,
                      thresholds.empty() ? 0 : thresholds.back());
  };
  for (auto &[test, place] : places) {
    if (thresholds.size() % length == 0 || columns.back() != test.first) {
      fillBand();
      columns.push_back(test.first);
    }
    place = std::ssize(thresholds);
    thresholds.push_back(test.second);
  }
  fillBand();
}

Expr Bands::ranksOf(const Node &n, Expr keys) const {
  graph::Builder &b = n.b;
  Size count = std::ssize(columns), samples = keys.dim(0),
       padded = ceilDiv(samples, samplesAtOnce) * samplesAtOnce;
  Expr owners = integerTable(n, columns, b.getI64Type()),
       limits = integerTable(n, thresholds, keys.elementType())
                    .reshape({count, length});
  Expr byBand = b.map({count, padded}, [&](Indices i) {
    return keys.read({i[1], owners.read(i[0])}, i[1] < samples);
  });
  return b.map(byBand.shape(), [&](Indices i) {
    Expr key = byBand.read(i);
    return b
        .fold(Combiner::Sum, Size(length),
              [&](Indices k) {
                return (key > limits.read({i[0], k[0]})).cast(b.getI32Type());
              })
        .cast(b.getI8Type());
  });
}

Expr scanSmallTrees(const Node &n, const Splits &splits, Expr keys) {
  graph::Builder &b = n.b;
  Bands bands(splits);
  int64_t trees = std::ssize(splits.roots), mostTests = 0;
  auto endOf = [&](int64_t tree) {
    return tree + 1 < trees ? splits.roots[tree + 1] : std::ssize(splits.rows);
  };
  for (int64_t tree : llvm::seq(trees))
    mostTests = std::max(mostTests, (endOf(tree) - splits.roots[tree]) / 2);

  // A shorter tree ends in tests that lead from the first leaf to the same.
  std::vector<int64_t> bandOfTest(trees * mostTests);
  enum : uint8_t { Rank, From, To, Fields };
  std::vector<int64_t> tests(trees * mostTests * Fields);
  for (int64_t tree : llvm::seq(trees)) {
    int64_t test = tree * mostTests, leaf = 0;
    for (int64_t index : llvm::seq(splits.roots[tree], endOf(tree))) {
      if (splits.isLeaf(index)) {
        ++leaf;
        continue;
      }
      const Splits::Row &row = splits.rows[index];
      std::tie(bandOfTest[test], tests[test * Fields + Rank]) = bands.find(row);
      tests[test * Fields + From] = leaf;
      tests[test++ * Fields + To] = leaf + (row.above - index) / 2;
    }
  }

  Type byte = b.getI8Type();
  Expr ranks = bands.ranksOf(n, keys),
       bandTable = integerTable(n, bandOfTest, b.getI32Type())
                       .reshape({trees, mostTests}),
       testTable = integerTable(n, tests, byte)
                       .reshape({trees, mostTests, int64_t{Fields}});
  return b.map({trees, ranks.dim(1)}, [&](Indices i) {
    return b
        .iterate(
            mostTests, b.filled(byte, Size(0)),
            [&](Expr test, Expr leaf) {
              auto field = [&](int64_t which) {
                return testTable.read({i[0], test, b.index(which)});
              };
              Expr rank = ranks.read(
                  {bandTable.read({i[0], test}).cast(b.getI64Type()), i[1]});
              return select(equal(leaf, field(From)) & (rank > field(Rank)),
                            field(To), leaf);
            })
        .bitcast(b.getIntegerType(8, /*isSigned=*/false));
  });
}

} // namespace onnxc::lower
