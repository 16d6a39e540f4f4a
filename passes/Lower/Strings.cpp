// Ops on strings. Those that need the text call the runtime; the others work on
// the strings' numbers.

#include "passes/Lower/Families.h"
#include "passes/Lower/Regex.h"
#include "passes/Lower/RegexSyntax.h"

namespace onnxc::lower {

static Results lowerStringConcat(Node &n) {
  Shape shape = n.b.broadcastShapes(n[0].shape(), n[1].shape());
  Expr first = n[0].broadcastTo(shape);
  return n.b.call(Purity::Run, "append", {first, n[1].broadcastTo(shape)},
                  typeOf(first))[0];
}

static Results lowerStringSplit(Node &n) {
  Expr x = n[0], delimiter = n.constant(n.attribute("delimiter")
                                            ? n.attribute("delimiter")
                                            : n.b.getStringAttr(""));
  Size limit = n.attribute("maxsplit") ? n.integer("maxsplit") : -1;
  Expr counts =
      n.b.call(Purity::Run, "count_parts", {x, delimiter},
               TensorType::get(x.shape(), n.b.getI64Type()), limit)[0];
  Size width = n.b.countOf(max(counts.flatten().reduce(Combiner::Max, 0), 0),
                           static_cast<int64_t>(maxElements));
  return {
      n.b.call(Purity::Run, "split", {x, delimiter},
               TensorType::get(joined<Size>(x.shape(), width), x.elementType()),
               limit)[0],
      counts};
}

/// Several letters may fold to one, as Σ and ς do to σ. Its capital is the one
/// at the usual distance, or else the nearest.
static std::map<int32_t, int32_t> caseChanges(bool toUpper) {
  std::map<int32_t, int32_t> capitals, changes;
  for (auto [letter, folded] : regex::caseFoldings()) {
    auto oddness = [&, folded = folded](int32_t capital) {
      return folded - capital == 'a' - 'A' ? 0 : std::abs(folded - capital);
    };
    int32_t &capital = capitals.try_emplace(folded, letter).first->second;
    capital = oddness(letter) < oddness(capital) ? letter : capital;
  }
  for (auto [folded, capital] : capitals)
    if (!toUpper)
      changes[capital] = folded;
    else if (folded != U'ß') // Its capital is not in general use.
      changes[folded] = capital;
  for (auto [letter, folded] : regex::caseFoldings())
    if (toUpper && capitals[folded] != letter)
      changes[letter] = capitals[folded];
  return changes;
}

static Expr changeCase(Node &n, Expr x, bool toUpper) {
  std::map<int32_t, int32_t> changes = caseChanges(toUpper);
  auto column = [&](auto range) {
    return n.vectorOf<int32_t>(llvm::to_vector_of<int32_t>(range),
                               n.b.getI32Type());
  };
  return n.b.call(Purity::Run, "translate",
                  {x, column(llvm::make_first_range(changes)),
                   column(llvm::make_second_range(changes))},
                  typeOf(x))[0];
}

static Results lowerStringNormalizer(Node &n) {
  if (n[0].rank() < 1 || n[0].rank() > 2)
    invalid("its input has shape {0}, and must be [C] or [1, C]",
            toString(n[0].shape()));
  Expr x = n[0].reshape(n[0].dim(-1));
  if (Attribute list = n.firstOf({"stopwords"})) {
    auto plain = [&](Expr words) {
      return n.integer("is_case_sensitive")
                 ? words
                 : changeCase(n, words, /*toUpper=*/false);
    };
    Expr isStopped = equal(plain(x).unsqueeze(1), plain(n.constant(list)))
                         .reduce(Combiner::Max, 1)
                         .flatten();
    x = n.as("Gather", {x, positionsOfSet(n.b, logicalNot(isStopped))})[0];
  }
  if (n.string("case_change_action") != "NONE")
    x = changeCase(n, x, n.string("case_change_action") == "UPPER");
  // With no word left, it gives an empty one.
  x = n.b.pad(x, Size(0), max(x.dim(0), 1));
  return n[0].rank() == 2 ? x.unsqueeze(0) : x;
}

static Results lowerRegexFullMatch(Node &n) {
  StringRef pattern = n.attribute("pattern") ? n.string("pattern") : "";
  return n.b.call(Purity::Run, "match",
                  joined<Expr>(n[0], automatonFor(n, pattern)),
                  TensorType::get(n[0].shape(), n.b.getI1Type()))[0];
}

namespace {
/// The n-grams of a pool and all their beginnings, as a trie.
struct Grams {
  Grams(Node &n, Attribute pool);

  /// A gram is its position here. Its key is `(its beginning + 1) * tokenCount
  /// + its last token`, where a token is its last position in the pool.
  SmallVector<int64_t> keys;
  /// Where each is counted, or -1 if it only begins others.
  SmallVector<int64_t> columns;
  int64_t tokenCount, longest = 0;
};
} // namespace

Grams::Grams(Node &n, Attribute pool) {
  SmallVector<int64_t> words = keysOf(n, pool);
  tokenCount = std::ssize(words);
  std::map<int64_t, int64_t> tokens, positions;
  for (auto [position, word] : llvm::enumerate(words))
    tokens[word] = static_cast<int64_t>(position);

  ArrayRef<int64_t> starts = n.integers("ngram_counts"),
                    indexes = n.integers("ngram_indexes");
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    int64_t first = starts[length - 1],
            end = length < std::ssize(starts) ? starts[length] : tokenCount;
    if (first < 0 || first > end || end > tokenCount ||
        (end - first) % length != 0 ||
        (end - first) / length > std::ssize(indexes))
      invalid("its ngram_counts and ngram_indexes do not fit its pool");
    for (; first < end; first += length, indexes = indexes.drop_front()) {
      int64_t gram = -1;
      for (int64_t word : ArrayRef(words).slice(first, length)) {
        auto [entry, isNew] = positions.try_emplace(
            (gram + 1) * tokenCount + tokens[word], keys.size());
        if (isNew) {
          keys.push_back(entry->first);
          columns.push_back(-1);
        }
        gram = entry->second;
      }
      columns[gram] = indexes.front();
      longest = length;
    }
  }
}

/// Extends the grams at every position and for every skip by a token at a time.
static Results lowerTfIdfVectorizer(Node &n) {
  graph::Builder &b = n.b;
  Attribute pool = n.firstOf(
      {isString(n[0].elementType()) ? "pool_strings" : "pool_int64s"});
  ArrayRef<int64_t> indexes = n.integers("ngram_indexes");
  if (!pool || indexes.empty() || *llvm::min_element(indexes) < 0 ||
      *llvm::max_element(indexes) >= maxDimension)
    invalid("it needs a pool of its input's type, and ngram_indexes that are "
            "in range");
  Grams trie(n, pool);
  Expr tokens =
      lookUp(n, n[0].rank() < 2 ? n[0].flatten().unsqueeze(0) : n[0], pool);
  expectRank(tokens, 2);
  Size batch = tokens.dim(0), length = tokens.dim(1),
       width = *llvm::max_element(indexes) + 1;
  Size skips = min(n.count("max_skip_count", 0) + 1, max(length, 1));

  Type index = b.getI64Type();
  Expr counts = b.zeros({batch * width, 1}, b.getF32Type()), grams;
  for (int64_t size = 1;
       size <= std::min(trie.longest, n.count("max_gram_length")); ++size) {
    Expr keys = b.map({batch, size == 1 ? 1 : skips, length}, [&](Indices i) {
      Expr at = i[2] + (i[1] + 1) * (size - 1),
           token = tokens.read({i[0], at}, at < length);
      if (size == 1)
        return token;
      Expr start = grams.read({i[0], size == 2 ? b.index(0) : i[1], i[2]});
      return select((at < length) & (token >= 0) & (start >= 0),
                    (start + 1) * trie.tokenCount + token, -1);
    });
    grams = lookUpKeys(n, keys, trie.keys);
    if (size < n.count("min_gram_length"))
      continue;
    Expr columns = readTable(n, n.vectorOf<int64_t>(trie.columns, index), grams,
                             n.number(index, Size(-1)));
    Expr rows = select(columns < 0, -1,
                       columns + (b.iota(batch) * width).reshape({batch, 1, 1}))
                    .flatten();
    counts = counts.scatter(
        rows, b.filled(TensorType::get(rows.shape(), b.getF32Type()), 1.0),
        Combiner::Sum);
  }

  Expr y = counts.reshape(n[0].rank() < 2 ? Shape{width} : Shape{batch, width});
  if (n.string("mode") == "IDF")
    y = min(y, 1);
  if (n.string("mode") == "TF" || n.reals("weights").empty())
    return y;
  return y * n.constant(n.attribute("weights")).reshape(width);
}

static constexpr Rule stringRules[] = {
    {"RegexFullMatch", "pattern", lowerRegexFullMatch,
     "No Unicode properties (`\\p`) or `\\C`"},
    {"StringConcat", "", lowerStringConcat},
    {"StringNormalizer", "case_change_action=LOWER|UPPER *",
     lowerStringNormalizer,
     "Case changes one code point at a time, by Unicode's simple folding, in "
     "any `locale`"},
    {"StringSplit", "delimiter maxsplit", lowerStringSplit,
     "With no delimiter, only ASCII's white space splits"},
    {"TfIdfVectorizer", "mode=TF|IDF|TFIDF *", lowerTfIdfVectorizer},
};
constexpr Family stringOps{"", Family::Moves, stringRules};

} // namespace onnxc::lower
