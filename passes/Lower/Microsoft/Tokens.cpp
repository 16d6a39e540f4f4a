// From text to tokens, and from tokens to hashes and n-grams.

#include "passes/Lower/Microsoft/Microsoft.h"
#include "passes/Lower/Regex.h"

namespace onnxc::lower {

/// Each text becomes a row of its tokens, between marks if it has `mark`, and
/// then padding. If no text has a token, the rows are empty.
static Results lowerTokenizer(Node &n) {
  // The runtime's stack holds a call for each.
  constexpr size_t maxSeparators = 256;
  graph::Builder &b = n.b;
  Expr x = n[0];
  if (x.rank() < 1 || x.rank() > 2)
    invalid("its input has shape {0}, and must be [C] or [N, C]",
            toString(x.shape()));
  SmallVector<StringRef> patterns = n.texts("separators");
  bool separates = !patterns.empty();
  if (patterns.size() > maxSeparators)
    unsupported("more than {0} separators are not implemented", maxSeparators);
  if (!separates)
    patterns = {n.string("tokenexp")};
  if (patterns.size() == 1 && patterns[0] == (separates ? "" : ".")) {
    patterns[0] = "(?s)."; // Each code point is a token.
    separates = false;
  }

  SmallVector<Expr> operands{x};
  for (StringRef pattern : patterns)
    llvm::append_range(operands, automatonFor(n, pattern));
  Shape parameters{std::ssize(patterns), separates ? 1 : 0,
                   n.count("mincharnum")};
  Expr counts =
      b.call(Purity::Run, "count_tokens", operands,
             TensorType::get(x.shape(), b.getI64Type()), parameters)[0];
  Size most = b.countOf(max(counts.flatten().reduce(Combiner::Max, 0), 0),
                        maxDimension);
  Expr tokens =
      b.call(Purity::Run, "tokenize", operands,
             TensorType::get(joined<Size>(x.shape(), most), x.elementType()),
             parameters)[0];

  int64_t marks = n.integer("mark") ? 1 : 0;
  Expr padding = n.constant(n.attribute("pad_value")),
       opening = n.constant(b.getStringAttr("\x02")),
       closing = n.constant(b.getStringAttr("\x03"));
  Size width = most + 2 * marks * min(most, 1);
  return b.map(joined<Size>(x.shape(), width), [&](Indices i) {
    Expr at = i.back() - marks, count = counts.read(i.drop_back());
    Expr isToken = (at >= 0) & (at < min(count, most)),
         other = padding.read({});
    if (marks)
      other = select(at < 0, opening.read({}),
                     select(equal(at, count), closing.read({}), other));
    return select(isToken,
                  tokens.read(joined<Expr>(i.drop_back(), at), isToken), other);
  });
}

static Results lowerMurmurHash3(Node &n) {
  Type input = n[0].elementType(),
       result = n.integer("positive") == 1
                    ? n.b.getIntegerType(32, /*isSigned=*/false)
                    : n.b.getI32Type();
  int64_t seed = static_cast<uint32_t>(n.integer("seed"));
  return n.b.call(isString(input) ? Purity::Run : Purity::Operands, "murmur",
                  n[0], TensorType::get(n[0].shape(), result),
                  {seed, byteWidth(input)})[0];
}

/// The hash of an n-gram is the exclusive or of its tokens, each times a factor
/// of its own. Each head takes that modulo the size of its table.
static Results lowerNGramHashMapping(Node &n) {
  constexpr int64_t maxOrder = 32;
  graph::Builder &b = n.b;
  Expr ids = n[0];
  expectRank(ids, 2);
  int64_t order = n.count("max_ngram_size", 2), before = order - 1,
          heads = n.count("n_head_per_ngram");
  if (order > maxOrder)
    unsupported("n-grams of over {0} tokens are not implemented", maxOrder);
  Size batch = ids.dim(0), length = ids.dim(1);
  Expr factors = n[1].flatten(), sizes = n[2].reshape({before, heads});
  b.require(order, Relation::AtMost, factors.dim(0),
            "it needs {0} multipliers, and has {1}");
  n.requireAll(sizes > 0, "{0} of its vocab_sizes are not positive");
  Expr missing = n[5] ? n.scalar(5)
                      : n.number(ids.elementType(), Size(n.integer("pad_id")));
  Expr all = b.concat({n[3] ? n[3].reshape({batch, before})
                            : missing.broadcastTo({batch, before}),
                       ids},
                      1);
  Expr segments = n[6] ? n[6].reshape(ids.shape()) : Expr();

  SmallVector<Expr> hashes;
  Expr hash = ids * factors.take(0, 0),
       isCut = b.zeros(ids.shape(), b.getI1Type());
  for (int64_t back = 1; back < order; ++back) {
    Expr earlier = all.slice(1, before - back, length);
    if (n[5] && n.integer("reset_on_eos"))
      isCut = isCut | equal(earlier, missing);
    if (segments)
      isCut = isCut | b.map(ids.shape(), [&](Indices i) {
        return logicalNot(
            equal(segments.read({i[0], max(i[1] - back, 0)}),
                  segments.read({i[0], max(i[1] - back + 1, 0)})));
      });
    hash = hash ^ select(isCut, missing, earlier) * factors.take(0, back);
    hashes.push_back(hash.reshape({batch, length, 1, 1}));
  }
  Expr y = n.as("Mod", {b.concat(hashes, 2), sizes})[0];
  if (n[4])
    y = y + n[4].reshape(sizes.shape());
  return {y.reshape({batch, length, before * heads}),
          all.slice(1, length, before)};
}

/// Rules out each token that would repeat an n-gram of its sequence.
static Results lowerNGramRepeatBlock(Node &n) {
  graph::Builder &b = n.b;
  Expr scores = n[1];
  expectRank(n[0], 2);
  expectRank(scores, 2);
  Size batch = scores.dim(0), vocabulary = scores.dim(1), length = n[0].dim(1);
  Expr ids = n[0].reshape({batch, length});
  int64_t before = n.count("ngram_size") - 1;
  Expr places =
      b.map({batch, max(length - before, 0)}, [&](Indices i) {
         Expr repeats = b.fold(Combiner::Min, Size(before), [&](Indices k) {
           return equal(ids.read({i[0], i[1] + k[0]}),
                        ids.read({i[0], k[0] + (length - before)}));
         });
         Expr token = select(repeats, ids.read({i[0], i[1] + before}), 0);
         return select(repeats,
                       i[0] * vocabulary + n.checked(token, vocabulary), -1);
       }).flatten();
  Type type = TensorType::get(places.shape(), scores.elementType());
  return scores.reshape({batch * vocabulary, 1})
      .scatter(places, b.filled(type, -HUGE_VAL))
      .reshape(scores.shape());
}

static constexpr Rule tokenRules[] = {
    {"MurmurHash3", "seed positive", lowerMurmurHash3},
    {"NGramHashMapping", "*", lowerNGramHashMapping},
    {"NGramRepeatBlock", "ngram_size", lowerNGramRepeatBlock},
    {"Tokenizer", "*", lowerTokenizer,
     "Patterns as in RegexFullMatch. The result has an axis for the tokens "
     "even "
     "if the input is empty"},
};
constexpr Family tokenOps{onnx::microsoftDomain, Family::Computes, tokenRules};

} // namespace onnxc::lower
