// Reads the attributes of the tree ensembles into a Forest.

#include "passes/Lower/Families.h"
#include "passes/Lower/ML/Forest.h"

namespace onnxc::lower {

/// The numbers of a list, which may also be given as a tensor, for more digits.
static SmallVector<double> numbersOf(Node &n, StringRef name) {
  Attribute list = n.firstOf({name, (name + "_as_tensor").str()});
  if (!list)
    return {};
  if (isa<DenseF32ArrayAttr>(list))
    return llvm::to_vector_of<double>(n.reals(name));
  auto elements = graph::evaluate(n.constant(list), INT64_MAX)
                      .value_or(SmallVector<graph::Number>());
  return llvm::map_to_vector(elements, [](const graph::Number &element) {
    const auto *size = std::get_if<Size>(&element);
    return size ? size->bounds().lo : std::get<double>(element);
  });
}

static SmallVector<double> numbersOf(Node &n, StringRef name, size_t count) {
  SmallVector<double> numbers = numbersOf(n, name);
  if (numbers.size() != count)
    invalid("its attribute '{0}' has {1} entries, and needs {2}", name,
            numbers.size(), count);
  return numbers;
}

/// Tests with their features, and no children yet.
static Forest readTests(Node &n, ArrayRef<Forest::Test> tests,
                        StringRef values) {
  size_t count = tests.size();
  SmallVector<int64_t> tracks(n.integers("nodes_missing_value_tracks_true"));
  tracks.resize(count);
  Forest forest;
  for (auto [test, feature, value, isTrue] :
       llvm::zip(tests, n.list("nodes_featureids", count, 0),
                 numbersOf(n, values, count), tracks))
    forest.vertices.push_back({.test = test,
                               .feature = feature,
                               .values = {value},
                               .isTrueForNaN = isTrue != 0});
  return forest;
}

static Expr aggregate(Node &n, const Forest &forest, StringRef function,
                      Type type) {
  Combiner combiner = function == "MIN"   ? Combiner::Min
                      : function == "MAX" ? Combiner::Max
                                          : Combiner::Sum;
  Expr scores = evaluateForest(n, forest, asSamples(n[0]), combiner, type);
  return function == "AVERAGE" ? scores / std::ssize(forest.roots) : scores;
}

static Results lowerTreeEnsemble(Node &n) {
  auto tests =
      llvm::map_to_vector(numbersOf(n, "nodes_modes"), [](double mode) {
        if (!(mode >= 0) || mode >= llvm::to_underlying(Forest::Test::Leaf))
          invalid("a node has the mode {0}", mode);
        return static_cast<Forest::Test>(static_cast<int>(mode));
      });
  Forest forest = readTests(n, tests, "nodes_splits");
  ArrayRef<int64_t> targets = n.integers("leaf_targetids");
  for (auto [target, weight] :
       llvm::zip(targets, numbersOf(n, "leaf_weights", targets.size())))
    forest.vertices.push_back({.votes = {{target, weight}}});
  forest.targets = n.count("n_targets");

  size_t count = tests.size();
  auto vertexOf = [&](int64_t index, bool isLeaf) {
    if (index < 0 ||
        std::cmp_greater_equal(index, isLeaf ? targets.size() : count))
      invalid("it has no {0} {1}", isLeaf ? "leaf" : "node", index);
    return isLeaf ? index + std::ssize(tests) : index;
  };
  // Each set of members ends with NaN.
  SmallVector<double> members = numbersOf(n, "membership_values");
  ArrayRef<double> unread = members;
  for (auto [vertex, yes, yesIsLeaf, no, noIsLeaf] :
       llvm::zip(forest.vertices, n.list("nodes_truenodeids", count, 0),
                 n.list("nodes_trueleafs", count, 0),
                 n.list("nodes_falsenodeids", count, 0),
                 n.list("nodes_falseleafs", count, 0))) {
    vertex.ifTrue = vertexOf(yes, yesIsLeaf != 0);
    vertex.ifFalse = vertexOf(no, noIsLeaf != 0);
    if (vertex.test == Forest::Test::Member) {
      vertex.values = llvm::to_vector(
          unread.take_until([](double value) { return std::isnan(value); }));
      unread =
          unread.drop_front(std::min(vertex.values.size() + 1, unread.size()));
    }
  }
  for (int64_t root : n.integers("tree_roots"))
    forest.roots.push_back(vertexOf(root, false));

  constexpr StringLiteral functions[] = {"AVERAGE", "SUM", "MIN", "MAX"};
  constexpr StringLiteral transforms[] = {"NONE", "SOFTMAX", "LOGISTIC",
                                          "SOFTMAX_ZERO", "PROBIT"};
  return transformScores(n,
                         aggregate(n, forest,
                                   functions[n.integer("aggregate_function")],
                                   n[0].elementType()),
                         transforms[n.integer("post_transform")]);
}

/// The older ops name a node by its tree and its number there, and list the
/// votes apart, under a prefix. A tree's first node is its root.
static Forest readNamedNodes(Node &n, StringRef prefix, int64_t targets) {
  static constexpr StringLiteral modes[] = {
      "BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
      "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  auto tests = llvm::map_to_vector(n.texts("nodes_modes"), [](StringRef mode) {
    if (!llvm::is_contained(modes, mode))
      invalid("a node has the mode '{0}'", mode);
    return static_cast<Forest::Test>(llvm::find(modes, mode) - modes);
  });
  Forest forest = readTests(n, tests, "nodes_values");
  forest.targets = targets;

  size_t count = tests.size();
  SmallVector<int64_t> trees = n.list("nodes_treeids", count, 0);
  std::map<int64_t, std::map<int64_t, int64_t>> named;
  for (auto [index, tree, node] :
       llvm::enumerate(trees, n.list("nodes_nodeids", count, 0))) {
    if (!named.contains(tree))
      forest.roots.push_back(static_cast<int64_t>(index));
    named[tree][node] = static_cast<int64_t>(index);
  }
  auto vertexOf = [&](int64_t tree, int64_t node) {
    auto found = named[tree].find(node);
    if (found == named[tree].end())
      invalid("its tree {0} has no node {1}", tree, node);
    return found->second;
  };
  for (auto [vertex, tree, yes, no] :
       llvm::zip(forest.vertices, trees, n.list("nodes_truenodeids", count, 0),
                 n.list("nodes_falsenodeids", count, 0)))
    if (vertex.test != Forest::Test::Leaf) {
      vertex.ifTrue = vertexOf(tree, yes);
      vertex.ifFalse = vertexOf(tree, no);
    }

  SmallVector<double> weights = numbersOf(n, (prefix + "weights").str());
  auto votes = [&](StringRef name) {
    return n.list((prefix + name).str(), weights.size(), 0);
  };
  for (auto [tree, node, target, weight] :
       llvm::zip(votes("treeids"), votes("nodeids"), votes("ids"), weights))
    forest.vertices[vertexOf(tree, node)].votes.push_back({target, weight});
  return forest;
}

static Expr withBase(Node &n, Expr scores, ArrayRef<double> base) {
  return base.empty() ? scores
                      : scores + n.vectorOf(base, n.b.getF64Type())
                                     .cast(scores.elementType())
                                     .broadcastTo(scores.shape());
}

static Results lowerTreeEnsembleRegressor(Node &n) {
  Forest forest = readNamedNodes(n, "target_", n.count("n_targets"));
  // For a classifier's `decision_path`, skl2onnx has each leaf vote its number
  // once for every class, and means it once.
  if (forest.targets == 1)
    for (Forest::Vertex &vertex : forest.vertices)
      vertex.votes.truncate(std::min<size_t>(vertex.votes.size(), 1));
  Expr scores = aggregate(n, forest, n.string("aggregate_function"),
                          n[0].elementType().isF64() ? n[0].elementType()
                                                     : n.b.getF32Type());
  return transformScores(n, withBase(n, scores, numbersOf(n, "base_values")),
                         n.string("post_transform"))
      .cast(n.b.getF32Type());
}

/// Trees for two classes may vote for only one. Their sum then speaks for the
/// second: as its probability if no vote is negative and nothing follows, and
/// else as a margin.
static Results lowerTreeEnsembleClassifier(Node &n) {
  int64_t classes = classLabels(n).dim(0).constantTerm();
  Forest forest = readNamedNodes(n, "class_", classes);
  SmallVector<double> base = numbersOf(n, "base_values");
  bool hasOneScore = classes == 2 && llvm::all_equal(n.integers("class_ids"));
  bool isProbability = n.string("post_transform") == "NONE";
  if (hasOneScore) {
    forest.targets = 1;
    for (Forest::Vertex &vertex : forest.vertices)
      for (Forest::Vote &vote : vertex.votes) {
        vote.target = 0;
        isProbability &= vote.weight >= 0;
      }
  }
  Expr scores = aggregate(n, forest, "SUM",
                          n[0].elementType().isF64() ? n[0].elementType()
                                                     : n.b.getF32Type());
  scores = withBase(n, scores,
                    ArrayRef(base).take_back(hasOneScore ? 1 : base.size()));
  if (hasOneScore)
    scores = n.b.concat({isProbability ? 1 - scores : -scores, scores}, 1);
  return {bestLabel(n, scores),
          transformScores(n, scores, n.string("post_transform"))
              .cast(n.b.getF32Type())};
}

static constexpr StringLiteral namedTreeAttributes =
    "post_transform=SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT "
    "aggregate_function=AVERAGE|MIN|MAX *";
static constexpr Rule treeRules[] = {
    {"TreeEnsemble", "aggregate_function=0|2|3 post_transform=1|2|3|4 *",
     lowerTreeEnsemble},
    {"TreeEnsembleClassifier", namedTreeAttributes,
     lowerTreeEnsembleClassifier},
    {"TreeEnsembleRegressor", namedTreeAttributes, lowerTreeEnsembleRegressor},
};
constexpr Family treeOps{onnx::mlDomain, Family::Computes, treeRules};

} // namespace onnxc::lower
