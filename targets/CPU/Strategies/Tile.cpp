#include "targets/CPU/Strategies/Tile.h"

#include "lib/Support/ElementType.h"
#include "targets/Common/Formula.h"
#include "llvm/Support/SaveAndRestore.h"

namespace onnxc::cpu {

/// The model is a core that starts two FMAs and two loads a cycle, takes four
/// cycles for an FMA, and gets 24 bytes of the panel a cycle.
double stepCycles(TileShape shape, const Machine &machine) {
  if (shape.rows == 0 || shape.vectors == 0)
    return 0;
  auto r = static_cast<double>(shape.rows),
       v = static_cast<double>(shape.vectors);
  double streaming =
      v * static_cast<double>(machine.lanes * sizeof(float)) / 24;
  // Loads and arithmetic do not overlap perfectly, so of two equal tiles the
  // one with fewer loads wins.
  return std::max({r * v / 2, (r + v) / 2, 4.0, streaming}) +
         (r + streaming) / 16;
}

SmallVector<TileShape> tileShapes(const Machine &machine,
                                  const Microkernel &microkernel,
                                  int64_t maxRows) {
  SmallVector<TileShape> all;
  for (int64_t rows = 1; rows <= maxRows; ++rows)
    for (int64_t vectors = 1; vectors <= machine.panelVectors &&
                              (rows + 1) * vectors < machine.registers;
         ++vectors)
      if (microkernel.fits(machine, rows, vectors))
        all.push_back({rows, vectors});
  return all;
}

Tile::Tile(Kernel &k, const MicrokernelChoice &choice, int64_t height,
           ArrayRef<Span> vectors)
    : k(k), height(height), vectors(vectors),
      sums(k, choice, height, std::ssize(vectors)) {}

void Tile::prefetch(Ptr from, const Size &bytesPerStep, bool isSparse) {
  sums.values.push_back(from.address);
  prefetchStep = bytesPerStep;
  prefetchLines =
      isSparse ? 1
               : llvm::divideCeilSigned(bytesPerStep.asStatic().value_or(1),
                                        cacheLine);
}

void Tile::lookAhead(Ptr line, const Size &stepStride) {
  if (prefetchLines > 0) {
    Ptr next = k.pointer(sums.values.back(), k.getI8Type());
    for (int64_t i = 0; i < prefetchLines; ++i)
      prefetchLine(k, next + i * cacheLine);
    sums.values.back() = (next + prefetchStep).address;
  }
  constexpr int64_t stepsAhead = 4;
  for (int64_t column = 0;
       readsAhead && column < vectorCount() * k.vector.width;
       column += cacheLine / byteWidth(line.element))
    prefetchLine(k, line + stepStride * stepsAhead + column, /*isUrgent=*/true);
}

void Tile::accumulateAll(function_ref<void()> body) {
  if (isAccumulating)
    return body();
  // The microkernel may change the number of values.
  auto withoutPrefetchAddress = [&](function_ref<void()> convert) {
    Value address = prefetchLines > 0 ? sums.values.pop_back_val() : nullptr;
    convert();
    if (address)
      sums.values.push_back(address);
  };
  llvm::SaveAndRestore inside(isAccumulating, true);
  withoutPrefetchAddress([&] { sums.start(); });
  body();
  withoutPrefetchAddress([&] { sums.finish(); });
}

void Tile::accumulate(const Steps &steps) {
  accumulateAll([&] { sums.add(steps); });
}

/// Loads `count` factors of a row as the low bits of an integer word.
static Value loadWord(Kernel &k, Type word, Ptr from, const Size &stride,
                      int64_t count) {
  int64_t bits = from.element.getIntOrFloatBitWidth();
  auto part = [&](Ptr at, int64_t length) {
    return Formula(k, k.load(k.getIntegerType(bits * length), at.raw()))
        .to<arith::ExtUIOp>(word);
  };
  if (stride == 1 || count == 1)
    return part(from, count);
  Formula all = part(from, 1);
  for (int64_t i = 1; i < count; ++i)
    all = all | part(from + stride * i, 1) << bits * i;
  return all;
}

Type Tile::wordOf(const Factor &factor) const {
  return factor.type == sums.choice->sumType
             ? getElementTypeOrSelf(sums.zero)
             : k.getIntegerType(8 * sums.choice->kStep *
                                ElementType::find(factor.type)->bytes());
}

void Tile::addStep(function_ref<Value(int64_t row)> loadRow, Ptr line,
                   const Size &panelStride) {
  lookAhead(line, panelStride);
  keepLoadsBelow(k);
  auto lhs = [&](int64_t, int64_t r) { return loadRow(r); };
  auto rhs = [&](int64_t, int64_t v) {
    return vectors[v].load(line + v * vectors[v].width);
  };
  sums.add({1, lhs, rhs});
}

/// For WebAssembly's stack machine LLVM would finish each sum of several steps
/// before the next, and an engine would then spill the factors.
static int64_t unrollOf(const Accumulators &sums) {
  return sums.k.machine.architecture == Architecture::Wasm
             ? 1
             : sums.choice->unroll;
}

void Tile::accumulateWords(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                           const Size &panelStride, const Size &steps) {
  accumulateAll([&] {
    k.unrolled(steps, unrollOf(sums), sums.values, [&](Int step) {
      addStep(
          [&](int64_t r) {
            return k.load(wordOf(sums.choice.factors.lhs),
                          rows[r] + step * rowStride);
          },
          panel + step * panelStride, panelStride);
    });
  });
}

void Tile::accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                      const Size &panelStride, const Size &count) {
  Type word = wordOf(sums.choice.factors.lhs);
  if (isa<FloatType>(word))
    return accumulateWords(rows, rowStride, panel, panelStride, count);

  int64_t kStep = sums.choice->kStep;
  panel = k.pointer(panel.address, wordOf(sums.choice.factors.rhs));
  // The steps of one trip are constant offsets from the same pointers.
  auto addFactors = [&](Int first, int64_t steps, int64_t factorCount) {
    Size stride = rowStride * kStep;
    for (int64_t step : llvm::seq(steps))
      addStep(
          [&](int64_t r) {
            return loadWord(k, word, rows[r] + first * stride + stride * step,
                            rowStride, factorCount);
          },
          panel + first * panelStride + panelStride * step, panelStride);
  };
  accumulateAll([&] {
    Size whole = floorDiv(count, kStep), inRuns;
    if (const auto &runs = sums.choice->runs; runs.emit && rowStride == 1) {
      inRuns = floorDiv(whole, runs.steps) * runs.steps;
      k.loop(0, inRuns, runs.steps, sums.values, [&](Int first) {
        for (int64_t step : llvm::seq(runs.steps))
          lookAhead(panel + (first + step) * panelStride, panelStride);
        runs.emit(sums,
                  llvm::map_to_vector(
                      rows, [&](Ptr row) { return row + first * kStep; }),
                  panel + first * panelStride, panelStride);
      });
    }
    int64_t unroll = unrollOf(sums),
            left = (whole - inRuns).constantTerm() % unroll;
    k.loop(inRuns, whole - left, unroll, sums.values,
           [&](Int first) { addFactors(first, unroll, kStep); });
    addFactors(k(whole - left), left, kStep);
    if (int64_t rest = count.constantTerm() % kStep)
      addFactors(k(whole), 1, rest);
  });
}

void Tile::loop(const IntOperand &from, const IntOperand &to, State &others,
                Emitter::Body body) {
  auto joined = [&] {
    return llvm::to_vector_of<Value>(llvm::concat<Value>(sums.values, others));
  };
  State all = joined();
  auto split = [&] {
    llvm::copy(ArrayRef(all).take_front(sums.values.size()),
               sums.values.begin());
    llvm::copy(ArrayRef(all).take_back(others.size()), others.begin());
  };
  k.loop(from, to, 1, all, [&](Int i) {
    split();
    body(i);
    all = joined();
  });
  split();
}

void Tile::load(Ptr from, int64_t pitch) {
  for (int64_t r = 0; r < height; ++r)
    for (int64_t v = 0; v < vectorCount(); ++v)
      sum(r, v) = k.vector.load(from + (r * pitch + v * k.vector.width));
}

void Tile::store(Ptr to, int64_t pitch) {
  for (int64_t r = 0; r < height; ++r)
    for (int64_t v = 0; v < vectorCount(); ++v)
      k.vector.store(sum(r, v), to + (r * pitch + v * k.vector.width));
}

} // namespace onnxc::cpu
