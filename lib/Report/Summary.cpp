#include "lib/Report/Summary.h"

#include "lib/Support/Error.h"
#include "onnxc/runtime.h"

namespace onnxc {

static func::FuncOp modelIn(ModuleOp module) {
  return *module.getOps<func::FuncOp>().begin();
}

/// With state each run is captured anew, so there the host may also compute,
/// branch and loop.
static bool isOneGraph(func::FuncOp model) {
  bool hasState = llvm::any_of(model.getArguments(), [&](BlockArgument own) {
    return model.getArgAttr(own.getArgNumber(), plan::stateBufferAttr) !=
           nullptr;
  });
  auto isOnGpu = [](Operation *op) {
    auto launch = dyn_cast<plan::LaunchOp>(op);
    return launch && plan::memoryOf(launch.getOutput()) != plan::host;
  };
  SmallVector<Operation *> steps;
  model.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    bool isOfHost = !isOnGpu(op) &&
                    !isa<plan::TransferOp, plan::CallOp, plan::ReserveOp>(op);
    if (!plan::isDoneAhead(op) && !(hasState && isOfHost) &&
        !isa<plan::AllocOp, plan::WeightOp, func::ReturnOp>(op))
      steps.push_back(op);
  });
  auto isTransfer = [](Operation *op) {
    return isa<plan::TransferOp>(op) && !op->getParentOfType<plan::LoopOp>();
  };
  return llvm::all_of(
      ArrayRef(steps).drop_while(isTransfer).drop_while(isOnGpu), isTransfer);
}

Summary::Summary(ModuleOp module, const MemoryAccounting &options)
    : signature(modelIn(module)),
      streamsWeights(modelIn(module)->hasAttr(plan::streamsWeightsAttr)),
      memory(modelIn(module), options) {
  func::FuncOp model = modelIn(module);
  SymbolTable kernels(module);
  if (auto texts = model->getAttrOfType<ArrayAttr>(graph::stringsAttr))
    llvm::append_range(strings, texts.getAsValueRange<StringAttr>());
  for (Operation *op : plan::launchesIn(model)) {
    if (auto call = dyn_cast<plan::CallOp>(op)) {
      launches.push_back({call.getFunction().value_or(call.getRoutine()).str(),
                          "routine", nodeNames(op->getLoc())});
      if (call.getFunction())
        customFunctions.insert(launches.back().kernel);
      continue;
    }
    if (auto transfer = dyn_cast<plan::TransferOp>(op)) {
      plan::DeviceAttr from = plan::memoryOf(transfer.getFrom());
      launches.push_back({"transfer", "transfer", nodeNames(op->getLoc()),
                          from ? from : plan::memoryOf(transfer.getTo())});
      continue;
    }
    auto kernel =
        kernels.lookup<plan::KernelOp>(cast<plan::LaunchOp>(op).getKernel());
    plan::StrategyAttr strategy =
        plan::strategyOf(plan::findAnchor(kernel.getBody()));
    launches.push_back({kernel.getName().str(),
                        strategy ? strategy.getLabel().str() : "loops",
                        nodeNames(op->getLoc()), plan::deviceOf(kernel)});
  }
  if (plan::DeviceAttr device = plan::deviceOf(model))
    gpu = Device{MemoryMap(model, options, device), isOneGraph(model)};

  for (auto weight : model.getOps<plan::WeightOp>()) {
    weights.push_back({weight.getValue(), weight.getPackingAttr(),
                       weight.getOffset().value_or(0)});
    weightBytes += plan::footprint(weight).constantTerm();
  }
  llvm::stable_sort(weights, [](const Weight &a, const Weight &b) {
    return a.offset < b.offset;
  });

  for (const MemoryMap::Step &step : memory.steps)
    workspaceBytes = std::max<uint64_t>(workspaceBytes, step.workspaceBytes);
  activationBytes = memory.arenaBytes(1) - workspaceBytes;
  if (!memory.isArenaBounded)
    activationBytes = workspaceBytes = ONNXC_UNBOUNDED;
}

} // namespace onnxc
