#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"
#include "passes/RegionHash.h"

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

/// Meanwhile each op with regions has their hash as an attribute.
static void mergeEqualOps(func::FuncOp model) {
  IRRewriter rewriter(model.getContext());
  StringAttr key = rewriter.getStringAttr("hash");
  model.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op->getNumRegions() == 0)
      return;
    llvm::hash_code hash =
        llvm::hash_combine_range(llvm::map_range(op->getRegions(), hashOf));
    op->setDiscardableAttr(key,
                           rewriter.getIndexAttr(static_cast<int64_t>(hash)));
  });
  DominanceInfo dominance(model);
  eliminateCommonSubExpressions(rewriter, dominance, model);
  model.getBody().walk([&](Operation *op) {
    if (op->getNumRegions() > 0)
      op->removeDiscardableAttr(key);
  });
}

namespace {
struct CleanUp : impl::CleanUpBase<CleanUp> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      model.walk([](Block *block) { removeRepeatedChecks(*block); });
      optimize::removeDeadCode(model);
      mergeEqualOps(model);
    }
  }
};
} // namespace

} // namespace onnxc
