// The register tile behind matrix products, convolutions and attention.
//
// A tile of the result, some rows by some vectors, stays in registers while
//
//   for k in K:
//     for each row r and vector v:  sums[r][v] += broadcast(a[r][k]) * b[k][v]
//
// Each row of `a` has its own pointer and is read in place, so a row can be a
// token or the pixel under one tap of a filter. `b` is read from a panel that
// is as wide as the tile. The tile emits the loop over K, its loads and its
// prefetches; a microkernel emits the arithmetic.

#pragma once

#include "targets/CPU/Microkernels/Microkernel.h"
#include "targets/CPU/Strategies/Prefetch.h"

namespace onnxc::cpu {

struct TileShape {
  int64_t rows, vectors;
};

/// The shapes that fit the registers and are worth choosing from.
SmallVector<TileShape> tileShapes(const Machine &machine,
                                  const Microkernel &microkernel,
                                  int64_t maxRows);
/// The estimated cycles of one step along K.
double stepCycles(TileShape shape, const Machine &machine);

class Tile {
public:
  /// The spans say how much of each vector the panel has.
  Tile(Kernel &k, const MicrokernelChoice &choice, int64_t height,
       ArrayRef<Span> vectors);
  /// These make a tile of f32.
  Tile(Kernel &k, int64_t height, ArrayRef<Span> vectors)
      : Tile(k, chooseFloatMicrokernel(k.machine), height, vectors) {}
  Tile(Kernel &k, int64_t height, int64_t vectors)
      : Tile(k, height, SmallVector<Span>(vectors, k.vector)) {}

  Value &sum(int64_t r, int64_t vector) { return sums.at(r, vector); }
  int64_t vectorCount() const { return sums.vectors; }

  /// Adds `count` products along K, each a stride further in `rows` and in
  /// `panel`. The count must be static if a word has several factors.
  void accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                  const Size &panelStride, const Size &count);
  /// The same for operands that are whole words. The strides count those.
  void accumulateWords(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                       const Size &panelStride, const Size &steps);
  /// Adds steps whose factors the caller makes.
  void accumulate(const Steps &steps);
  /// Leaves the sums in the microkernel's own form across all calls of
  /// `accumulate` in `body`, which must not use them otherwise.
  void accumulateAll(function_ref<void()> body);

  /// Has each later step fetch so many further bytes into the cache, or with
  /// `isSparse` only the first line of them.
  void prefetch(Ptr from, const Size &bytesPerStep, bool isSparse = false);
  /// Whether the panel is too large to stay in the L1 cache. Each step then
  /// prefetches what a later one needs.
  bool readsAhead = false;
  static constexpr int64_t l1Bytes = 24 << 10;
  /// Emits both kinds of prefetch for the step that reads this line of a panel.
  void lookAhead(Ptr line, const Size &stepStride);

  /// The sums, as whole vectors, in rows that lie `pitch` elements apart.
  void load(Ptr from, int64_t pitch);
  void store(Ptr to, int64_t pitch);

  /// Control flow that may change the sums.
  void loop(const IntOperand &from, const IntOperand &to, Emitter::Body body) {
    k.loop(from, to, 1, sums.values, body);
  }
  /// The same, and `others` too.
  void loop(const IntOperand &from, const IntOperand &to, State &others,
            Emitter::Body body);
  void when(Value condition, function_ref<void()> body) {
    k.when(condition, sums.values, body);
  }

  Kernel &k;
  const int64_t height;

private:
  Type wordOf(const Factor &factor) const;
  void addStep(function_ref<Value(int64_t row)> loadRow, Ptr line,
               const Size &panelStride);

  SmallVector<Span> vectors;
  /// While prefetching, the next address follows the sums in `sums.values`, so
  /// that loops carry it too.
  Accumulators sums;
  bool isAccumulating = false;
  Size prefetchStep;
  int64_t prefetchLines = 0;
};

} // namespace onnxc::cpu
