// How a search calls its subgraphs, by its `model_type`:
//
//   0, GPT      decoder(tokens, positions, mask, caches...)
//   1, T5       decoder(tokens, [source,] source mask, [encoded,] caches...,
//                       cross-attention's keys and values...)
//   2, Whisper  the same, with no source and no mask
//
// Each decoder gives the logits and its caches. An encoder gives the keys and
// values for cross-attention. Most also take the prompt, and then give its
// logits, the encoded source and the caches before those.

#include "passes/Lower/Microsoft/SearchedModel.h"

namespace onnxc::lower {

SearchedModel::SearchedModel(onnx::NodeOp node, Node &n, SubgraphCaller call,
                             Expr mask, Expr decoderTokens, const Size &beams)
    : node(node), n(n), b(n.b), call(call), beams(beams),
      hasEncoder(n.integer("model_type") != 0) {
  if (int64_t type = n.integer("model_type"); type < 0 || type > 2)
    unsupported("its model_type {0} is not implemented", type);
  auto declared = node->getAttrOfType<ArrayAttr>(onnx::declaredTypeAttr);
  Region *decoder = node.findSubgraph("decoder");
  if (!declared || !decoder || declared.size() != decoder->getNumArguments())
    unsupported("a search within a function is not implemented");
  llvm::append_range(declaredTypes, declared.getAsValueRange<TypeAttr>());
  for (BlockArgument input : decoder->getArguments()) {
    SmallVector<StringRef> own = nodeNames(input.getLoc());
    names.push_back(own.empty() ? "" : own.front());
  }
  if (llvm::is_contained(names, "past_sequence_length"))
    unsupported("a decoder whose past and present share a buffer is not "
                "implemented; export the model for a CPU");
  if (n.integer("model_type") != 2 && n[0].isFloat())
    invalid("its input_ids are not int32");
  if (mask)
    mask = mask.reshape(n[0].shape());
  if (hasEncoder)
    startEncoderDecoder(mask, decoderTokens);
  else
    startDecoderOnly(mask);
}

Expr SearchedModel::forBeams(Expr x, int64_t axis) const {
  expectRankAtLeast(x, axis + 1);
  Shape spread(x.shape()), merged(x.shape());
  spread.insert(spread.begin() + axis + 1, beams);
  merged[axis] *= beams;
  return x.unsqueeze(axis + 1).broadcastTo(spread).reshape(merged);
}

/// GPT's is `[2, batch, heads, length, size]`, with the keys and the values.
Expr SearchedModel::emptyCache(size_t input, const Size &count) const {
  auto type = dyn_cast<TensorType>(declaredTypes[input]);
  if (!type || type.getRank() != (hasEncoder ? 4 : 5) ||
      !asStatic({type.getShape().end()[-3], type.getShape().back()}))
    invalid("the input '{0}' of its decoder is not declared as a cache",
            names[input]);
  Shape shape{2, count, type.getShape().end()[-3], 0, type.getShape().back()};
  return b.zeros(ArrayRef(shape).drop_front(hasEncoder), type.getElementType());
}

SearchedModel::Step SearchedModel::stepFrom(ArrayRef<Expr> outputs,
                                            size_t firstCache) const {
  if (outputs.size() < firstCache + cacheCount)
    invalid("a subgraph has {0} outputs, and needs {1}", outputs.size(),
            firstCache + cacheCount);
  Expr logits = outputs.front();
  expectRank(logits, 3);
  if (!logits.isFloat())
    invalid("its logits are not floats");
  b.require(1, Relation::AtMost, logits.dim(1), "there is no last token");
  logits = logits.take(1, logits.dim(1) - 1);
  if (int64_t words = n.integer("vocab_size"); words > 0) {
    b.require(std::min(words, maxDimension), Relation::AtMost, logits.dim(1),
              "its vocab_size is {0}, and it has {1} logits");
    logits = logits.slice(1, 0, std::min(words, maxDimension));
  }
  Step step{logits, llvm::to_vector(outputs.slice(firstCache, cacheCount))};
  for (Expr cache : step.caches)
    expectRank(cache, hasEncoder ? 4 : 5);
  return step;
}

/// How many tokens of each row, up to each one, are not padding.
static Expr countTokens(Expr isToken, Type type) {
  return isToken.cast(type).unsqueeze(2).scan(Combiner::Sum).take(2, 0);
}

void SearchedModel::startDecoderOnly(Expr given) {
  expectRank(n[0], 2);
  firstCache = 3;
  if (names.size() < firstCache)
    invalid("its decoder must take tokens, positions and a mask");
  cacheCount = names.size() - firstCache;
  Expr isToken = logicalNot(equal(n[0], n.integer("pad_token_id")));
  Expr ownMask = given ? given : isToken.cast(b.getI32Type()),
       counts = countTokens(isToken, b.getI32Type()),
       ownPositions = select(isToken, counts - 1, 0);
  prompt = forBeams(n[0]);
  mask = forBeams(ownMask);
  // The last column is the position of the first new token.
  positions = forBeams(
      b.concat({ownPositions, counts.slice(1, counts.dim(1) - 1, 1)}, 1));

  bool hasOwnStart = node.findSubgraph("init_decoder") != nullptr;
  for (size_t input : llvm::seq(firstCache, names.size()))
    first.caches.push_back(
        emptyCache(input, hasOwnStart ? n[0].dim(0) : prompt.dim(0)));
  if (!hasOwnStart)
    return;
  first =
      stepFrom(call("init_decoder",
                    joined<Expr>({n[0], ownPositions, ownMask}, first.caches)),
               1);
  first.logits = forBeams(first.logits);
  for (Expr &cache : first.caches)
    cache = forBeams(cache, 1);
}

void SearchedModel::startEncoderDecoder(Expr given, Expr decoderTokens) {
  bool isT5 = n.integer("model_type") == 1;
  expectRank(n[0], isT5 ? 2 : 3);
  if (!decoderTokens || isT5)
    decoderTokens =
        b.filled(TensorType::get({n[0].dim(0), 1}, b.getI32Type()),
                 Size(n.count("decoder_start_token_id", /*least=*/0)));
  expectRank(decoderTokens, 2);
  decoderTokens = decoderTokens.reshape({n[0].dim(0), decoderTokens.dim(1)});
  prompt = forBeams(decoderTokens);

  // Only the padding ahead of a source is masked.
  SmallVector<Expr> arguments{n[0]};
  if (isT5)
    arguments.push_back(
        given ? given
              : min(countTokens(
                        logicalNot(equal(n[0], n.integer("pad_token_id"))),
                        b.getI32Type()),
                    1));
  Region *encoder = node.findSubgraph("encoder");
  bool takesPrompt = encoder && encoder->getNumArguments() > arguments.size();
  if (takesPrompt)
    arguments.push_back(decoderTokens);
  SmallVector<Expr> outputs = call("encoder", arguments);

  for (firstCache = 1; firstCache < names.size(); ++firstCache) {
    StringRef name = names[firstCache];
    if (name == "encoder_input_ids")
      leading.push_back(forBeams(n[0]));
    else if (name == "encoder_attention_mask" && isT5)
      leading.push_back(forBeams(arguments[1]));
    else if (name == "encoder_hidden_states" && takesPrompt &&
             outputs.size() > 1)
      leading.push_back(forBeams(outputs[1]));
    else
      break;
  }
  cacheCount = (std::max(names.size(), firstCache) - firstCache) / 2;
  size_t expected = takesPrompt ? 2 + 2 * cacheCount : cacheCount;
  if (outputs.size() != expected)
    invalid("its encoder has {0} outputs, and its decoder needs {1}",
            outputs.size(), expected);
  for (Expr cross : ArrayRef(outputs).take_back(cacheCount))
    trailing.push_back(forBeams(cross));

  if (takesPrompt) {
    first = stepFrom(outputs, 2);
    first.logits = forBeams(first.logits);
    for (Expr &cache : first.caches)
      cache = forBeams(cache);
    return;
  }
  for (size_t input : llvm::seq(firstCache, firstCache + cacheCount))
    first.caches.push_back(emptyCache(input, prompt.dim(0)));
}

SearchedModel::Step SearchedModel::decode(Expr sequences, ArrayRef<Expr> caches,
                                          Expr origins,
                                          const Size &hasPast) const {
  Size rows = sequences.dim(0), length = sequences.dim(1),
       given = prompt.dim(1);
  // A decoder after an encoder gets all tokens, unless it declares just one.
  auto declared = dyn_cast<TensorType>(declaredTypes.front());
  bool declaresOne = declared && declared.getRank() == 2 &&
                     declared.getShape().back() == 1,
       takesAll = hasEncoder && !declaresOne;
  Size fresh = takesAll     ? length
               : hasEncoder ? 1
                            : b.name(choose(hasPast, 1, given),
                                     {1, std::max(given.bounds().hi, 1.0)});
  Size past = length - fresh;

  SmallVector<Expr> arguments{sequences.slice(1, past, fresh)};
  if (!hasEncoder) {
    arguments.push_back(b.map({rows, fresh}, [&](Indices i) {
      Expr at = i[1] + past;
      return positions.read({i[0], min(at, given)}) +
             max(at - given, 0).cast(b.getI32Type());
    }));
    arguments.push_back(b.map({rows, length}, [&](Indices i) {
      return select(i[1] < given, mask.read(i, i[1] < given), 1);
    }));
  }
  llvm::append_range(arguments, leading);
  for (Expr cache : caches) {
    int64_t rowAxis = cache.rank() - 4;
    Shape shape(cache.shape());
    b.require(shape[rowAxis], Relation::Equal, rows,
              "a cache has {0} rows, and the search has {1}");
    shape[rowAxis] = rows;
    if (!hasEncoder) {
      b.require(cache.dim(-2), Relation::Equal, past,
                "a cache has {0} tokens, and should have {1}");
      shape.end()[-2] = past;
    }
    arguments.push_back(b.map(shape, [&](Indices i) {
      SmallVector<Expr> at(i);
      at[rowAxis] = origins.read(i[rowAxis]);
      return cache.read(at);
    }));
  }
  llvm::append_range(arguments, trailing);

  Step step = stepFrom(call("decoder", arguments), 1);
  step.logits = step.logits.reshape({rows, step.logits.dim(1)});
  return step;
}

} // namespace onnxc::lower
