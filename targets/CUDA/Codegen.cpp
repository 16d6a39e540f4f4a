// From the llvm and nvvm dialects to PTX.

#include "lib/Support/Error.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "targets/CUDA/Target.h"
#include "targets/CUDA/Workarounds.h"
#include "targets/Common/Lowering.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc::cuda {

static DeviceCode::Entry entryOf(LLVM::LLVMFuncOp function) {
  SmallVector<TensorMap> maps;
  if (auto all =
          function->getAttrOfType<DenseI64ArrayAttr>(plan::tensorMapsAttr))
    for (ArrayRef<int64_t> fields = all; fields.size() >= 5;
         fields = fields.drop_front(5))
      maps.push_back({fields[0], fields[1], fields[2], fields[3], fields[4]});
  return {function.getName().str(),
          function->getAttrOfType<DenseI32ArrayAttr>(
              NVVM::NVVMDialect::getMaxntidAttrName())[0],
          function->getAttrOfType<IntegerAttr>(plan::sharedBytesAttr).getInt(),
          maps};
}

/// A loop with a barrier has a whole tile in each trip. If ptxas unrolls it, it
/// keeps the addresses of all trips in registers, and spills.
static void keepTileLoopsRolled(llvm::Function &function) {
  if (function.isDeclaration())
    return;
  auto isBarrier = [](llvm::Instruction &op) {
    auto *call = dyn_cast<llvm::IntrinsicInst>(&op);
    return call && call->getIntrinsicID() ==
                       llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all;
  };
  llvm::LoopInfo loops{llvm::DominatorTree(function)};
  for (llvm::Loop *loop : loops.getLoopsInPreorder())
    if (llvm::any_of(loop->blocks(), [&](llvm::BasicBlock *block) {
          return llvm::any_of(*block, isBarrier);
        }))
      loop->setLoopAlreadyUnrolled();
}

DeviceCode extractDeviceCode(ModuleOp module, const Gpu &gpu) {
  OwningOpRef<gpu::GPUModuleOp> kernels =
      *module.getOps<gpu::GPUModuleOp>().begin();
  kernels.get()->remove();
  DeviceCode code;
  code.gpu = gpu;
  for (auto function : kernels->getOps<LLVM::LLVMFuncOp>())
    code.kernels.push_back(entryOf(function));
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
  llvm::for_each(*program, keepTileLoopsRolled);
  llvm::for_each(*program, avoidMiscompiles);
  llvm::raw_string_ostream(code.ir) << *program;
  code.ptx = runCodeGenerator(*program, *targetMachine,
                              llvm::CodeGenFileType::AssemblyFile);
  return code;
}

} // namespace onnxc::cuda
