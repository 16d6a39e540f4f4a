// Makes a generated program into a whole artifact.

#pragma once

#include "lib/Report/Summary.h"
#include "targets/CPU/Target.h"

namespace onnxc {

/// Translates the llvm dialect, and adds the `onnxc_model` that describes it,
/// an empty section for its weights and the runtime. Only `NAME_model` stays
/// visible.
std::unique_ptr<llvm::Module> completeProgram(ModuleOp module, StringRef name,
                                              const Summary &summary,
                                              ArrayRef<cpu::Machine> machines,
                                              llvm::LLVMContext &context);

} // namespace onnxc
