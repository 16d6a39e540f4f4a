// When Winograd's convolution is used, and in which variant. Kernel.h explains
// the algorithm.

#include "dialects/Plan/Layout.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/Decompose.h"
#include "targets/CPU/Strategies/Strategies.h"
#include "targets/CPU/Strategies/Winograd/Kernel.h"
#include "targets/CPU/Strategies/Winograd/Transforms.h"

#include <map>

namespace onnxc::cpu::winograd {

using graph::ConvOp;

/// Whether a tensor will be packed, however layouts turn out.
static bool isPlainConstant(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<graph::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor.getDefiningOp<graph::ConstantOp>();
}

/// How much each tap of the window adds to the filter at each point, in each
/// slot.
static SmallVector<double> filterTransform(const Blocking &blocking) {
  auto weights = filterWeights(blocking.m);
  SmallVector<int64_t> tapStrides = computeSuffixProduct(blocking.window),
                       slotStrides = computeSuffixProduct(
                           asStatic(blocking.slotShape).value_or(Axes()));
  int64_t taps = computeProduct(blocking.window);
  SmallVector<double> matrix(blocking.points * blocking.slots * taps);
  for (int64_t point : llvm::seq(blocking.points))
    for (int64_t tap : llvm::seq(taps)) {
      SmallVector<int64_t> place = delinearize(tap, tapStrides);
      double weight = 1;
      for (auto [axis, own] : {std::pair(blocking.yAxis, point / blocking.side),
                               {blocking.xAxis, point % blocking.side}})
        if (axis >= 0) {
          weight *= weights[own][place[axis] % 3];
          place[axis] /= 3;
        }
      matrix[(point * blocking.slots + linearize(place, slotStrides)) * taps +
             tap] = weight;
    }
  return matrix;
}

namespace {

class ConvWinograd : public CpuStrategy {
public:
  explicit ConvWinograd(const Machine &machine)
      : CpuStrategy("conv.winograd", ConvOp::getOperationName(),
                    /*priority=*/15, machine) {}

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    ArrayRef<Size> filter = shapeOf(op.getFilter());
    if (!isPlainConstant(op.getFilter()) || !asStatic(filter))
      return "the filter is not a constant in f32";
    if (filter[0] != 1 || Geometry(op).xAxis < 0)
      return "it needs one group, and three taps along an axis with no stride";
    if (provedAtMost(filter[2], 7) ||
        !provedAtMost(product(op.getWindow()), 128) ||
        !provedAtMost(filter[2] * Geometry(op).slots, 1 << 12))
      return "it has too few channels, or too many channels or taps";
    return unlessF32(op);
  }

  std::optional<std::string> whyUnprofitable(Operation *anchor,
                                             Goal goal) const override {
    if (machine.isBare())
      return "its weights and its code would take too much flash";
    if (goal == Goal::Memory)
      return "its weights take more memory";
    auto op = cast<ConvOp>(anchor);
    // Along one axis less is gained for weights that take twice the memory.
    if (double ratio = timeRatio(op);
        ratio > (Geometry(op).yAxis < 0 ? 0.8 : 0.9))
      return formatv("it would take {0:P0} of the direct form's time", ratio);
    return std::nullopt;
  }

  double timeRatio(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    return fastestFirst(op).begin()->first /
           std::max(directCycles(op, machine), 1.0);
  }

  /// For each output tile, the best few, with no more than two of them that
  /// differ only in the size of a block.
  SmallVector<Variant> variants(Operation *op, Goal) const override {
    SmallVector<Variant> best;
    std::map<int64_t, int> perOutputTile;
    std::map<std::array<int64_t, 3>, int> perRegisterTile;
    for (const auto &[cycles, variant] : fastestFirst(cast<ConvOp>(op))) {
      int &alike = perOutputTile[variant.outputTile],
          &closelyAlike = perRegisterTile[{variant.outputTile, variant.rows,
                                           variant.vectors}];
      if (alike < 6 && closelyAlike < 2) {
        best.push_back(variant);
        ++alike;
        ++closelyAlike;
      }
    }
    return best;
  }

  /// The tile covers the same panel, with as many of its rows as fit.
  Variant translate(Operation *, const Variant &planned,
                    const Machine &plannedFor) const override {
    WinogradVariant other = *planned.as<WinogradVariant>();
    int64_t rows = other.rows,
            vectors = other.vectors * plannedFor.lanes / machine.lanes;
    while (rows > 1 &&
           !chooseFloatMicrokernel(machine)->fits(machine, rows, vectors))
      --rows;
    return WinogradVariant{.outputTile = other.outputTile,
                           .rows = rows,
                           .vectors = vectors,
                           .tilesPerBlock = other.patchesPerBlock() / rows};
  }

  StringRef microkernelNameOf(Operation *) const override {
    return chooseFloatMicrokernel(machine)->name;
  }

  OperandLayout layoutOf(OpOperand &operand) const override {
    int64_t rank = typeOf(operand.get()).getRank();
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(rank, 1)};
    Blocking blocking = blockingOf(operand.getOwner());
    return {.order = joined<int64_t>(0, axesBetween(3, rank), {2, 1}),
            .panelWidth = blocking.width,
            .transform = filterTransform(blocking)};
  }

  int64_t vectorAxis(Operation *) const override { return 1; }
  Size workspace(Operation *op) const override {
    return blockingOf(op).floats * sizeof(float);
  }

  Work emit(Kernel &k, Operation *op) const override {
    return emitConvolution(k, cast<ConvOp>(op), blockingOf(op));
  }

private:
  Blocking blockingOf(Operation *op) const {
    return {cast<ConvOp>(op), variantOf<WinogradVariant>(op), machine};
  }

  /// All variants, by their estimated cycles.
  std::multimap<double, WinogradVariant> fastestFirst(ConvOp op) const {
    constexpr int64_t maxRows = 14, maxPatchesPerBlock = 64;
    std::multimap<double, WinogradVariant> all;
    // F(2, 3) has no guard against the pixels that a short segment should not
    // see.
    for (int64_t outputTile = Geometry(op).hasShortSegment() ? 4 : 2;
         outputTile <= 4; outputTile += 2)
      for (auto [rows, vectors] :
           tileShapes(machine, *chooseFloatMicrokernel(machine), maxRows))
        for (int64_t tiles = 1; tiles * rows <= maxPatchesPerBlock; ++tiles) {
          WinogradVariant variant{.outputTile = outputTile,
                                  .rows = rows,
                                  .vectors = vectors,
                                  .tilesPerBlock = tiles};
          Blocking blocking(op, variant, machine);
          if (tiles == 1 || blocking.block - rows < blocking.typicalPatches)
            all.emplace(blocking.cycles(machine), variant);
        }
    return all;
  }
};

} // namespace
} // namespace onnxc::cpu::winograd

namespace onnxc::cpu {

std::unique_ptr<CpuStrategy> createConvWinograd(const Machine &machine) {
  return std::make_unique<winograd::ConvWinograd>(machine);
}

} // namespace onnxc::cpu
