// Einsum, as a chain of matrix products from left to right.

#include "passes/Lower/Families.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::lower {

/// A letter, or for an axis of the ellipsis its place from the end: -1, -2, ...
using Labels = SmallVector<int64_t>;

namespace {
struct Term {
  Expr x;
  Labels labels;

  int64_t axisOf(int64_t label) const {
    return llvm::find(labels, label) - labels.begin();
  }
  bool has(int64_t label) const { return llvm::is_contained(labels, label); }
  Expr inOrder(ArrayRef<int64_t> order) const {
    return x.transpose(llvm::map_to_vector(
        order, [&](int64_t label) { return axisOf(label); }));
  }
};
} // namespace

/// The ellipsis stands for `spare(the number of letters)` axes.
static Labels parseLabels(StringRef text,
                          function_ref<int64_t(int64_t)> spare) {
  auto [before, after] = text.split("...");
  if (!llvm::all_of(before, llvm::isAlpha) ||
      !llvm::all_of(after, llvm::isAlpha))
    invalid("its equation has the term '{0}'", text);
  Labels labels(before.begin(), before.end());
  if (text.contains("..."))
    llvm::append_range(
        labels, axesBetween(-spare(std::ssize(before) + std::ssize(after)), 0));
  llvm::append_range(labels, after);
  return labels;
}

/// Of a label that a term has twice, only the diagonal counts.
static Term takeDiagonals(graph::Builder &b, const Term &term) {
  Term result;
  Shape shape;
  for (auto [label, size] : llvm::zip(term.labels, term.x.shape())) {
    if (!result.has(label)) {
      result.labels.push_back(label);
      shape.push_back(size);
    }
    b.require(size, Relation::Equal, shape[result.axisOf(label)],
              "a diagonal cannot have the sides {0} and {1}");
  }
  if (result.labels == term.labels)
    return term;
  result.x = b.map(shape, [&](Indices i) {
    return term.x.read(llvm::map_to_vector(
        term.labels, [&](int64_t label) { return i[result.axisOf(label)]; }));
  });
  return result;
}

static Term sumUnless(const Term &term, function_ref<bool(int64_t)> isNeeded) {
  Axes summed, kept;
  for (auto [axis, label] : llvm::enumerate(term.labels))
    (isNeeded(label) ? kept : summed).push_back(static_cast<int64_t>(axis));
  return {
      term.x.reduce(Combiner::Sum, summed).reshape(pick(term.x.shape(), kept)),
      pick(term.labels, kept)};
}

static Term contract(graph::Builder &b, Term left, Term right,
                     function_ref<bool(int64_t)> isNeeded) {
  left = sumUnless(
      left, [&](int64_t label) { return isNeeded(label) || right.has(label); });
  right = sumUnless(
      right, [&](int64_t label) { return isNeeded(label) || left.has(label); });
  Labels batch, rows, depth, columns;
  for (int64_t label : left.labels)
    (!right.has(label) ? rows
     : isNeeded(label) ? batch
                       : depth)
        .push_back(label);
  for (int64_t label : right.labels)
    if (!left.has(label))
      columns.push_back(label);

  auto sizesOf = [&](ArrayRef<int64_t> labels) {
    return llvm::map_to_vector(labels, [&](int64_t label) {
      auto sizeIn = [&](const Term &term) {
        return term.has(label) ? term.x.dim(term.axisOf(label)) : 1;
      };
      return b.broadcastShapes(sizeIn(left), sizeIn(right))[0];
    });
  };
  auto matrices = [&](const Term &term, ArrayRef<int64_t> first,
                      ArrayRef<int64_t> second) {
    Labels order = joined<int64_t>(batch, first, second);
    return term.inOrder(order)
        .broadcastTo(sizesOf(order))
        .reshape(joined<Size>(sizesOf(batch), {product(sizesOf(first)),
                                               product(sizesOf(second))}));
  };
  Expr lhs = matrices(left, rows, depth), rhs = matrices(right, depth, columns);
  Labels labels = joined<int64_t>(batch, rows, columns);
  return {
      (depth.empty() ? lhs * rhs : lhs.matmul(rhs)).reshape(sizesOf(labels)),
      labels};
}

static Results lowerEinsum(Node &n) {
  std::string equation = n.string("equation").str();
  std::erase(equation, ' ');
  auto [sources, target] = StringRef(equation).split("->");
  auto texts = llvm::to_vector(llvm::split(sources, ','));
  texts.resize(std::max<size_t>(texts.size(), 1));
  if (texts.size() != n.inputs.size())
    invalid("its equation has {0} terms for {1} inputs", texts.size(),
            n.inputs.size());

  SmallVector<Term> terms;
  std::map<int64_t, int> counts;
  for (auto [text, x] : llvm::zip(texts, n.inputs)) {
    Term term{x, parseLabels(text, [&, &x = x](int64_t letters) {
                return x.rank() - letters;
              })};
    if (std::ssize(term.labels) != x.rank())
      invalid("the term '{0}' does not fit the shape {1}", text,
              toString(x.shape()));
    for (int64_t label : term.labels)
      ++counts[label];
    terms.push_back(takeDiagonals(n.b, term));
  }

  Labels result;
  int64_t ellipsis = counts.empty() ? 0 : -counts.begin()->first;
  if (StringRef(equation).contains("->"))
    result = parseLabels(target, [&](int64_t) { return ellipsis; });
  else
    for (auto [label, count] : counts)
      if (label < 0 || count == 1)
        result.push_back(label);
  for (int64_t label : result)
    if (!counts.contains(label) || llvm::count(result, label) > 1)
      invalid("its result '{0}' repeats a letter, or has one that no input has",
              target);

  Term total = terms.front();
  for (size_t k = 1; k < terms.size(); ++k)
    total = contract(n.b, total, terms[k], [&](int64_t label) {
      return llvm::is_contained(result, label) ||
             llvm::any_of(llvm::drop_begin(terms, k + 1),
                          [&](const Term &later) { return later.has(label); });
    });
  return sumUnless(
             total,
             [&](int64_t label) { return llvm::is_contained(result, label); })
      .inOrder(result);
}

static constexpr Rule einsumRules[] = {{"Einsum", "equation", lowerEinsum}};
constexpr Family einsumOps{"", Family::Computes, einsumRules};

} // namespace onnxc::lower
