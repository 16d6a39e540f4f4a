// Emits the two functions of lib/Runtime/Program.h: Measure.cpp the one that
// works out what the inputs' shapes decide, and Steps.cpp the one that runs.

#pragma once

#include "dialects/Plan/Signature.h"
#include "targets/CPU/Function.h"
#include "targets/CPU/Target.h"

namespace onnxc::cpu {

struct EmittedKernel {
  LLVM::LLVMFuncOp function;
  Work work;
  Size workspace;
};

/// Where the buffers of the arena lie.
struct ArenaOffsets {
  /// Each buffer's offset, or else the slot that has it.
  DenseMap<Value, int64_t> fixed, slots;
  int64_t slotCount = 0;
};

ArenaOffsets emitMeasure(Program &program, func::FuncOp model,
                         const Size &workspace);
void emitRun(Program &program, func::FuncOp model,
             const llvm::StringMap<EmittedKernel> &kernels,
             const ArenaOffsets &offsets);

/// Whether a check is made before the first kernel runs.
bool isCheckedAhead(graph::RequireOp check);
void emitCheck(Function &f, graph::RequireOp check);
/// Fails the run if a buffer would be far beyond any memory.
void emitSizeCheck(Function &f, Value buffer);

} // namespace onnxc::cpu
