// From the llvm dialect to machine code. Each of these may run on several
// threads at once, for different modules.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "targets/CPU/Machine.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

namespace onnxc::cpu {

/// Call it before `translate`, on one thread.
void registerTranslations(MLIRContext &context);

/// Translates a module of kernels. `statusOffset` says where they find the
/// status of a run in its context.
std::unique_ptr<llvm::Module> translate(ModuleOp module, const Machine &machine,
                                        uint64_t statusOffset,
                                        llvm::LLVMContext &context);

/// Has the functions of a module compiled for this machine.
void retarget(llvm::Module &module, const Machine &machine);

void optimize(llvm::Module &module, const Machine &machine);

enum class CodeForm : uint8_t { Object, Assembly };
std::string generateCode(llvm::Module &module, const Machine &machine,
                         CodeForm form);

} // namespace onnxc::cpu
