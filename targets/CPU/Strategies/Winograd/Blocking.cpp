#include "targets/CPU/Strategies/Winograd/Blocking.h"

#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu::winograd {

Geometry::Geometry(graph::ConvOp op)
    : window(asStatic(op.getWindow()).value_or(Axes())),
      dilations(op.getDilations()) {
  int64_t rank = std::ssize(window);
  auto tapsOf = [&](int64_t axis) {
    return axis >= 0 && op.getStrides()[axis] == 1 ? window[axis] : 0;
  };
  for (int64_t axis : llvm::seq(rank))
    if (tapsOf(axis) >= std::max<int64_t>(tapsOf(xAxis), 3))
      xAxis = axis;
  if (tapsOf(rank - 1) == 3 && tapsOf(rank - 2) == 3)
    std::tie(yAxis, xAxis) = std::pair(rank - 2, rank - 1);
  for (int64_t axis : llvm::seq(rank))
    slotShape.push_back(isTransformed(axis) ? ceilDiv(window[axis], 3)
                                            : window[axis]);
  slots = product(slotShape).constantTerm();
}

Blocking::Blocking(graph::ConvOp op, const WinogradVariant &variant,
                   const Machine &machine)
    : Geometry(op), m(variant.outputTile), side(m + 2),
      points(yAxis < 0 ? side : side * side), mDown(yAxis < 0 ? 1 : m),
      sideDown(points / side), height(variant.rows), vectors(variant.vectors),
      width(vectors * machine.lanes), block(variant.patchesPerBlock()),
      channels(shapeOf(op.getFilter())[2].constantTerm()),
      results(shapeOf(op.getFilter())[1].constantTerm()),
      panels(llvm::divideCeilSigned(results, width)),
      pitch(llvm::divideCeilSigned(channels, machine.lanes) * machine.lanes),
      inputsPerPoint(block * slots * pitch + line),
      productsPerPoint(block * width + line),
      inputsAt(llvm::divideCeilSigned(block, line) * line + line),
      productsAt(inputsAt + points * inputsPerPoint),
      floats(productsAt + points * productsPerPoint),
      grid(gridOver(shapeOf(op))), patches(product(grid)) {
  Shape typical = llvm::map_to_vector(
      shapeOf(op), [](const Size &size) { return Size(size.typical()); });
  typicalPatches =
      std::max<int64_t>(product(gridOver(typical)).constantTerm(), 1);
}

Shape Blocking::gridOver(ArrayRef<Size> result) const {
  Shape counts{result[0]};
  for (auto [axis, size] : llvm::enumerate(result.drop_front(2)))
    counts.push_back(isTransformed(static_cast<int64_t>(axis))
                         ? ceilDiv(size, m * dilations[axis]) * dilations[axis]
                         : size);
  return counts;
}

/// Arithmetic and waiting for weights overlap, though not perfectly.
static double withWeights(double arithmetic, double waiting) {
  return std::max(arithmetic, waiting) + std::min(arithmetic, waiting) / 4;
}

/// Bytes a cycle, from memory and from the cache that cores share.
constexpr double fromMemory = 4, fromSharedCache = 8;

double Blocking::cycles(const Machine &machine) const {
  auto real = [](auto integer) { return static_cast<double>(integer); };
  int64_t count = typicalPatches;
  double blocks = real(llvm::divideCeilSigned(count, block)),
         cache = real(machine.cacheBytes) * 0.75;
  double weightBytes =
             real(points * slots * channels * panels * width * sizeof(float)),
         ownBytes = real(floats * sizeof(float));
  double waiting = weightBytes / fromMemory;
  if (weightBytes + ownBytes > cache)
    waiting += (blocks - 1) * weightBytes / fromSharedCache;
  double spilling = blocks * real(panels + 1) *
                    std::max(ownBytes - cache * 0.75, 0.0) / fromSharedCache;
  double products = real(llvm::divideCeilSigned(count, height) * points *
                         panels * (slots * channels + 4)) *
                    stepCycles({height, vectors}, machine);
  double transforms = (yAxis < 0 ? 3 : 5) *
                      real(count * points * (slots * pitch + panels * width)) /
                      real(machine.lanes);
  return withWeights(products, waiting) + transforms + spilling;
}

double directCycles(graph::ConvOp op, const Machine &machine) {
  auto weightBytes =
      static_cast<double>(typeOf(op.getFilter()).getNumBytes().typical());
  // A dilated window's taps that have only padding under a tile are skipped.
  double share = 1;
  for (auto [pad, dilation, size] :
       llvm::zip(op.getPads(), op.getDilations(), shapeOf(op).drop_front(2)))
    if (dilation > 1)
      share *= std::max(1 - static_cast<double>(pad.typical()) /
                                static_cast<double>(size.typical() + 1),
                        0.3);
  return withWeights(share * cyclesInTiles(productOfConv(op), machine),
                     weightBytes / fromMemory);
}

} // namespace onnxc::cpu::winograd
