#include "lib/Compiler/Advice.h"

#include "lib/Artifact/Packing.h"
#include "targets/CPU/Strategies/BlockMatMul.h"

namespace onnxc {

void warnOfDenormalWeights(const Summary &summary, Jobs jobs,
                           const Observer &observer) {
  uint64_t count = PackedWeights(summary).countDenormals(jobs);
  // Each costs about a hundred cycles, so a few among many do not matter.
  if (count > summary.weightBytes / sizeof(float) / 1000)
    observer.onWarning(
        formatv("{0} weights are denormal, which some CPUs multiply slowly; "
                "--flush-denormals treats them as zero",
                count)
            .str());
}

int64_t countFasterAtLevel4(ModuleOp module, const Environment &environment,
                            const cpu::Machine &machine) {
  int64_t count = 0;
  if (environment.provider.backend == "cpu" &&
      !environment.disabled.contains("accuracy-level"))
    module.walk([&](graph::BlockMatMulOp op) {
      count += op.getAccuracy() == 0 && op.getBits() <= 4 &&
               cpu::isFasterRounded(op, machine);
    });
  return count;
}

int64_t countFasterInBf16(ModuleOp module, const Environment &environment,
                          const cpu::Machine &machine) {
  int64_t count = 0;
  if (environment.provider.backend == "cpu" && environment.foldsConstants &&
      environment.precision.empty() && !machine.sharesWeights &&
      llvm::is_contained(cpu::halfTypesOf(machine), "bf16"))
    module.walk([&](Operation *op) {
      if (!isa<graph::MatMulOp, graph::ConvOp>(op) || precisionOf(op))
        return;
      Value weights = rootOf(op->getOperand(1));
      count += weights.getDefiningOp<graph::ConstantOp>() &&
               typeOf(weights).getElementType().isF32();
    });
  return count;
}

std::vector<std::string> findRoundedNodes(ModuleOp module) {
  auto isNarrowed = [](Value tensor) {
    Value root = rootOf(tensor);
    return root.getDefiningOp<graph::ConstantOp>() &&
           isHalf(typeOf(root).getElementType());
  };
  SetVector<StringRef> names;
  module.walk([&](Operation *op) {
    bool rounds =
        isa<graph::MapOp>(op)
            ? llvm::any_of(op->getOperands(), isNarrowed)
            : isa<graph::ProductOpInterface>(op) && isUnquantizedProduct(op);
    if (rounds && precisionOf(op))
      if (auto own = nodeNames(op->getLoc()); !own.empty())
        names.insert(own.front());
  });
  return {names.begin(), names.end()};
}

} // namespace onnxc
