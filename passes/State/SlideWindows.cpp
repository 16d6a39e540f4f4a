// attention(q, cache, mask that hides all but the last n old keys)
//   ->  attention(q, cache[past - n:], mask[past - n:])

#include "dialects/Graph/Builder.h"
#include "dialects/Plan/State.h"
#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"
#include "passes/State/HiddenKeys.h"

namespace onnxc {

#define GEN_PASS_DEF_SLIDEWINDOWS
#include "passes/Passes.h.inc"

using graph::AttentionOp;

/// The cache whose rows are the keys or the values of attention, or null.
static plan::StateAttr cacheOfRows(Value rows) {
  plan::StateAttr state = plan::stateUpdatedBy(rows);
  return state && state.getAxis() == typeOf(rows).getRank() - 2 ? state
                                                                : nullptr;
}

namespace {
class WindowFinder {
public:
  void narrow(AttentionOp op);
  void shrinkCaches(func::FuncOp model);

private:
  /// The slices that `narrow` has made, and how many old rows each has.
  DenseMap<Operation *, int64_t> windows;
};
} // namespace

void WindowFinder::narrow(AttentionOp op) {
  plan::StateAttr state = cacheOfRows(op.getKey());
  if (!state || !cacheOfRows(op.getValue()))
    return;
  int64_t rowAxis = op.getType().getRank() - 2;
  Size past = state.getBefore()[rowAxis];
  std::optional<int64_t> window =
      findWindow(op, past, static_cast<int64_t>(past.bounds().hi));
  if (!window || cacheOfRows(op.getValue()).getBefore()[rowAxis] != past)
    return;

  graph::Builder b(op);
  Size kept = min(past, *window);
  for (OpOperand &operand : llvm::drop_begin(op->getOpOperands())) {
    bool isMask = !isFactor(operand);
    Value slice =
        b(operand.get())
            .slice(rowAxis + isMask, past - kept, kept + state.getNumAdded());
    operand.set(slice);
    if (!isMask)
      windows[slice.getDefiningOp()] = *window;
  }
}

/// A cache needs no more rows than the widest of its readers sees.
void WindowFinder::shrinkCaches(func::FuncOp model) {
  DenseMap<plan::StateAttr, int64_t> widest;
  model.walk([&](Operation *op) {
    if (isa<plan::StateCommitOp>(op))
      return;
    for (OpOperand &operand : op->getOpOperands()) {
      plan::StateAttr state = plan::stateHolding(operand.get());
      bool isPassedOn = state && isa<graph::ResultsOp>(op) &&
                        isa<graph::IfOp>(op->getParentOp()) &&
                        plan::stateUpdatedBy(op->getParentOp()->getResult(
                            operand.getOperandNumber()));
      if (state && !isPassedOn)
        widest[state] =
            std::max(widest[state], windows.lookup_or(op, maxDimension));
    }
  });
  model.walk([&](Operation *op) {
    plan::StateAttr state = plan::stateNamedBy(op);
    int64_t window = widest.lookup_or(state, maxDimension);
    if (window == maxDimension || state.getWindow() > 0 ||
        !isBounded(state.getNumAdded()))
      return;
    plan::StateAttr sliding = state.withWindow(window, /*trimmed=*/false);
    if (sliding.getBufferBytes() < state.getBufferBytes())
      op->setAttr("state", sliding);
  });
}

namespace {
struct SlideWindows : impl::SlideWindowsBase<SlideWindows> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      WindowFinder finder;
      model.walk([&](AttentionOp op) { finder.narrow(op); });
      finder.shrinkCaches(model);
    }
  }
};
} // namespace

} // namespace onnxc
