// What LLVM's back end for WebAssembly does not find by itself.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/IR/PassManager.h"

namespace onnxc::cpu {

/// It ends the name of each function that has an instruction of relaxed SIMD.
constexpr StringLiteral relaxedSuffix = ".relaxed";

/// Fuses multiply-adds in the functions that may use relaxed SIMD, and gives
/// those that then do their suffix.
struct SelectRelaxedSimd : llvm::PassInfoMixin<SelectRelaxedSimd> {
  llvm::PreservedAnalyses run(llvm::Function &function,
                              llvm::FunctionAnalysisManager &manager);
};

/// A load or a store can add a constant to its address for free, but only one
/// that is not negative, and in a sum that does not wrap. That holds from the
/// lowest to any other of a block's accesses that lie constant distances apart.
struct FoldOffsets : llvm::PassInfoMixin<FoldOffsets> {
  llvm::PreservedAnalyses run(llvm::Function &function,
                              llvm::FunctionAnalysisManager &manager);
};

} // namespace onnxc::cpu
