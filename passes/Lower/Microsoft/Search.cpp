// Each trip of the loop calls the decoder, and adds a token to every row. The
// rules that forbid tokens, and the bookkeeping of beams, are routines: see
// lib/Runtime/Search.c.

#include "passes/Lower/Microsoft/SearchedModel.h"

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

namespace {

/// What a search carries from one token to the next, besides the caches.
enum Carried : uint8_t {
  /// `[rows, max_length]`, filled up with padding, and the number of tokens.
  Sequences,
  Length,
  /// For each row, the row of the last step that it goes on from.
  Origins,
  /// For each item of the batch, whether it has ended.
  Done,
  /// The rest is for beams. The sum of each row's log-probabilities:
  Sums,
  /// The best sequences that have ended, `[batch, beams, max_length]`, their
  /// scores, and how many each item has.
  Ended,
  EndedScores,
  EndedCounts,
};

class Search {
public:
  Search(onnx::NodeOp node, Node &n, SubgraphCaller call);
  Results lower();

private:
  /// Null if it is not given.
  Expr input(StringRef name) const;
  Size count(StringRef name, int64_t least) const;
  Expr factor(StringRef name) const;
  Size token(StringRef name, int64_t afterEnd) const;

  SmallVector<Expr> start() const;
  Expr constrain(Expr scores, Expr sequences, const Size &length) const;
  /// These add a token to `state`, and the second gives the candidates' scores.
  void addLikeliest(SmallVector<Expr> &state, Expr logits,
                    const Size &length) const;
  Expr addBeams(SmallVector<Expr> &state, Expr logits,
                const Size &length) const;
  Expr lengthPenalty(Expr length) const;
  Results finishBeams(ArrayRef<Expr> state, Type type) const;

  Node &n;
  graph::Builder &b;
  onnx::Schema schema;
  bool isGreedy;
  Size batch, beams, rows, maxLength;
  SearchedModel model;
};

} // namespace

Search::Search(onnx::NodeOp node, Node &n, SubgraphCaller call)
    : n(n), b(n.b), schema(*onnx::Schema::of(node)),
      isGreedy(node.getOpType() == "GreedySearch"), batch(n[0].dim(0)),
      beams(isGreedy ? 1 : count("num_beams", 1)), rows(batch * beams),
      maxLength(count("max_length", 1)),
      model(node, n, call, input("attention_mask"), input("decoder_input_ids"),
            beams) {}

Expr Search::input(StringRef name) const {
  for (size_t position : llvm::seq(n.inputs.size()))
    if (schema.inputName(position) == name)
      return n[position];
  return {};
}

Size Search::count(StringRef name, int64_t least) const {
  Expr given = input(name);
  if (!given)
    return least;
  Size size = b.sizesOf(given.reshape({})).front();
  b.require(least, Relation::AtMost, size,
            ("its " + name + " is {1}, and must be at least {0}").str());
  return b.name(size, {0, maxDimension});
}

Expr Search::factor(StringRef name) const {
  Expr given = input(name);
  return given ? widened(given).reshape({}) : n.number(b.getF32Type(), 1.0);
}

/// Whisper's special tokens follow its end of text, unless the node names them.
Size Search::token(StringRef name, int64_t afterEnd) const {
  auto given = n.options.getAs<IntegerAttr>(name);
  return std::clamp<int64_t>(
      given ? given.getInt()
            : std::min(n.integer("eos_token_id"), maxDimension) + afterEnd,
      -1, maxDimension);
}

SmallVector<Expr> Search::start() const {
  Size given = model.prompt.dim(1);
  b.require(1, Relation::AtMost, given, "its prompt has {1} tokens");
  b.require(given + 1, Relation::AtMost, maxLength,
            "its max_length is {1}, and must be at least {0}");
  Expr padding = n.number(b.getI32Type(), token("pad_token_id", 0));
  SmallVector<Expr> state{
      b.pad(model.prompt, {0, 0}, b.asShape({rows, maxLength}), padding),
      n.number(b.getI64Type(), given), b.iota(rows),
      b.zeros(batch, b.getI1Type())};
  if (isGreedy)
    return state;
  // All beams start alike, so only the first may go on.
  Expr sums = b.map({batch, beams}, [&](Indices i) {
    return select(equal(i[1], 0), b.filled(b.getF32Type(), 0.0), -1e9);
  });
  state.append({sums, b.zeros({batch, beams, maxLength}, b.getI32Type()),
                b.zeros({batch, beams}, b.getF32Type()),
                b.zeros(batch, b.getI32Type())});
  return state;
}

Expr Search::constrain(Expr scores, Expr sequences, const Size &length) const {
  Size words = scores.dim(1);
  Expr allowed =
      b.filled(TensorType::get({batch, words}, b.getI1Type()), Size(1));
  if (Expr mask = input("vocab_mask"))
    allowed = allowed & logicalNot(equal(mask.reshape(words), 0));
  if (Expr mask = input("prefix_vocab_mask"))
    allowed =
        allowed & (logicalNot(equal(mask.reshape({batch, words}), 0)) |
                   (n.number(b.getI64Type(), length) > model.prompt.dim(1)));
  Size marksTime = n.integer("model_type") == 2
                       ? isEqual(count("logits_processor", 0), 1)
                       : 0;
  return b
      .call(Purity::Operands, "constrain",
            {scores, sequences, allowed, factor("repetition_penalty"),
             factor("temperature")},
            typeOf(scores),
            {length, count("min_length", 0), token("eos_token_id", 0),
             n.count("no_repeat_ngram_size", 0), marksTime,
             token("decoder_start_token_id", 1),
             token("translate_token_id", 101),
             token("transcribe_token_id", 102),
             token("start_of_lm_token_id", 103),
             token("no_timestamps_token_id", 106),
             token("beginning_timestamp_token_id", 107)})
      .front();
}

/// The token that ends a sequence becomes padding too.
void Search::addLikeliest(SmallVector<Expr> &state, Expr logits,
                          const Size &length) const {
  Expr scores = constrain(widened(logits), state[Sequences], length);
  Expr best =
      n.as("ArgMax", scores, {n.option("axis", 1), n.option("keepdims", 0)})[0];
  Expr done = state[Done] | equal(best, token("eos_token_id", 0));
  Expr next = select(done, token("pad_token_id", 0), best).cast(b.getI32Type());
  Expr old = state[Sequences];
  state[Sequences] = b.map(old.shape(), [&](Indices i) {
    return select(equal(i[1], length), next.read(i[0]), old.read(i));
  });
  state[Done] = done;
}

Expr Search::lengthPenalty(Expr length) const {
  return pow(length.cast(b.getF32Type()), factor("length_penalty"));
}

Expr Search::addBeams(SmallVector<Expr> &state, Expr logits,
                      const Size &length) const {
  Size words = logits.dim(1);
  Expr scores = constrain(n.as("LogSoftmax", widened(logits))[0],
                          state[Sequences], length)
                    .reshape({batch, beams, words}) +
                state[Sums].unsqueeze(2);
  b.require(2, Relation::AtMost, words, "it has {1} words");
  // At most half of them can be the end of a beam.
  Results best = n.as("TopK",
                      {scores.reshape({batch, beams * words}),
                       n.number(b.getI64Type(), 2 * beams).reshape(Size(1))},
                      {}, 2);
  constexpr Carried changed[] = {Sequences, Origins,     Done,       Sums,
                                 Ended,     EndedScores, EndedCounts};
  SmallVector<Expr> next = b.call(
      Purity::Operands, "advance_beams",
      {best[0], best[1], lengthPenalty(state[Length]), state[Sequences],
       state[Done], state[Ended], state[EndedScores], state[EndedCounts]},
      llvm::map_to_vector(changed, [&](Carried k) { return typeOf(state[k]); }),
      {length, words, token("eos_token_id", 0), token("pad_token_id", 0),
       n.integer("early_stopping") != 0});
  for (auto [k, value] : llvm::zip(changed, next))
    state[k] = value;
  return scores;
}

Results Search::finishBeams(ArrayRef<Expr> state, Type type) const {
  Size wanted = count("num_return_sequences", 1);
  b.require(wanted, Relation::AtMost, beams,
            "it is to return {0} sequences of {1} beams");
  SmallVector<Expr> best = b.call(
      Purity::Operands, "finish_beams",
      {state[Sums], lengthPenalty(state[Length]), state[Sequences], state[Done],
       state[Ended], state[EndedScores], state[EndedCounts]},
      {typeOf(state[Ended]), typeOf(state[EndedScores]),
       typeOf(state[EndedCounts])});
  return {best[0].slice(1, 0, wanted), best[1].slice(1, 0, wanted).cast(type)};
}

Results Search::lower() {
  SmallVector<Expr> state = start();
  size_t stateCount = state.size();
  Type type;
  auto addToken = [&](SmallVector<Expr> &own, Expr logits, const Size &length) {
    type = logits.elementType();
    logits = logits.reshape({rows, logits.dim(1)});
    Expr scores;
    if (isGreedy)
      addLikeliest(own, logits, length);
    else
      scores = addBeams(own, logits, length);
    own[Length] = own[Length] + 1;
    return scores;
  };
  auto goesOn = [&](ArrayRef<Expr> own) {
    return logicalNot(own[Done])
               .cast(b.getI32Type())
               .reduce(Combiner::Sum, 0)
               .reshape({}) > 0;
  };

  Size given = model.prompt.dim(1), before = given;
  Expr firstScores;
  if (model.first.logits) {
    firstScores = addToken(state, model.first.logits, given);
    before += 1;
  }
  bool wantsScores = n.wants(2);
  SmallVector<Expr> last =
      b.loop(max(maxLength - before, 0), goesOn(state),
             joined<Expr>(state, model.first.caches),
             [&](const Size &index, ArrayRef<Expr> carried) {
               SmallVector<Expr> own(carried.take_front(stateCount));
               SearchedModel::Step step =
                   model.decode(own[Sequences].slice(1, 0, before + index),
                                carried.drop_front(stateCount), own[Origins],
                                model.first.logits ? 1 : min(index, 1));
               Expr scores = addToken(own, step.logits, before + index);
               graph::Builder::Trip trip{joined<Expr>(own, step.caches)};
               if (wantsScores)
                 trip.collected.push_back(scores);
               trip.continues = goesOn(own);
               return trip;
             });
  if (isGreedy)
    return last[Sequences];

  Results results = finishBeams(last, type);
  if (wantsScores) {
    Expr all = last.back();
    if (firstScores)
      all = b.concat({firstScores.unsqueeze(0), all}, 0);
    results.emplace_back(
        b.pad(all, Shape(4, 0), {maxLength - given, batch, beams, all.dim(3)})
            .cast(type));
  }
  return results;
}

Results lowerSearch(onnx::NodeOp node, Node &n, SubgraphCaller call) {
  refuseInputs(n, 13, 14, "extra_decoding_ids");
  expectRankAtLeast(n[0], 2);
  return Search(node, n, call).lower();
}

} // namespace onnxc::lower
