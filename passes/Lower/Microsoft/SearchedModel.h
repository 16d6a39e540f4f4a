// The encoder and the decoder that a search op holds.

#pragma once

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// The subgraphs of a search, behind one interface. A row is one beam of one
/// item of the batch.
class SearchedModel {
public:
  /// Builds all that comes before the loop, such as the encoder.
  SearchedModel(onnx::NodeOp node, Node &n, SubgraphCaller call, Expr mask,
                Expr decoderTokens, const Size &beams);

  /// The logits for the next token, `[rows, words]`, and the caches after it.
  struct Step {
    Expr logits;
    SmallVector<Expr> caches;
  };
  /// `sequences` is `[rows, length]`. Row `i` goes on from row `origins[i]` of
  /// the caches. `hasPast` is zero if they are empty, and else one.
  Step decode(Expr sequences, ArrayRef<Expr> caches, Expr origins,
              const Size &hasPast) const;

  /// What each row starts with, `[rows, length]`.
  Expr prompt;
  /// With no logits if the decoder itself takes the prompt.
  Step first;

private:
  void startDecoderOnly(Expr given);
  void startEncoderDecoder(Expr given, Expr decoderTokens);
  /// Repeats each item of the batch for its beams.
  Expr forBeams(Expr x, int64_t axis = 0) const;
  Expr emptyCache(size_t input, const Size &count) const;
  Step stepFrom(ArrayRef<Expr> outputs, size_t firstCache) const;

  onnx::NodeOp node;
  Node &n;
  graph::Builder &b;
  SubgraphCaller call;
  Size beams;
  bool hasEncoder;
  /// Of the decoder's inputs.
  SmallVector<StringRef> names;
  SmallVector<Type> declaredTypes;
  size_t firstCache = 0, cacheCount = 0;
  /// With an encoder: its results that the decoder takes before its caches, and
  /// after them.
  SmallVector<Expr> leading, trailing;
  /// With none: the mask and the positions of the prompt.
  Expr mask, positions;
};

} // namespace onnxc::lower
