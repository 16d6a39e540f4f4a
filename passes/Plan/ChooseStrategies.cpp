#include "passes/Decompose.h"
#include "passes/Passes.h"
#include "passes/Strategy.h"

namespace onnxc {

#define GEN_PASS_DEF_CHOOSESTRATEGIES
#include "passes/Passes.h.inc"

namespace {
struct ChooseStrategies : impl::ChooseStrategiesBase<ChooseStrategies> {
  ChooseStrategies(const Target &target, ChooseStrategiesOptions options)
      : ChooseStrategiesBase(options), target(target) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect>();
  }

  void choose(Operation *op) const {
    const Strategy *best = nullptr;
    for (const Strategy *strategy : target.strategies())
      if (strategy->opName == op->getName().getStringRef() &&
          strategy->isForGpu() == plan::isOnGpu(op) &&
          (!best || strategy->priority > best->priority) &&
          !strategy->obstacle(op))
        best = strategy;
    if (!best) {
      Operation *before = op->getPrevNode();
      graph::Builder b(op);
      op->replaceAllUsesWith(decompose(b, op));
      auto parts = llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
          before ? std::next(before->getIterator()) : op->getBlock()->begin(),
          op->getIterator())));
      for (Operation *part : parts)
        plan::setOnGpu(part, plan::isOnGpu(op));
      chooseAll(parts);
      return op->erase();
    }
    op->setAttr(plan::strategyAttr,
                plan::StrategyAttr::get(
                    op->getContext(), best->name,
                    best->adopt(op, lean ? Goal::Memory : Goal::Speed)));
  }

  void chooseAll(ArrayRef<Operation *> ops) const {
    for (Operation *op : ops)
      if (belongsTo<graph::Heavy>(op))
        choose(op);
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      chooseAll(tensorOpsIn(model));
  }

  const Target &target;
};
} // namespace

std::unique_ptr<Pass> createChooseStrategies(const Target &target,
                                             ChooseStrategiesOptions options) {
  return std::make_unique<ChooseStrategies>(target, options);
}

} // namespace onnxc
