#include "lib/Driver/Summary.h"

#include "lib/Support/Error.h"
#include "onnxc/runtime.h"

namespace onnxc {

static func::FuncOp modelIn(ModuleOp module) {
  return *module.getOps<func::FuncOp>().begin();
}

Summary::Summary(ModuleOp module, const cpu::CpuTarget &target,
                 const MemoryOptions &options)
    : signature(modelIn(module)),
      streamsWeights(modelIn(module)->hasAttr(plan::streamsAttr)),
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
    auto launch = cast<plan::LaunchOp>(op);
    auto kernel = kernels.lookup<plan::KernelOp>(launch.getKernel());
    const Strategy *strategy =
        target.strategyOf(plan::findAnchor(kernel.getBody()));
    launches.push_back({kernel.getName().str(),
                        strategy ? strategy->name.str() : "loops",
                        nodeNames(launch.getLoc())});
  }

  for (auto weight : model.getOps<plan::WeightOp>()) {
    weights.push_back({weight.getValue(), weight.getPackingAttr(),
                       weight.getOffset().value_or(0)});
    weightBytes =
        weights.back().offset + plan::footprint(weight).constantTerm();
  }

  for (const MemoryMap::Step &step : memory.steps)
    workspaceBytes = std::max<uint64_t>(workspaceBytes, step.workspaceBytes);
  activationBytes = memory.arenaBytes(1) - workspaceBytes;
  if (!memory.isArenaBounded)
    activationBytes = workspaceBytes = ONNXC_UNBOUNDED;
}

} // namespace onnxc
