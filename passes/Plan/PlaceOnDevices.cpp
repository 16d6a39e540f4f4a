#include "dialects/Plan/State.h"
#include "lib/Support/Accountant.h"
#include "lib/Support/Error.h"
#include "passes/Device.h"
#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

#define GEN_PASS_DEF_PLACEONDEVICES
#include "passes/Passes.h.inc"

using namespace graph;

static bool isSmall(Value tensor) {
  return provedAtMost(typeOf(tensor).getNumElements(), 64);
}

/// An input of integers, such as a mask, most likely comes from the host.
static bool isCheapForHost(Value tensor) {
  return isSmall(tensor) ||
         (isa<func::FuncOp>(tensor.getParentBlock()->getParentOp()) &&
          isa<BlockArgument>(tensor) &&
          isa<IntegerType>(typeOf(tensor).getElementType()));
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
         llvm::all_of(op->getOperands(), isCheapForHost) &&
         llvm::all_of(op->getResults(), isSmall) &&
         llvm::all_of(op->getUses(), [&](OpOperand &use) {
           return work.contains(use.getOwner()) || isCondition(use);
         })))
      work.insert(op);
  return work;
}

/// The memory that each op would take on the device. That is an estimate:
/// kernels are not grouped yet, so a result is taken to be stored unless
/// pointwise ops alone use it.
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
  PlaceOnDevices(const Devices &devices, PlaceOnDevicesOptions options)
      : PlaceOnDevicesBase(options), host(devices.host()),
        device(devices.preferred()) {}

  /// Places the ops that fit the allowance on the device, and returns the
  /// others.
  SmallVector<Operation *> placeWhatFits(ArrayRef<Operation *> ops) {
    plan::DeviceAttr attribute = device.attribute(&getContext());
    Accountant accountant;
    if (allowance >= 0)
      accountant.setBudget(device.name(), allowance);
    SmallVector<Operation *> left;
    bool hasProduct = false, isPlacing = allowance != 0;
    for (auto [op, cost] : llvm::zip(ops, estimateCosts(ops))) {
      bool isProduct = isSingleProduct(op);
      isPlacing |= isProduct && !hasProduct && allowance != 0;
      accountant.propose(device.name(), cost);
      isPlacing = isPlacing && accountant.fits(device.name());
      if (isPlacing) {
        accountant.commit();
        plan::setDevice(op, attribute);
        hasProduct |= isProduct;
      } else {
        accountant.abandon();
        left.push_back(op);
      }
    }
    return left;
  }

  void place(func::FuncOp model) {
    plan::setDevice(model, device.attribute(&getContext()));
    SmallVector<Operation *> ops = tensorOpsIn(model), candidates, refused;
    DenseSet<Operation *> hostWork = findHostWork(ops);
    for (Operation *op : ops) {
      auto call = dyn_cast<CallOp>(op);
      // A draw only advances a counter; a kernel makes the random numbers.
      if (hostWork.contains(op) || isa<ConstantOp>(op) ||
          (call && call.getRoutine() == "draw"))
        continue;
      // Routines are part of the runtime, which is the host's code.
      (!call && device.canRun(op) ? candidates : refused).push_back(op);
    }
    if (!refused.empty() && !fallback) {
      report(refused.front()->getLoc(), Status::Unsupported)
          << describeNodes(refused) << " cannot run on the " << device.kind()
          << ", and --no-fallback forbids the " << host.kind();
      return signalPassFailure();
    }
    auto warnOfFallback = [&](ArrayRef<Operation *> some, StringRef reason) {
      if (!some.empty())
        emitWarning(model.getLoc())
            << "the " << host.kind() << " runs " << describeNodes(some)
            << ", which the " << device.kind() << reason;
    };
    warnOfFallback(refused, " cannot");
    warnOfFallback(placeWhatFits(candidates), "'s budget has no room for");
    if (!device.sharesHostMemory())
      placeState(model, ops);
  }

  /// The state lies on the device, and no part of it is copied to the host.
  void placeState(func::FuncOp model, ArrayRef<Operation *> ops) {
    plan::DeviceAttr attribute = device.attribute(&getContext());
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](plan::StateAttr state) {
      return plan::StateAttr::get(
          &getContext(), state.getLabel(), state.getBefore(), state.getAfter(),
          plan::BufferType::get(state.getBuffer().getTensor(), attribute),
          state.getAxis(), state.getWindow(), state.getTrimmed(),
          state.getOnce());
    });
    replacer.recursivelyReplaceElementsIn(model);
    for (Operation *op : ops) {
      if (plan::stateNamedBy(op))
        plan::setDevice(op, attribute);
      for (Value operand : op->getOperands())
        if (plan::StateAttr state = plan::stateHolding(rootOf(operand));
            state && !plan::deviceOf(op) && !belongsTo<View>(op) &&
            !isa<plan::StateCommitOp, ResultsOp>(op)) {
          report(op->getLoc(), Status::Unsupported)
              << describeNodes(op) << " runs on the " << host.kind()
              << ", and reads the state '" << state.getLabel()
              << "', which is on the " << device.kind();
          return signalPassFailure();
        }
    }
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      place(model);
  }

  const Device &host, &device;
};
} // namespace

std::unique_ptr<Pass> createPlaceOnDevices(const Devices &devices,
                                           PlaceOnDevicesOptions options) {
  return std::make_unique<PlaceOnDevices>(devices, options);
}

} // namespace onnxc
