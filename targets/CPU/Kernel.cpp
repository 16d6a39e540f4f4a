#include "targets/CPU/Kernel.h"

namespace onnxc::cpu {

Kernel::Kernel(Program &program, plan::KernelOp op, const Machine &machine)
    : Function(program, op.getName().str() + program.suffix, "pppiip"),
      Tensors(*this, op, machine.lanes), machine(machine),
      begin(wrap(argument(3))), end(wrap(argument(4))),
      workspace(pointer(argument(5), getF32Type())) {
  function.setLinkage(LLVM::Linkage::Internal);
  function.setTargetCpu(machine.cpu);
  convertsF16 =
      machine.has("f16c") || machine.architecture == Architecture::Arm64;
  Ptr buffers = pointer(argument(2), pointerType());
  locate(llvm::map_to_vector(llvm::seq(op.getLayouts().size()),
                             [&](size_t position) {
                               return load(pointerType(), buffers + position);
                             }));
}

} // namespace onnxc::cpu
