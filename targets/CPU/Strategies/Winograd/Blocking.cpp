#include "targets/CPU/Strategies/Winograd/Blocking.h"

#include "targets/CPU/Strategies/Tiles.h"

namespace onnxc::cpu::winograd {

Blocking::Blocking(graph::ConvOp op, const WinogradVariant &variant,
                   const Machine &machine)
    : m(variant.outputTile), side(m + 2), points(side * side),
      height(variant.rows), vectors(variant.vectors),
      width(vectors * machine.lanes), block(variant.patchesPerBlock()),
      channels(shapeOf(op.getFilter())[2].constantTerm()),
      results(shapeOf(op.getFilter())[1].constantTerm()),
      panels(llvm::divideCeilSigned(results, width)),
      pitch(llvm::divideCeilSigned(channels, machine.lanes) * machine.lanes),
      inputsPerPoint(block * pitch + line),
      productsPerPoint(block * width + line),
      inputsAt(llvm::divideCeilSigned(block, line) * line + line),
      productsAt(inputsAt + points * inputsPerPoint),
      floats(productsAt + points * productsPerPoint),
      down(ceilDiv(shapeOf(op)[2], m)), across(ceilDiv(shapeOf(op)[3], m)),
      patches(shapeOf(op)[0] * down * across) {}

/// Arithmetic and waiting for weights overlap, though not perfectly.
static double withWeights(double arithmetic, double waiting) {
  return std::max(arithmetic, waiting) + std::min(arithmetic, waiting) / 4;
}

/// Bytes a cycle, from memory and from the cache that cores share.
constexpr double fromMemory = 4, fromSharedCache = 8;

double Blocking::cycles(const Machine &machine) const {
  auto real = [](auto integer) { return static_cast<double>(integer); };
  int64_t count = std::max<int64_t>(patches.typical(), 1);
  double blocks = real(llvm::divideCeilSigned(count, block)),
         cache = real(machine.cacheBytes) * 0.75;
  double weightBytes = real(points * channels * panels * width * sizeof(float)),
         ownBytes = real(floats * sizeof(float));
  double waiting = weightBytes / fromMemory;
  if (weightBytes + ownBytes > cache)
    waiting += (blocks - 1) * weightBytes / fromSharedCache;
  double spilling = blocks * real(panels + 1) *
                    std::max(ownBytes - cache * 0.75, 0.0) / fromSharedCache;
  double products = real(llvm::divideCeilSigned(count, height) * points *
                         panels * (channels + 4)) *
                    stepCycles({height, vectors}, machine);
  double transforms =
      5 * real(count * points * (pitch + panels * width)) / real(machine.lanes);
  return withWeights(products, waiting) + transforms + spilling;
}

double directCycles(graph::ConvOp op, const Machine &machine) {
  auto weightBytes =
      static_cast<double>(typeOf(op.getFilter()).getNumBytes().typical());
  return withWeights(cyclesInTiles(productOfConv(op), machine),
                     weightBytes / fromMemory);
}

} // namespace onnxc::cpu::winograd
