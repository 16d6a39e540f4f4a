// Emits the two functions of lib/Runtime/Program.h: Measure.cpp the one that
// works out what the inputs' shapes decide, and Steps.cpp the one that runs.

#pragma once

#include "dialects/Plan/Signature.h"
#include "targets/CPU/Function.h"
#include "targets/CPU/Target.h"

namespace onnxc::cpu {

/// LLVM's time grows with the square of a function's length.
constexpr size_t maxStepsInFunction = 64;

/// A kernel's code for runs in which `mismatch` is zero.
struct FastPath {
  LLVM::LLVMFuncOp function;
  Work work;
  Size mismatch;
};

struct EmittedKernel {
  LLVM::LLVMFuncOp function;
  Work work;
  /// As `onnxc_event` has them.
  Size flops, bytes;
  std::optional<FastPath> fastPath = {};
};

/// Where buffers and workspace lie in the arena.
struct ArenaOffsets {
  /// Each one's offset, or else the slot that has it.
  DenseMap<Operation *, int64_t> fixed, slots;
  int64_t slotCount = 0;
};

ArenaOffsets emitMeasure(Program &program, func::FuncOp model);
void emitRun(Program &program, func::FuncOp model,
             const llvm::StringMap<EmittedKernel> &kernels,
             const ArenaOffsets &offsets);

void emitCheck(Function &f, graph::RequireOp check);
/// Fails the run if a buffer would be far beyond any memory.
void emitSizeCheck(Function &f, Value buffer);

} // namespace onnxc::cpu
