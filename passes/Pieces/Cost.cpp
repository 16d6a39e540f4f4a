#include "passes/Pieces/Cost.h"

#include "lib/Support/ElementType.h"
#include "passes/Strategy.h"

namespace onnxc {

using namespace graph;

constexpr double bytesPerCycle = 8, streamedBytesPerCycle = 1.5,
                 cyclesToLaunch = 500;

bool takesNoMemory(Operation *op) {
  if (auto map = dyn_cast<MapOp>(op))
    return map.getInputs().empty() && !loopsInside(map);
  return belongsTo<View>(op) ||
         isa<ConstantOp, LiteralOp, SizesOp, plan::StateReadOp,
             plan::StateAppendOp, plan::PlaceOp>(op);
}

bool isStored(Operation *op) {
  return op->getNumResults() > 0 && !takesNoMemory(op) &&
         (isa<ReduceOp, ConcatOp, CallOp, IfOp, LoopOp>(op) ||
          !llvm::all_of(op->getUsers(), belongsTo<Pointwise>));
}

double CostModel::bytesOf(Value tensor) const {
  TensorType type = typeOf(tensor);
  auto [known, isNew] = bytesByType.try_emplace(
      type, static_cast<double>(byteWidth(type.getElementType())));
  if (isNew)
    for (const Size &size : type.getShape())
      known->second *= valueOf(size);
  return known->second;
}

CostModel::Cost CostModel::costOf(Operation *op) const {
  auto [known, isNew] = costs.try_emplace(op);
  return isNew ? known->second = estimate(op) : known->second;
}

/// A stored result is written once, and read about once.
CostModel::Cost CostModel::estimate(Operation *op) const {
  Cost cost;
  if (op->getNumResults() == 0 || takesNoMemory(op))
    return cost;
  double bytes = bytesOf(op->getResult(0));
  cost.cycles = bytes / sizeof(float) / multiplyAddsPerCycle;
  if (isStored(op))
    cost = {cost.cycles + 2 * bytes / bytesPerCycle, cyclesToLaunch};
  if (auto product = dyn_cast<ProductOpInterface>(op)) {
    cost.cycles += valueOf(product.getNumMultiplyAdds()) / multiplyAddsPerCycle;
    for (Value operand : op->getOperands().drop_front())
      cost.cyclesPerLaunch +=
          rootOf(operand).getDefiningOp<ConstantOp>()
              ? bytesOf(rootOf(operand)) /
                    (streamsWeights ? streamedBytesPerCycle : bytesPerCycle)
              : 0;
  }
  return cost;
}

double CostModel::cyclesOf(Block &block, const Target &target) const {
  double total = 0;
  for (Operation &op : block) {
    if (auto loop = dyn_cast<LoopOp>(op)) {
      total +=
          valueOf(loop.getLimit()) * cyclesOf(loop.getBody().front(), target);
    } else if (isa<IfOp>(op)) {
      for (Region &branch : op.getRegions())
        total += cyclesOf(branch.front(), target) / 2;
    } else {
      auto [cycles, perLaunch] = costOf(&op);
      const Strategy *strategy = target.strategyOf(&op);
      total += perLaunch + cycles * (strategy ? strategy->timeRatio(&op) : 1);
    }
  }
  return total;
}

} // namespace onnxc
