#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_CLEANUP
#include "passes/Passes.h.inc"

/// The first of several equal checks is the one that would fail.
static void removeRepeatedChecks(Block &block) {
  DenseSet<std::tuple<Attribute, Attribute, Attribute>> seen;
  for (auto check :
       llvm::make_early_inc_range(block.getOps<graph::RequireOp>()))
    if (!seen.insert({check.getRelationAttr(), check.getLhsAttr(),
                      check.getRhsAttr()})
             .second)
      check.erase();
}

void optimize::removeDeadCode(func::FuncOp model) {
  model.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isOpTriviallyDead(op) && !isa<func::FuncOp>(op))
      op->erase();
  });
}

namespace {
struct CleanUp : impl::CleanUpBase<CleanUp> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      model.walk([](Block *block) { removeRepeatedChecks(*block); });
      optimize::removeDeadCode(model);
      IRRewriter rewriter(&getContext());
      DominanceInfo dominance(model);
      eliminateCommonSubExpressions(rewriter, dominance, model);
    }
  }
};
} // namespace

} // namespace onnxc
