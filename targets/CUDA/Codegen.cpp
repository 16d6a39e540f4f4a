// From the llvm and nvvm dialects to PTX.

#include "lib/Support/Error.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "targets/CUDA/Target.h"
#include "targets/Common/Lowering.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc::cuda {

DeviceCode extractDeviceCode(ModuleOp module, const Gpu &gpu) {
  OwningOpRef<gpu::GPUModuleOp> kernels =
      *module.getOps<gpu::GPUModuleOp>().begin();
  kernels.get()->remove();
  DeviceCode code;
  code.gpu = gpu;
  for (auto function : kernels->getOps<LLVM::LLVMFuncOp>())
    code.kernels.push_back(
        {function.getName().str(),
         function->getAttrOfType<DenseI32ArrayAttr>(
             NVVM::NVVMDialect::getMaxntidAttrName())[0],
         function->getAttrOfType<IntegerAttr>(plan::sharedBytesAttr).getInt()});
  for (StringRef fault : kernels.get()
                             ->getAttrOfType<ArrayAttr>(plan::faultsAttr)
                             .getAsValueRange<StringAttr>())
    code.faults.push_back(fault.str());

  registerGPUDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  registerNVVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> program =
      translateModuleToLLVMIR(kernels.get(), context, "kernels");
  if (!program)
    invalid("internal error: the kernels cannot be translated to LLVM");
  std::unique_ptr<llvm::TargetMachine> targetMachine =
      gpu.createTargetMachine();
  program->setTargetTriple(targetMachine->getTargetTriple());
  program->setDataLayout(targetMachine->createDataLayout());

  // PTX has no masked loads or stores. Scalarize them early, so that O2 can
  // optimize the result.
  runLLVMPasses(*program, *targetMachine,
                "function(instcombine<no-verify-fixpoint>,scalarize-masked-mem-"
                "intrin),default<O2>");
  llvm::raw_string_ostream(code.ir) << *program;
  code.ptx = runCodeGenerator(*program, *targetMachine,
                              llvm::CodeGenFileType::AssemblyFile);
  return code;
}

} // namespace onnxc::cuda
