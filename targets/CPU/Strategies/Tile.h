// The one microkernel behind matrix products, convolutions and attention.
//
// A tile of the result, some rows by some vectors, stays in registers while
//
//   for k in depth:
//     for each row r and vector v:  sums[r][v] += broadcast(a[r][k]) * b[k][v]
//
// Each row of `a` has its own pointer and is read in place, so a row can be a
// token or the pixel under one tap of a filter. `b` is read from a panel that
// is as wide as the tile. For bytes, a step is four of them in each lane.

#pragma once

#include "targets/CPU/Strategies/ByteProducts.h"

namespace onnxc::cpu {

class Tile {
public:
  /// The spans say how much of each vector the panel has.
  Tile(Kernel &k, int64_t height, ArrayRef<Span> vectors);
  Tile(Kernel &k, int64_t height, int64_t vectors)
      : Tile(k, height, SmallVector<Span>(vectors, k.vector)) {}

  /// Makes it a tile of i32, of products of bytes. It must come first.
  void takeBytes(const ByteProducts &products);

  Value &sum(int64_t r, size_t vector) {
    return sums[r * vectors.size() + vector];
  }

  /// That sum, once all steps have been added.
  Value result(int64_t r, size_t vector);

  int64_t vectorCount() const { return std::ssize(vectors); }

  /// Adds `depth` products, each a stride further in `rows` and in `panel`.
  void accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                  const Size &panelStride, const Size &depth);
  /// Has each later step fetch so many further bytes into the cache, or with
  /// `isSparse` only the first line of them.
  void prefetch(Ptr from, const Size &bytesPerStep, bool isSparse = false);
  /// Whether the panel is too large to stay in the nearest cache. Each step
  /// then asks for what a later one needs.
  bool readsAhead = false;
  static constexpr int64_t nearBytes = 24 << 10;
  /// Does that fetching for a step, which reads this line of a panel.
  void lookAhead(Ptr line, const Size &stepStride);

  /// The sums, as whole vectors, in rows that lie `pitch` floats apart.
  void load(Ptr from, int64_t pitch);
  void store(Ptr to, int64_t pitch);

  /// Control flow that may change the sums.
  void loop(const IntOperand &from, const IntOperand &to, Emitter::Body body) {
    k.loop(from, to, 1, sums, body);
  }
  /// The same, and `others` too.
  void loop(const IntOperand &from, const IntOperand &to, State &others,
            Emitter::Body body);
  void when(Value condition, function_ref<void()> body) {
    k.when(condition, sums, body);
  }

  /// The cycles of one step of a tile.
  static double stepCycles(int64_t rows, int64_t vectors,
                           const Machine &machine);
  /// Beside the sums, the registers hold the factors of the shorter side, and
  /// one of the other.
  static bool fits(const Machine &machine, int64_t rows, int64_t vectors) {
    return rows * vectors + std::min(rows, vectors) + 1 <= machine.registers;
  }
  /// The rows and the vectors of each tile that is worth choosing.
  static SmallVector<std::pair<int64_t, int64_t>> shapes(const Machine &machine,
                                                         int64_t maxRows);

  Kernel &k;
  const int64_t height;

private:
  void accumulateBytes(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                       const Size &panelStride, int64_t depth);

  SmallVector<Span> vectors;
  const ByteProducts *bytes = nullptr;
  /// The sums by row and vector. While prefetching, then its address.
  State sums;
  Size prefetchStep;
  int64_t prefetchLines = 0;
};

constexpr int64_t cacheLine = 64;

/// Asks for the line at this address, in the largest cache that a core has to
/// itself or, if urgent, in the nearest.
void prefetchLine(Kernel &k, Ptr address, bool isUrgent = false);

} // namespace onnxc::cpu
