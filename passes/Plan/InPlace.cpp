#include "passes/Plan/InPlace.h"

#include "dialects/Plan/Layout.h"
#include "llvm/ADT/SetVector.h"

namespace onnxc {

bool isUsedInPlace(Value argument) {
  if (argument.hasOneUse() && isa<graph::ScatterOp>(*argument.user_begin()))
    return argument.use_begin()->getOperandNumber() == 0;
  SetVector<Operation *> users(argument.user_begin(), argument.user_end());
  for (size_t next = 0; next < users.size(); ++next) {
    if (!belongsTo<graph::Pointwise>(users[next]) &&
        !isa<plan::YieldOp>(users[next]))
      return false;
    users.insert_range(users[next]->getUsers());
  }
  return true;
}

bool canCarryInPlace(graph::LoopOp loop, unsigned position) {
  Block &body = loop.getBody().front();
  Value old = body.getArgument(position),
        next = body.getTerminator()->getOperand(position);
  auto writer = next.getDefiningOp<plan::GroupOp>();
  if (!writer || writer->getBlock() != &body ||
      next.getType() != old.getType() ||
      next.getType() != loop.getResult(position).getType() ||
      dependsOnData(shapeOf(next)) || !plan::layoutOf(next).isRowMajor(next) ||
      plan::storedTypeOf(writer) ||
      plan::deviceOf(writer) != plan::deviceOf(loop))
    return false;
  // A value has one buffer.
  if (llvm::is_contained(
          body.getTerminator()->getOperands().take_front(position), next))
    return false;

  SmallVector<Value> views{old};
  while (!views.empty())
    for (OpOperand &use : views.pop_back_val().getUses()) {
      Operation *user = body.findAncestorOpInBlock(*use.getOwner());
      if (belongsTo<graph::View>(use.getOwner()))
        views.push_back(use.getOwner()->getResult(0));
      else if (user == writer ? use.get() != old ||
                                    !isUsedInPlace(writer.getBody().getArgument(
                                        use.getOperandNumber()))
                              : writer->isBeforeInBlock(user))
        return false;
    }
  return true;
}

} // namespace onnxc
