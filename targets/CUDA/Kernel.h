// Emits a GPU kernel, as the code of one thread.
//
// The parameters are the address of the fault record, the addresses of the
// tensors, and the values of the symbolic sizes that the code uses.

#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "targets/CUDA/Target.h"
#include "targets/Common/Tensors.h"

namespace onnxc::cuda {

/// The widest access to memory, and the alignment that it needs.
constexpr int64_t maxAccessBytes = 16;

/// What holds for all launches of a kernel.
struct LaunchFacts {
  /// For each tensor, its alignment: a power of two up to `maxAccessBytes`.
  SmallVector<int64_t> alignments;
  bool overwritesInput = false;
};

class Kernel : public Emitter, public Tensors {
public:
  /// Adds the function at the end of `module`, and its messages to `faults`.
  Kernel(Block &module, plan::KernelOp op, const Gpu &gpu,
         const LaunchFacts &facts, SmallVectorImpl<std::string> &faults)
      : Kernel(declare(module, op), op, gpu, facts, faults) {}
  void finish(const Grid &grid);

  /// Runs `body` in one thread for each task.
  Grid forEachThread(const Size &tasks, Body body);

  /// An array in the block's shared memory.
  Ptr allocateShared(Type element, int64_t count);
  /// Lets later arrays overlap all earlier ones, which no thread may still use.
  void releaseShared() { sharedOffset = 0; }
  void barrier();

  /// Whether `count` consecutive elements along these axes of an argument,
  /// starting at a multiple of that count, can be read by an aligned load.
  bool canLoadVectors(Value tensor, ArrayRef<int64_t> axes,
                      int64_t count) const;

  Value fastExp(Value x, Value gain) override;
  Value fastMax(Value a, Value b) override {
    return make<arith::MaxNumFOp>(a, b);
  }

  Value i32(const IntOperand &integer) {
    return make<arith::TruncIOp>(getI32Type(), (*this)(integer));
  }
  void reject(StringRef node, StringRef message, Int first,
              Int second) override;

  const Gpu &gpu;
  LLVM::LLVMFuncOp function;
  /// The thread's index in its block and in its warp, and the block's index.
  Int thread, lane, block;
  /// The symbolic sizes that the kernel takes as its last parameters.
  Shape symbols;

private:
  Kernel(LLVM::LLVMFuncOp function, plan::KernelOp op, const Gpu &gpu,
         const LaunchFacts &facts, SmallVectorImpl<std::string> &faults);
  static LLVM::LLVMFuncOp declare(Block &module, plan::KernelOp op);
  Value valueOf(const Size::Atom &symbol) override;

  const LaunchFacts &facts;
  SmallVectorImpl<std::string> &faults;
  int64_t sharedOffset = 0, sharedBytes = 0;
};

/// The name of the one array that holds all of a block's shared memory.
constexpr StringLiteral sharedArray = "shared_memory";
constexpr unsigned globalAddressSpace = 1, sharedAddressSpace = 3;

} // namespace onnxc::cuda
