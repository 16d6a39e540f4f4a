#include "lib/Driver/Summary.h"

#include "lib/Support/Error.h"
#include "onnxc/runtime.h"

namespace onnxc {

/// The most that a size can be; infinite if a dimension without a bound
/// decides.
static double upperBound(const Size &size) {
  bool isBounded = true;
  size.substitute([&](const Size::Atom &dim) {
    isBounded &= dim.bounds.hi < maxDimension;
    return Size(1);
  });
  return isBounded ? size.bounds().hi : HUGE_VAL;
}

static uint64_t toBytes(double bound) {
  return bound < 0x1p53 ? static_cast<uint64_t>(bound) : ONNXC_UNBOUNDED;
}

static func::FuncOp modelIn(ModuleOp module) {
  return *module.getOps<func::FuncOp>().begin();
}

Summary::Summary(ModuleOp module, const cpu::CpuTarget &target)
    : signature(modelIn(module)) {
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

  DenseMap<Value, double> ends;
  double top = 0;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    if (alloc.getBlock())
      continue;
    double start = 0;
    for (Value below : alloc.getBelow())
      start = std::max(start, ends[below]);
    ends[alloc] = start + upperBound(plan::footprint(alloc));
    top = std::max(top, ends[alloc]);
  }
  activationBytes = toBytes(top);
  workspaceBytes = toBytes(upperBound(target.workspaceOf(module)));
}

} // namespace onnxc
