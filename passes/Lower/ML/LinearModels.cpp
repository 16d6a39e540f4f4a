// Linear models and support vector machines, and what all classifiers share.

#include "passes/Lower/Families.h"

#include <numbers>

namespace onnxc::lower {

Expr asSamples(Expr x) {
  return x.rank() < 2 ? x.flatten().unsqueeze(0)
                      : x.reshape({x.dim(0), product(x.shape().drop_front())});
}

/// By Winitzki's approximation of the inverse of erf. It is good to 0.2%, and
/// is what both ONNX Runtime and the standard's reference compute.
static Expr probit(Expr p) {
  constexpr double a = 0.147;
  Expr x = p * 2 - 1, ln = log((1 - x) * (1 + x)),
       v = ln * 0.5 + 2 / (std::numbers::pi * a);
  Expr magnitude = sqrt(max(sqrt(v * v - ln / a) - v, 0) * 2);
  return select(x < 0, -magnitude, magnitude);
}

Expr transformScores(const Node &n, Expr scores, StringRef transform) {
  if (transform == "SOFTMAX")
    return n.as("Softmax", scores)[0];
  if (transform == "SOFTMAX_ZERO") // Scores of zero stay so.
    return select(
        abs(scores) > 1e-7,
        n.as("Softmax", select(abs(scores) > 1e-7, scores, -HUGE_VAL))[0], 0);
  return transform == "LOGISTIC" ? sigmoid(scores)
         : transform == "PROBIT" ? probit(scores)
                                 : scores;
}

Expr classLabels(const Node &n) {
  Attribute labels = n.firstOf(
      {"classlabels_strings", "classlabels_ints", "classlabels_int64s"});
  if (!labels)
    invalid("it has no class labels");
  return n.constant(labels);
}

Expr bestLabel(const Node &n, Expr scores) {
  Expr labels = classLabels(n);
  n.b.require(scores.dim(1), Relation::AtMost, labels.dim(0),
              "it has {0} scores for {1} labels");
  return n.as("Gather", {labels, n.as("ArgMax", scores,
                                      {n.option("axis", 1),
                                       n.option("keepdims", 0)})[0]})[0];
}

static Expr featuresOf(Node &n) {
  return asSamples(n[0]).cast(n.b.getF32Type());
}

/// A list of floats as a matrix with this many rows.
static Expr matrixOf(Node &n, StringRef name, int64_t rows) {
  ArrayRef<float> values = n.reals(name);
  if (rows < 1 || values.empty() || values.size() % rows != 0)
    invalid("its {0} {1} do not make {2} rows", values.size(), name, rows);
  return n.constant(n.attribute(name))
      .reshape({rows, std::ssize(values) / rows});
}

static Expr timesRows(Node &n, Expr x, Expr rows) {
  return n.as("MatMul", {x, rows.transposeMatrices()})[0];
}

static Expr linearScores(Node &n, int64_t count, StringRef offsets) {
  Expr scores = timesRows(n, featuresOf(n), matrixOf(n, "coefficients", count));
  return n.reals(offsets).empty()
             ? scores
             : scores +
                   n.constant(n.attribute(offsets)).broadcastTo(scores.shape());
}

/// One score for two classes speaks for the second, and against the first.
static Results classify(Node &n, Expr scores) {
  if (scores.dim(1) == 1 && classLabels(n).dim(0) == 2)
    scores = n.b.concat({-scores, scores}, 1);
  return {bestLabel(n, scores),
          transformScores(n, scores, n.string("post_transform"))};
}

static Results lowerLinearClassifier(Node &n) {
  int64_t count = n.reals("intercepts").empty()
                      ? classLabels(n).dim(0).constantTerm()
                      : std::ssize(n.reals("intercepts"));
  return classify(n, linearScores(n, count, "intercepts"));
}

static Results lowerLinearRegressor(Node &n) {
  return transformScores(n, linearScores(n, n.count("targets"), "intercepts"),
                         n.string("post_transform"));
}

//===--- Support vector machines ------------------------------------------===//

/// `[samples, vectors]`
static Expr kernelOf(Node &n, int64_t count) {
  Expr x = featuresOf(n), vectors = matrixOf(n, "support_vectors", count);
  SmallVector<float> parameters(n.reals("kernel_params"));
  parameters.resize(3);
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  StringRef kind = n.string("kernel_type");
  if (kind == "RBF") {
    // Not by a product, whose terms would cancel for a sample near a vector.
    n.b.require(x.dim(1), Relation::Equal, vectors.dim(1),
                "it has {0} features, and its vectors {1}");
    SmallVector<float> byFeature;
    for (int64_t k : llvm::seq(vectors.dim(1).constantTerm()))
      for (int64_t v : llvm::seq(count))
        byFeature.push_back(
            n.reals("support_vectors")[v * vectors.dim(1).constantTerm() + k]);
    Expr columns = n.vectorOf<float>(byFeature, x.elementType())
                       .reshape({vectors.dim(1), count});
    return exp(n.b.map({x.dim(0), count}, [&](Indices i) {
      return n.b.fold(Combiner::Sum, vectors.dim(1), [&](Indices k) {
        Expr gap = x.read({i[0], k[0]}) - columns.read({k[0], i[1]});
        return gap * gap;
      });
    }) * -gamma);
  }
  Expr dots = timesRows(n, x, vectors), shifted = dots * gamma + offset;
  if (kind == "POLY")
    return n.as("Pow", {shifted, n.number(x.elementType(), degree)})[0];
  return kind == "SIGMOID" ? tanh(shifted) : dots;
}

static Results lowerSVMRegressor(Node &n) {
  int64_t count = n.count("n_supports", 0);
  Expr y = count == 0 ? linearScores(n, 1, "rho")
                      : timesRows(n, kernelOf(n, count),
                                  matrixOf(n, "coefficients", 1)) +
                            matrixOf(n, "rho", 1).reshape({});
  if (n.integer("one_class"))
    y = select(y > 0, n.number(y.elementType(), 1.0), -1);
  return transformScores(n, y, n.string("post_transform"));
}

/// Class probabilities from `wins[sample, i, j]`, the chance that i beats j, by
/// the iteration of Wu, Lin and Weng. It stops as early as libsvm's does, since
/// that shows in the third digit.
static Expr couple(Node &n, Expr wins) {
  graph::Builder &b = n.b;
  using Trip = graph::Builder::Trip;
  Size samples = wins.dim(0), classes = wins.dim(1);
  Expr losses = wins.transposeMatrices(), each = b.iota(classes);
  Expr q = select(equal(each.unsqueeze(1), each),
                  (losses * losses).reduce(Combiner::Sum, 2), -losses * wins);
  // How far each entry of Q p is from their common value in the solution.
  auto residual = [&](Expr p) {
    Expr qp = (q * p.unsqueeze(1)).reduce(Combiner::Sum, 2).take(2, 0);
    return (qp * p).reduce(Combiner::Sum, 1) - qp;
  };
  Expr even =
      1 / b.filled(TensorType::get({samples, classes}, wins.elementType()),
                   classes);
  return b.loop(
      max(classes, 100), {}, even, [&](const Size &, ArrayRef<Expr> old) {
        Expr isOpen = abs(residual(old[0])).reduce(Combiner::Max, 1) >=
                      0.005 / classes.bounds().hi;
        Expr swept =
            b.loop(classes, {}, old, [&](const Size &t, ArrayRef<Expr> p) {
              Expr step =
                  residual(p[0]).slice(1, t, 1) / q.take(1, t).slice(1, t, 1);
              return Trip{
                  {(p[0] + select(equal(each, t), step, 0)) / (step + 1)}};
            })[0];
        return Trip{{select(isOpen, swept, old[0])},
                    {},
                    isOpen.reduce(Combiner::Max, 0).reshape({})};
      })[0];
}

/// Each pair of classes has a score, from the vectors of those two.
static Results lowerSVMClassifier(Node &n) {
  graph::Builder &b = n.b;
  int64_t classes = classLabels(n).dim(0).constantTerm(),
          pairs = classes * (classes - 1) / 2;
  if (n.integers("vectors_per_class").empty())
    return classify(n, linearScores(n, classes, "rho"));
  SmallVector<int64_t> starts{0};
  for (int64_t count : boundedList(n, "vectors_per_class", classes, 0))
    starts.push_back(starts.back() + count);
  int64_t vectors = starts.back();
  ArrayRef<float> coefficients = n.reals("coefficients");
  if (pairs == 0 || std::ssize(coefficients) != (classes - 1) * vectors ||
      std::ssize(n.reals("rho")) != pairs)
    invalid("its coefficients and rho do not fit {0} classes and {1} vectors",
            classes, vectors);

  std::vector<float> weights(pairs * vectors);
  for (int64_t i = 0, pair = 0; i < classes; ++i)
    for (int64_t j = i + 1; j < classes; ++j, ++pair)
      for (auto [own, row] : {std::pair(i, j - 1), std::pair(j, i)})
        for (int64_t v = starts[own]; v < starts[own + 1]; ++v)
          weights[pair * vectors + v] = coefficients[row * vectors + v];
  Expr scores = timesRows(n, kernelOf(n, vectors),
                          n.vectorOf<float>(weights, b.getF32Type())
                              .reshape({pairs, vectors})) +
                n.constant(n.attribute("rho"));
  // From what each pair gives its first class, to what i gets against j.
  auto betweenClasses = [&](Expr shares) {
    return b.map({scores.dim(0), classes, classes}, [&](Indices i) {
      Expr first = min(i[1], i[2]), second = max(i[1], i[2]);
      Expr share = shares.read(
          {i[0], first * (2 * classes - 3 - first) / 2 + second - 1},
          first < second);
      return select(i[1] > i[2], 1 - share, share);
    });
  };
  Expr labels = bestLabel(n, betweenClasses((scores > 0).cast(b.getF32Type()))
                                 .reduce(Combiner::Sum, 2)
                                 .take(2, 0));

  if (!n.reals("prob_a").empty()) {
    Expr chance =
        sigmoid(-(scores * matrixOf(n, "prob_a", pairs).reshape(Size(pairs)) +
                  matrixOf(n, "prob_b", pairs).reshape(Size(pairs))));
    scores = couple(n, betweenClasses(min(max(chance, 1e-7), 1 - 1e-7)));
  } else if (classes == 2) {
    scores = b.concat({-scores, scores}, 1);
  }
  return {labels, transformScores(n, scores, n.string("post_transform"))};
}

static constexpr StringLiteral modelAttributes =
    "post_transform=SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT "
    "kernel_type=POLY|RBF|SIGMOID *";
static constexpr Rule linearModelRules[] = {
    {"LinearClassifier", modelAttributes, lowerLinearClassifier},
    {"LinearRegressor", modelAttributes, lowerLinearRegressor},
    {"SVMClassifier", modelAttributes, lowerSVMClassifier},
    {"SVMRegressor", modelAttributes, lowerSVMRegressor},
};
constexpr Family linearModelOps{onnx::mlDomain, Family::Moves,
                                linearModelRules};

} // namespace onnxc::lower
