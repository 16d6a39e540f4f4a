// Strength reduction of the addresses in a kernel's innermost loops.

#pragma once

#include "llvm/Transforms/Scalar/LoopPassManager.h"

namespace onnxc::cpu {

/// LLVM's pass searches for the best set of induction variables, in a time that
/// grows much faster than the number of addresses: on a ResNet's unrolled tiles
/// it took as long as the rest of code generation.
///
/// An unrolled loop needs no search. Its accesses fall into a few streams, and
/// those of one stream lie constant distances apart:
///
///     a[4i], a[4i + 1], b[96i], b[96i + 8], b[96i + 24], ...
///
/// Each stream gets one pointer, and each access a displacement from it. Any
/// other loop is left to LLVM's pass.
struct StrengthReduction : llvm::PassInfoMixin<StrengthReduction> {
  static llvm::PreservedAnalyses run(llvm::Loop &loop,
                                     llvm::LoopAnalysisManager &manager,
                                     llvm::LoopStandardAnalysisResults &results,
                                     llvm::LPMUpdater &updater);
};

} // namespace onnxc::cpu
