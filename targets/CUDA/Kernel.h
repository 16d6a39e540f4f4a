// Emits a GPU kernel, as the code of one thread.
//
// The parameters are the address of the fault record, the addresses of the
// tensors, any tensor maps, and the values of the symbolic sizes that the code
// uses.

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
  Kernel(Block &module, StringRef name, plan::KernelOp op, const Gpu &gpu,
         const LaunchFacts &facts, SmallVectorImpl<std::string> &faults)
      : Kernel(declare(module, name, op), op, gpu, facts, faults) {}
  void finish(const Grid &grid);

  /// Runs `body` in one thread for each task.
  Grid forEachThread(const Size &tasks, Body body);

  /// An array in the block's shared memory.
  Ptr allocateShared(Type element, int64_t count,
                     int64_t alignment = maxAccessBytes);
  /// Lets later arrays overlap all earlier ones, which no thread may still use.
  void releaseShared() { sharedOffset = 0; }
  void barrier();

  /// Whether a size is a multiple of `count`. If that depends on the run and
  /// the kernel `mayAssume`, it is taken to be, and `misfit` records that.
  bool isMultiple(const Size &size, int64_t count);
  /// Whether the address of an argument is a multiple of so many bytes.
  bool isAligned(Value tensor, int64_t bytes) const {
    return facts.alignments[cast<BlockArgument>(tensor).getArgNumber()] >=
           bytes;
  }
  /// Whether `count` consecutive elements along these axes of an argument,
  /// starting at a multiple of that count, can be read by an aligned load.
  bool canLoadVectors(Value tensor, ArrayRef<int64_t> axes, int64_t count);

  /// Adds a parameter that describes an argument, and gives its address. The
  /// innermost axis comes first, and has no stride; the others are in bytes.
  Value addTensorMap(Value tensor, ArrayRef<Size> extents,
                     ArrayRef<Size> strides, int64_t lines);

  /// Emits PTX. `$0` and those after it are the `updated` values, which it
  /// reads and replaces, and then come the inputs.
  void ptx(const Twine &text, ValueRange inputs = {},
           MutableArrayRef<Value> updated = {});
  /// A pointer to shared memory, as PTX takes it.
  Value sharedAddress(Ptr pointer) {
    return LLVM::PtrToIntOp::create(*this, getI32Type(), pointer.address);
  }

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
  /// Those of its tensor maps, which only the runtime needs.
  Shape mapSizes;

  /// What its strategy has asked for, among its `alternatives`.
  Variant variant;
  bool mayAssume = false;
  /// Zero in the runs that this kernel is right for.
  Size misfit = 0;

private:
  Kernel(LLVM::LLVMFuncOp function, plan::KernelOp op, const Gpu &gpu,
         const LaunchFacts &facts, SmallVectorImpl<std::string> &faults);
  static LLVM::LLVMFuncOp declare(Block &module, StringRef name,
                                  plan::KernelOp op);
  Value valueOf(const Size::Atom &symbol) override;

  const LaunchFacts &facts;
  SmallVectorImpl<std::string> &faults;
  SmallVector<TensorMap> maps;
  int64_t sharedOffset = 0, sharedBytes = 0;
};

/// `{$first, ...}`, for so many operands of `Kernel::ptx`.
std::string ptxList(size_t first, size_t count);

/// The name of the one array that holds all of a block's shared memory.
constexpr StringLiteral sharedArray = "shared_memory";
/// The pattern of a swizzle repeats after so many bytes.
constexpr int64_t sharedAlignment = 1024;
constexpr unsigned globalAddressSpace = 1, sharedAddressSpace = 3;

} // namespace onnxc::cuda
