// Rewrites LLVM IR that LLVM 21 would turn into wrong PTX.

#pragma once

#include "llvm/IR/Function.h"

namespace onnxc::cuda {

/// Runs after the optimizer, which would undo it.
void avoidMiscompiles(llvm::Function &function);

} // namespace onnxc::cuda
