#include "lib/Support/Accountant.h"
#include "lib/Support/Error.h"
#include "passes/Passes.h"
#include "passes/Plan/Lifetimes.h"

namespace onnxc {

#define GEN_PASS_DEF_PLACEONDEVICES
#include "passes/Passes.h.inc"

using namespace graph;

/// A kernel's parameters may take 4 KiB.
constexpr unsigned maxGpuOperands = 200;

static bool isSmall(Value tensor) {
  return provedAtMost(typeOf(tensor).getNumElements(), 64);
}

static bool isCondition(OpOperand &use) {
  Operation *user = use.getOwner();
  auto loop =
      dyn_cast<LoopOp>(isa<ResultsOp>(user) ? user->getParentOp() : user);
  return isa<IfOp>(user) ||
         (loop && loop.getCondition() &&
          use.getOperandNumber() + 1 == user->getNumOperands());
}

/// The ops that only serve to decide shapes and branches.
static DenseSet<Operation *> findHostWork(ArrayRef<Operation *> ops) {
  DenseSet<Operation *> work;
  for (Operation *op : llvm::reverse(ops))
    if (isa<BindOp, AssignOp, RequireOp>(op) ||
        (!isa<IfOp, LoopOp>(op) && !op->use_empty() &&
         llvm::all_of(op->getOperands(), isSmall) &&
         llvm::all_of(op->getResults(), isSmall) &&
         llvm::all_of(op->getUses(), [&](OpOperand &use) {
           return work.contains(use.getOwner()) || isCondition(use);
         })))
      work.insert(op);
  return work;
}

/// What each op would cost. That is an estimate: kernels are not grouped yet,
/// so a result is taken to be stored unless pointwise ops alone use it.
static std::vector<NodeCost> estimateCosts(ArrayRef<Operation *> ops) {
  DenseMap<Value, int64_t> lastUse;
  for (auto [step, op] : llvm::enumerate(ops))
    for (Value operand : op->getOperands())
      lastUse[rootOf(operand)] = static_cast<int64_t>(step);
  auto bytesOf = [](Value tensor) {
    return budgetedBytes(typeOf(tensor).getNumBytes());
  };

  std::vector<NodeCost> costs;
  for (Operation *op : ops) {
    int64_t step = std::ssize(costs);
    NodeCost &cost = costs.emplace_back(NodeCost{.step = step, .estimated = 0});
    if (belongsTo<View>(op) || isa<ConstantOp, LiteralOp>(op))
      continue;
    for (Value operand : op->getOperands())
      if (Value root = rootOf(operand); root.getDefiningOp<ConstantOp>())
        cost.weights.push_back({root.getAsOpaquePointer(), bytesOf(root)});
    for (Value result : op->getResults())
      if (!llvm::all_of(result.getUsers(), belongsTo<Pointwise>))
        cost.results.push_back({bytesOf(result), lastUse[result]});
  }
  return costs;
}

static std::string describeNodes(ArrayRef<Operation *> ops) {
  SetVector<StringRef> names;
  for (Operation *op : ops)
    names.insert_range(nodeNames(op->getLoc()));
  std::string first =
      names.empty() ? "a node" : formatv("node '{0}'", names.front()).str();
  return names.size() > 1
             ? formatv("{0} and {1} more", first, names.size() - 1).str()
             : first;
}

namespace {
struct PlaceOnDevices : impl::PlaceOnDevicesBase<PlaceOnDevices> {
  using PlaceOnDevicesBase::PlaceOnDevicesBase;

  /// Marks those that fit, and returns the others.
  SmallVector<Operation *> fit(ArrayRef<Operation *> ops) const {
    Accountant accountant;
    if (allowance >= 0)
      accountant.setBudget("cuda", allowance);
    SmallVector<Operation *> left;
    bool hasProduct = false, isOpen = allowance != 0;
    for (auto [op, cost] : llvm::zip(ops, estimateCosts(ops))) {
      bool isProduct = isa<MatMulOp, BlockMatMulOp, ConvOp>(op);
      isOpen |= isProduct && !hasProduct && allowance != 0;
      accountant.propose("cuda", cost);
      isOpen = isOpen && accountant.fits("cuda");
      if (isOpen) {
        accountant.commit();
        plan::setOnGpu(op);
        hasProduct |= isProduct;
      } else {
        accountant.abandon();
        left.push_back(op);
      }
    }
    return left;
  }

  void place(func::FuncOp model) {
    plan::setOnGpu(model);
    SmallVector<Operation *> ops = tensorOpsIn(model), candidates, serial;
    DenseSet<Operation *> hostWork = findHostWork(ops);
    for (Operation *op : ops) {
      auto call = dyn_cast<CallOp>(op);
      // A draw only counts, for the kernel that makes the random numbers.
      if (hostWork.contains(op) || isa<ConstantOp>(op) ||
          (call && call.getRoutine() == "draw"))
        continue;
      (call || (isa<MapOp>(op) && op->getNumOperands() > maxGpuOperands)
           ? serial
           : candidates)
          .push_back(op);
    }
    if (!serial.empty() && !fallback) {
      report(serial.front()->getLoc(), Status::Unsupported)
          << describeNodes(serial)
          << " cannot run on the GPU, and --no-fallback forbids the CPU";
      return signalPassFailure();
    }
    if (!serial.empty())
      emitWarning(model.getLoc()) << "the CPU runs " << describeNodes(serial)
                                  << ", which the GPU cannot";
    if (SmallVector<Operation *> left = fit(candidates); !left.empty())
      emitWarning(model.getLoc()) << "the CPU runs " << describeNodes(left)
                                  << ", which the GPU's budget has no room for";
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      place(model);
  }
};
} // namespace

} // namespace onnxc
