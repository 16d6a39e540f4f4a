#include "passes/State/WrittenOnce.h"

#include "dialects/Graph/Builder.h"
#include "passes/State/CacheUpdate.h"

namespace onnxc {

bool liesIn(Operation *op, ArrayRef<Block *> blocks) {
  return llvm::any_of(
      blocks, [&](Block *block) { return block->findAncestorOpInBlock(*op); });
}

std::optional<WrittenOnce> WrittenOnce::match(Value past, OpOperand &next,
                                              ArrayRef<Block *> firstRuns) {
  auto result = dyn_cast<OpResult>(next.get());
  auto choice = result ? dyn_cast<graph::IfOp>(result.getOwner()) : nullptr;
  if (!choice || !result.hasOneUse() ||
      llvm::any_of(past.getUsers(),
                   [&](Operation *user) { return liesIn(user, firstRuns); }))
    return std::nullopt;
  auto givenBy = [&](int side) -> OpOperand & {
    return choice->getRegion(side).front().getTerminator()->getOpOperand(
        result.getResultNumber());
  };
  for (int side : {0, 1})
    if (liesIn(givenBy(side).getOwner(), firstRuns) &&
        beforeRenaming(givenBy(1 - side).get()) == past)
      return WrittenOnce(past, next, givenBy(side), givenBy(1 - side));
  return std::nullopt;
}

void WrittenOnce::rewrite(plan::StateAttr state) const {
  graph::Builder first(written->getOwner());
  Value value = beforeRenaming(written->get());
  // So that it need not stay in the arena until the branch ends.
  if (value.getParentBlock() == first.getBlock())
    first.setInsertionPointAfterValue(value);
  for (auto [size, expected] : llvm::zip(shapeOf(value), shapeOf(past)))
    first.require(size, graph::Relation::Equal, expected,
                  "the first run gives the state a dimension of {0}, and its "
                  "input has {1}");
  written->set(plan::StateReplaceOp::create(
      first, state, first(value).reshape(shapeOf(past))));

  graph::Builder later(kept->getOwner());
  kept->set(plan::StateReplaceOp::create(later, state, past));
  next->get().setType(past.getType());
}

} // namespace onnxc
