#include "targets/CPU/Strategies/Tile.h"

#include "lib/Support/ElementType.h"

namespace onnxc::cpu {

/// On a core that starts two FMAs and two loads a cycle, takes four for an FMA,
/// and gets 24 bytes a cycle of the panel.
double Tile::stepCycles(int64_t rows, int64_t vectors, const Machine &machine) {
  if (rows == 0 || vectors == 0)
    return 0;
  auto r = static_cast<double>(rows), v = static_cast<double>(vectors);
  double streaming =
      v * static_cast<double>(machine.lanes * sizeof(float)) / 24;
  // The bounds do not overlap perfectly, which settles ties for fewer loads.
  return std::max({r * v / 2, (r + v) / 2, 4.0, streaming}) +
         (r + streaming) / 16;
}

SmallVector<std::pair<int64_t, int64_t>> Tile::shapes(const Machine &machine,
                                                      int64_t maxRows) {
  SmallVector<std::pair<int64_t, int64_t>> all;
  for (int64_t rows = 1; rows <= maxRows; ++rows)
    // Beside the sums are one row of the panel and one broadcast.
    for (int64_t vectors = 1; (rows + 1) * vectors + 1 <= machine.registers;
         ++vectors)
      all.emplace_back(rows, vectors);
  return all;
}

Tile::Tile(Kernel &k, int64_t height, ArrayRef<Span> vectors)
    : k(k), height(height), vectors(vectors),
      sums(height * vectors.size(),
           k.vector.spread(k.real(k.getF32Type(), 0))) {}

void prefetchLine(Kernel &k, Ptr address, bool isUrgent) {
  LLVM::Prefetch::create(k, address.address, /*rw=*/0,
                         /*hint=*/isUrgent ? 3 : 2, /*cache=*/1);
}

void Tile::prefetch(Ptr from, const Size &bytesPerStep, bool isSparse) {
  sums.push_back(from.address);
  prefetchStep = bytesPerStep;
  prefetchLines =
      isSparse ? 1
               : llvm::divideCeilSigned(bytesPerStep.asStatic().value_or(1),
                                        cacheLine);
}

void Tile::accumulate(ArrayRef<Ptr> rows, const Size &rowStride, Ptr panel,
                      const Size &panelStride, const Size &depth) {
  k.unrolled(depth, /*factor=*/4, sums, [&](Int step) {
    SmallVector<Value> b;
    for (auto [v, span] : llvm::enumerate(vectors))
      b.push_back(span.load(panel + step * panelStride + v * span.width));
    if (prefetchLines > 0) {
      Ptr next = k.pointer(sums.back(), k.getI8Type());
      for (int64_t line = 0; line < prefetchLines; ++line)
        prefetchLine(k, next + line * cacheLine);
      sums.back() = (next + prefetchStep).address;
    }
    constexpr int64_t stepsAhead = 4;
    for (int64_t column = 0;
         readsAhead && column < vectorCount() * k.vector.width;
         column += cacheLine / byteWidth(panel.element))
      prefetchLine(k, panel + (step + stepsAhead) * panelStride + column,
                   /*isUrgent=*/true);
    Value *sum = sums.begin();
    for (Ptr row : rows) {
      Value a = k.vector.spread(k.load(k.getF32Type(), row + step * rowStride));
      for (Value vector : b) {
        *sum = k.fma(a, vector, *sum);
        ++sum;
      }
    }
  });
}

void Tile::load(Ptr from, int64_t pitch) {
  for (int64_t r = 0; r < height; ++r)
    for (size_t v = 0; v < vectors.size(); ++v)
      sum(r, v) = k.vector.load(from + (r * pitch + v * k.vector.width));
}

void Tile::store(Ptr to, int64_t pitch) {
  for (int64_t r = 0; r < height; ++r)
    for (size_t v = 0; v < vectors.size(); ++v)
      k.vector.store(sum(r, v), to + (r * pitch + v * k.vector.width));
}

} // namespace onnxc::cpu
