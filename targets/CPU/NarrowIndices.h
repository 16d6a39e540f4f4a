// Kernels count in i64, which a 32-bit processor takes two registers and
// several instructions for, and a call to divide.

#pragma once

#include "llvm/IR/PassManager.h"

namespace onnxc::cpu {

/// Computes in i32 whatever scalar evolution proves to fit.
struct NarrowIndices : llvm::PassInfoMixin<NarrowIndices> {
  static llvm::PreservedAnalyses run(llvm::Function &function,
                                     llvm::FunctionAnalysisManager &analyses);
};

} // namespace onnxc::cpu
