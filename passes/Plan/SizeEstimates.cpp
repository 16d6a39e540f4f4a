#include "passes/Plan/SizeEstimates.h"

#include "lib/Support/Symbols.h"

namespace onnxc {

/// The cap keeps a sum of very many sizes from overflowing.
static int64_t capped(double bytes) {
  return static_cast<int64_t>(std::clamp(bytes, 0.0, 0x1p46));
}

/// A size that follows from an unbounded dimension, as after a stride, keeps a
/// bound that says nothing.
static bool hasBound(const Size::Atom &symbol) {
  constexpr int64_t strides = 64;
  return symbol.bounds.hi < (symbol.name.starts_with(runTimeMark)
                                 ? maxDimension / strides
                                 : maxDimension);
}

bool isBounded(const Size &size) {
  bool all = true;
  forEachSymbol(size, [&](const Size::Atom &symbol) {
    all &= hasBound(symbol) || isPieceSize(symbol);
  });
  return all;
}

int64_t budgetedBytes(const Size &size) {
  auto narrowed = [](const Size::Atom &symbol) {
    auto lo = static_cast<int64_t>(symbol.bounds.lo),
         hi = static_cast<int64_t>(symbol.bounds.hi);
    return hasBound(symbol) ? Size::symbol(symbol.name, lo, hi)
                            : std::max<int64_t>(lo, 1);
  };
  return capped(size.substitute(narrowed).bounds().hi);
}

int64_t expectedBytes(const Size &size) {
  return isBounded(size) ? budgetedBytes(size)
                         : capped(static_cast<double>(size.typical()));
}

} // namespace onnxc
