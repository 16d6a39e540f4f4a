// A result whose elements repeat a short pattern in memory: the colours of a
// pixel, the places in a block of DepthToSpace, or the copies that an
// upsampling makes. Each phase of the pattern is computed as a vector of its
// own, and the phases are shuffled together for contiguous stores.

#include "targets/CPU/Strategies/Loops/Nest.h"
#include "targets/Common/Math.h"

namespace onnxc::cpu::loops {

namespace {

struct Pattern {
  /// The axes that choose a row, and those along which the pattern repeats.
  Axes outer, along;
  /// The axes of the phases. If there are none, the phases are neighbours along
  /// the row.
  Axes across;
  int64_t period;
};

} // namespace

constexpr int64_t maxPeriod = 8;

/// The innermost axis is too short for a vector, and the next ones follow it.
static std::optional<Pattern> shortInnerAxis(const Nest &nest) {
  Kernel &k = nest.k;
  int64_t period = nest.length.asStatic().value_or(0),
          most = nest.readsContiguously(nest.inner.back()) ? k.vector.width / 2
                                                           : k.vector.width - 1;
  if (period < 2 || period > std::min(most, maxPeriod) || nest.outer.empty() ||
      k.output().stride(nest.outer.back()) != period)
    return std::nullopt;
  auto [outer, along] = k.traverse(nest.result, nest.outer, &k.output());
  return Pattern{outer, along, nest.inner, period};
}

/// A map divides the innermost index by a small number.
static std::optional<Pattern> dividedInnerAxis(const Nest &nest) {
  for (graph::MapOp map : Kernel::mapsOf(nest.result))
    for (Operation &op : map.getBody().front())
      if (auto division = matchIndexDivision(&op);
          division && division->first == map.getIndices()[nest.inner.back()] &&
          division->second > 1 && division->second <= maxPeriod)
        return Pattern{nest.outer, nest.inner, {}, division->second};
  return std::nullopt;
}

/// Computes a vector of repeats from the `first` on.
static void emitRepeats(const Nest &nest, const Pattern &pattern, Int row,
                        Int first, const RowFacts &facts) {
  Kernel &k = nest.k;
  int64_t period = pattern.period, width = k.vector.width;
  auto pointOf = [&](int64_t phase, int64_t step) -> Point {
    if (pattern.across.empty())
      return {{pattern.outer, row},
              {pattern.along, {first * period + phase, step * period}}};
    return {{pattern.outer, row},
            {pattern.along, {first, step}},
            {pattern.across, k(phase)}};
  };
  auto phases = llvm::map_to_vector(llvm::seq(period), [&](int64_t phase) {
    return k.vector.spread(
        k.element(nest.result, pointOf(phase, /*step=*/1), k.vector, facts));
  });
  Ptr start = k.output().at(pointOf(0, /*step=*/0));
  for (int64_t done = 0; done < period * width; done += width) {
    Axes picked =
        llvm::map_to_vector(llvm::seq(done, done + width), [&](int64_t place) {
          return place % period * width + place / period;
        });
    k.vector.store(shuffle(k, phases, picked), start + done);
  }
}

/// A task is a piece of a row. What fills no vector goes an element at a time.
std::optional<Size> emitInterleaved(const Nest &nest) {
  constexpr int64_t piece = 512, enoughElements = 1 << 10;
  Kernel &k = nest.k;
  if (!k.hasSimd || nest.inner.empty() ||
      k.output().stride(nest.inner.back()) != 1 ||
      (nest.rows * nest.length).typical() < enoughElements ||
      typeOf(nest.result).getElementType().getIntOrFloatBitWidth() < 8 ||
      plan::findAnchor(k.op.getBody()))
    return std::nullopt;
  std::optional<Pattern> pattern = shortInnerAxis(nest);
  if (!pattern)
    pattern = dividedInnerAxis(nest);
  if (!pattern)
    return std::nullopt;

  int64_t period = pattern->period, width = k.vector.width;
  Size phases = nest.countOf(pattern->across),
       count = nest.countOf(pattern->along) * phases;
  Size whole = floorDiv(count, period * width) * width,
       pieces = max(ceilDiv(whole, piece), 1);
  if (whole.typical() == 0)
    return std::nullopt;
  Axes varying = pattern->along;
  varying.append(pattern->across);
  k.loop(k.begin, k.end, 1, [&](Int task) {
    Int row = task / pieces, from = task % pieces * piece;
    RowFacts facts =
        k.hoistInvariants(nest.result, {{pattern->outer, row}}, varying);
    k.loop(from, min(from + piece, whole), width,
           [&](Int first) { emitRepeats(nest, *pattern, row, first, facts); });
    k.when(equal(task % pieces, pieces - 1), [&] {
      k.loop(whole * period, count, 1, [&](Int place) {
        nest.compute({{pattern->outer, row},
                      {pattern->along, place / phases},
                      {pattern->across, place % phases}},
                     Span(k, 1), facts);
      });
    });
  });
  return nest.countOf(pattern->outer) * pieces;
}

} // namespace onnxc::cpu::loops
