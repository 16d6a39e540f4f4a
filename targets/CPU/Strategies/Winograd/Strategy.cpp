// When Winograd's convolution is used, and in which variant. Kernel.h explains
// the algorithm.

#include "dialects/Plan/Layout.h"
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

namespace {

class ConvWinograd : public CpuStrategy {
public:
  explicit ConvWinograd(const Machine &machine)
      : CpuStrategy("conv.winograd", ConvOp::getOperationName(),
                    /*priority=*/15, machine) {}

  std::optional<std::string> whyUnsupported(Operation *anchor) const override {
    auto op = cast<ConvOp>(anchor);
    ArrayRef<Size> filter = shapeOf(op.getFilter());
    if (op.getWindow() != ArrayRef<Size>{3, 3} || filter[0] != 1 ||
        !llvm::all_of(
            llvm::concat<const int64_t>(op.getStrides(), op.getDilations()),
            [](int64_t step) { return step == 1; }))
      return "it is not 3 x 3 with one group and steps of one";
    if (!isPlainConstant(op.getFilter()) || !asStatic(filter))
      return "the filter is not a constant in f32";
    if (provedAtMost(filter[2], 7) || !provedAtMost(filter[2], 1 << 12))
      return "it has too few channels, or too many";
    return unlessF32(op);
  }

  std::optional<std::string> whyUnprofitable(Operation *anchor,
                                             Goal goal) const override {
    if (machine.isBare())
      return "its weights and its code would take too much flash";
    if (goal == Goal::Memory)
      return "its weights take more memory";
    auto op = cast<ConvOp>(anchor);
    double direct = directCycles(op, machine),
           own = fastestFirst(op).begin()->first;
    if (own > 0.9 * direct)
      return formatv("it would take {0:P0} of the direct form's time",
                     own / direct);
    return std::nullopt;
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
    if (operand.getOperandNumber() == 0)
      return {plan::orderWithInnermost(4, 1)};
    Blocking blocking = blockingOf(operand.getOwner());
    OperandLayout layout{{0, 3, 4, 2, 1}, blocking.width};
    auto weights = filterWeights(blocking.m);
    for (const auto &down : weights)
      for (const auto &across : weights)
        for (size_t tap = 0; tap < 9; ++tap)
          layout.transform.push_back(down[tap / 3] * across[tap % 3]);
    return layout;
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
    for (int64_t outputTile : {2, 4})
      for (auto [rows, vectors] :
           tileShapes(machine, *chooseFloatMicrokernel(machine), maxRows))
        for (int64_t tiles = 1; tiles * rows <= maxPatchesPerBlock; ++tiles) {
          WinogradVariant variant{.outputTile = outputTile,
                                  .rows = rows,
                                  .vectors = vectors,
                                  .tilesPerBlock = tiles};
          Blocking blocking(op, variant, machine);
          if (tiles == 1 || blocking.block - rows < blocking.patches.typical())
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
