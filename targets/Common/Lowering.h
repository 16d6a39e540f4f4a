// From emitted kernels to machine code, for any processor.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/Pass/Pass.h"
#include "llvm/IR/PassManager.h"
#include "llvm/Support/CodeGen.h"

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace onnxc {

/// Leaves only ops of the llvm and nvvm dialects in each function.
std::unique_ptr<Pass> createLowerToLLVM();

/// The pipeline is written as for LLVM's `opt`.
void runLLVMPasses(llvm::Module &module, llvm::TargetMachine &targetMachine,
                   StringRef pipeline);
void runLLVMPasses(llvm::Module &module, llvm::TargetMachine &targetMachine,
                   llvm::ModulePassManager &passes);

/// `skipped` names passes of LLVM's pipeline that are not to run.
std::string runCodeGenerator(llvm::Module &module,
                             llvm::TargetMachine &targetMachine,
                             llvm::CodeGenFileType type,
                             ArrayRef<StringRef> skipped = {});

} // namespace onnxc
