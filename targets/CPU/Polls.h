// Makes kernels stop soon after a run is cancelled, or has failed.
//
// A poll reads the context's status, and returns from the kernel if that is a
// failure. The returning matters: what a loop that is cut short has computed
// may be no valid index. Structured loops cannot return, so a poll is a call of
// a placeholder until the kernel is LLVM IR.

#pragma once

#include "targets/CPU/Function.h"

namespace llvm {
class Module;
} // namespace llvm

namespace onnxc::cpu {

/// About 0.1 ms, and still far under 0.1 s if each op misses the cache or
/// stalls on a denormal.
constexpr int64_t opsBetweenPolls = 1 << 18;

/// Adds polls to the loops of a finished kernel, so that at most so many ops
/// lie between two. Loops that are proved shorter stay as they are.
void insertPolls(KernelModule &module, LLVM::LLVMFuncOp kernel);

/// Replaces the placeholders by a load from this offset in the context, and a
/// branch.
void expandPolls(llvm::Module &module, uint64_t statusOffset);

} // namespace onnxc::cpu
