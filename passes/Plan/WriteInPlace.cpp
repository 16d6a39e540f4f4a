#include "dialects/Plan/Lifetimes.h"
#include "passes/Passes.h"
#include "passes/Plan/InPlace.h"

namespace onnxc {

#define GEN_PASS_DEF_WRITEINPLACE
#include "passes/Passes.h.inc"

static bool canOverwrite(plan::LaunchOp launch, plan::KernelOp kernel,
                         Value input) {
  TensorType old = plan::tensorIn(input),
             result = plan::tensorIn(launch.getOutput());
  if (old.getElementType() != result.getElementType() ||
      old.getNumElements() != result.getNumElements())
    return false;
  unsigned output = launch.getInputs().size();
  return llvm::all_of(llvm::seq(output), [&](unsigned k) {
    return launch.getInputs()[k] != input ||
           (kernel.getLayout(k) == kernel.getLayout(output) &&
            launch.getOffsets()[k] == launch.getOffsets()[output] &&
            isUsedInPlace(kernel.getBody().getArgument(k)));
  });
}

static void writeInPlace(func::FuncOp model, const SymbolTable &kernels) {
  Lifetimes lifetimes(model);
  DenseMap<Value, Lifetimes::Span> lives;
  DenseSet<Value> spansBlocks;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    if (!plan::isDynamic(alloc) && !alloc.getPort())
      lives[alloc] = lifetimes.of(alloc);
    if (!llvm::all_equal(
            llvm::map_range(alloc->getUsers(),
                            [](Operation *user) { return user->getBlock(); })))
      spansBlocks.insert(alloc);
  }

  model.walk([&](plan::LaunchOp launch) {
    int64_t step = lifetimes.stepOf(launch);
    Value output = launch.getOutput();
    // In a loop, a life that ends with the last step may continue into the next
    // iteration.
    auto isLocal = [&](Value buffer) {
      return !launch->getParentOfType<plan::LoopOp>() ||
             !spansBlocks.contains(buffer);
    };
    if (lives.lookup(output).first != step || !isLocal(output))
      return;
    for (Value input : launch.getInputs())
      if (lives.lookup(input).last == step && isLocal(input) &&
          canOverwrite(launch,
                       kernels.lookup<plan::KernelOp>(launch.getKernel()),
                       input)) {
        lives[input].last = lives.lookup(output).last;
        if (spansBlocks.contains(output))
          spansBlocks.insert(input);
        return output.replaceAllUsesWith(input);
      }
  });
  for (auto alloc : llvm::make_early_inc_range(model.getOps<plan::AllocOp>()))
    if (alloc->use_empty())
      alloc.erase();
}

namespace {
struct WriteInPlace : impl::WriteInPlaceBase<WriteInPlace> {
  void runOnOperation() override {
    SymbolTable kernels(getOperation());
    for (auto model : getOperation().getOps<func::FuncOp>())
      writeInPlace(model, kernels);
  }
};
} // namespace

} // namespace onnxc
