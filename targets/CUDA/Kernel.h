// A kernel of the GPU, being emitted from the view of one thread.
//
// It takes the address where it can report a fault, those of its tensors, and
// the values of the symbols that it turns out to use.

#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "targets/CUDA/Target.h"
#include "targets/Common/Tensors.h"

namespace onnxc::cuda {

/// The widest access to memory, and the alignment that it needs.
constexpr int64_t chunkBytes = 16;

/// What holds for all launches of a kernel.
struct Guarantees {
  /// For each tensor, a power of two up to `chunkBytes`.
  SmallVector<int64_t> alignments;
  bool overwritesInput = false;
};

class Kernel : public Emitter, public Tensors {
public:
  /// Adds the function at the end of `module`, and its messages to `faults`.
  Kernel(Block &module, plan::KernelOp op, const Gpu &gpu,
         const Guarantees &guarantees, SmallVectorImpl<std::string> &faults)
      : Kernel(declare(module, op), op, gpu, guarantees, faults) {}
  void finish(const Grid &grid);

  /// Runs `body` in one thread for each task.
  Grid eachThread(const Size &tasks, Body body);

  /// An array in the block's shared memory.
  Ptr shared(Type element, int64_t count);
  /// Lets later arrays take the place of all so far, once no thread uses those.
  void reuseShared() { sharedTop = 0; }
  void barrier();

  /// Whether `count` elements that follow each other along these axes of an
  /// argument, from a multiple of that count, can be read as one aligned piece.
  bool liesInChunks(Value tensor, ArrayRef<int64_t> axes, int64_t count) const;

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
  /// Within its block, within its warp, and the block within the grid.
  Int thread, lane, block;
  /// The last parameters.
  Shape symbols;

private:
  Kernel(LLVM::LLVMFuncOp function, plan::KernelOp op, const Gpu &gpu,
         const Guarantees &guarantees, SmallVectorImpl<std::string> &faults);
  static LLVM::LLVMFuncOp declare(Block &module, plan::KernelOp op);
  Value valueOf(const Size::Atom &symbol) override;

  const Guarantees &guarantees;
  SmallVectorImpl<std::string> &faults;
  int64_t sharedTop = 0, sharedBytes = 0;
};

/// The array that all of a block's shared memory is.
constexpr StringLiteral sharedArray = "shared_memory";
constexpr unsigned globalSpace = 1, sharedSpace = 3;

} // namespace onnxc::cuda
