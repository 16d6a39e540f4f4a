#include "passes/Device.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_NARROWRESULTS
#include "passes/Passes.h.inc"

/// Whether the user of a tensor would round it anyway: it is a factor of a
/// product, or is copied into a narrow result. Masks keep their range.
static bool isRoundedBy(OpOperand &use) {
  auto group = dyn_cast<plan::GroupOp>(use.getOwner());
  if (!group)
    return plan::storedTypeOf(use.getOwner()) != nullptr;
  return llvm::any_of(
      group.getBody().getArgument(use.getOperandNumber()).getUses(),
      [](OpOperand &inner) {
        return isFactor(inner) && isUnquantizedProduct(inner.getOwner());
      });
}

/// Kernels convert as they load and store; routines and the caller do not.
static bool isKernel(Operation *op) {
  return isa<plan::GroupOp, plan::CopyOp, graph::ConcatOp>(op);
}

static Operation *anchorOfKernel(Operation *op) {
  auto group = dyn_cast<plan::GroupOp>(op);
  return group ? plan::findAnchor(group.getBody()) : nullptr;
}

/// What a normalization reads may be squares, or a residual sum that has grown
/// past the range of f16.
static bool normalizes(Operation *op) {
  return isa_and_nonnull<graph::NormalizeOp, graph::SkipNormalizeOp,
                         graph::ReduceOp>(anchorOfKernel(op));
}

static bool shouldBeNarrow(Operation *op) {
  Operation *anchor = anchorOfKernel(op);
  bool isWanted = isSingleProduct(anchor) && isUnquantizedProduct(anchor);
  for (SmallVector<Operation *> views{op}; !views.empty();)
    for (OpOperand &use : views.pop_back_val()->getUses()) {
      if (belongsTo<graph::View>(use.getOwner()))
        views.push_back(use.getOwner());
      else if (!isKernel(use.getOwner()) || normalizes(use.getOwner()))
        return false;
      isWanted |= isRoundedBy(use);
    }
  return isWanted && !belongsTo<graph::Serial>(anchor);
}

namespace {
struct NarrowResults : impl::NarrowResultsBase<NarrowResults> {
  explicit NarrowResults(const Devices &devices) : devices(devices) {}

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      Type half = precisionOf(model);
      if (!half || !isHalf(half))
        continue;
      SmallVector<Operation *> ops = tensorOpsIn(model);
      for (Operation *op : llvm::reverse(ops))
        if (isKernel(op) && devices.of(op).storesResultsAs(half) &&
            typeOf(op->getResult(0)).getElementType().isF32() &&
            shouldBeNarrow(op))
          op->setAttr(plan::storedAttr, TypeAttr::get(half));
    }
  }

  const Devices &devices;
};
} // namespace

std::unique_ptr<Pass> createNarrowResults(const Devices &devices) {
  return std::make_unique<NarrowResults>(devices);
}

} // namespace onnxc
