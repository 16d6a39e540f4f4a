#include "passes/Passes.h"
#include "passes/Plan/Decompose.h"
#include "passes/Strategy.h"

namespace onnxc {

#define GEN_PASS_DEF_CHOOSESTRATEGIES
#include "passes/Passes.h.inc"

namespace {
struct ChooseStrategies : impl::ChooseStrategiesBase<ChooseStrategies> {
  explicit ChooseStrategies(const Target &target) : target(target) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect>();
  }

  void choose(Operation *op) const {
    const Strategy *best = nullptr;
    for (const Strategy *strategy : target.strategies())
      if (strategy->opName == op->getName().getStringRef() &&
          (!best || strategy->priority > best->priority) &&
          !strategy->obstacle(op))
        best = strategy;
    if (!best)
      return decompose(op);
    op->setAttr(
        plan::strategyAttr,
        plan::StrategyAttr::get(op->getContext(), best->name, best->adopt(op)));
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      for (Operation &op : llvm::make_early_inc_range(model.front()))
        if (belongsTo<graph::Heavy>(&op))
          choose(&op);
  }

  const Target &target;
};
} // namespace

std::unique_ptr<Pass> createChooseStrategies(const Target &target) {
  return std::make_unique<ChooseStrategies>(target);
}

} // namespace onnxc
