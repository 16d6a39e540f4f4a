#include "targets/CPU/Kernel.h"

namespace onnxc::cpu {

Kernel::Kernel(KernelModule &module, StringRef name, plan::KernelOp op,
               const Machine &machine)
    : Function(module, name, "pppiip"), Tensors(*this, op, machine.lanes),
      machine(machine), begin(wrap(argument(3))), end(wrap(argument(4))),
      workspace(pointer(argument(5), getF32Type())) {
  function.setVisibility_(LLVM::Visibility::Hidden);
  function.setTargetCpu(machine.baseCpu());
  if (!machine.features.empty())
    function.setTargetFeaturesAttr(
        LLVM::TargetFeaturesAttr::get(getContext(), machine.features));
  convertsF16 =
      machine.has("f16c") || machine.architecture == Architecture::Arm64;
  hasSimd = !machine.isBare();
  Ptr buffers = pointer(argument(2), pointerType());
  bindAddresses(llvm::map_to_vector(
      llvm::seq(op.getLayouts().size()), [&](size_t position) {
        return load(pointerType(), buffers + position);
      }));
}

void Kernel::promiseTasks(int64_t most) {
  if (most < 0 || most >= INT32_MAX)
    return;
  for (Value bound : {begin, end})
    function.setArgAttr(
        cast<BlockArgument>(bound).getArgNumber(),
        LLVM::LLVMDialect::getRangeAttrName(),
        LLVM::ConstantRangeAttr::get(getContext(), 64, 0, most + 1));
}

void Kernel::doAllTasks(const Size &count) {
  Value(begin).replaceAllUsesWith((*this)(0));
  Value(end).replaceAllUsesWith((*this)(count));
}

} // namespace onnxc::cpu
