// The CUDA back end, as the rest of the compiler sees it.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "passes/Device.h"
#include "targets/CUDA/Gpu.h"

namespace onnxc::cuda {

class Kernel;

/// A one-dimensional grid of blocks, and the threads of each.
struct Grid {
  Size blocks;
  int64_t threads;
};

class CudaStrategy : public Strategy {
public:
  CudaStrategy(StringRef name, StringRef opName, int priority, const Gpu &gpu)
      : Strategy(name, opName, priority), gpu(gpu) {}

  /// Emits the body of the kernel that has `op` as its anchor.
  virtual Grid emit(Kernel &kernel, Operation *op) const = 0;

  /// Where sizes are free, it may have a kernel for each of several variants. A
  /// run takes the first whose condition is one, and not zero.
  struct Alternative {
    Variant variant;
    Size condition = 1;
  };
  virtual SmallVector<Alternative> alternatives(Operation *) const {
    return {Alternative()};
  }

protected:
  const Gpu &gpu;
};

using StrategyFactory = std::unique_ptr<CudaStrategy> (*)(const Gpu &);

/// Strategies/Strategies.cpp lists them.
std::vector<std::unique_ptr<CudaStrategy>> builtInStrategies(const Gpu &gpu);

/// The kernels of the general primitives: with no anchor, with a reduction, and
/// with an op of the family graph::Serial.
Grid emitLoops(Kernel &k);
Grid emitReduce(Kernel &k, graph::ReduceOp op);
Grid emitSerial(Kernel &k, Operation *op);

class CudaTarget : public DeviceWith<CudaStrategy> {
public:
  explicit CudaTarget(Gpu gpu, Filter isWanted = nullptr,
                      ArrayRef<StrategyFactory> extra = {});

  StringRef name() const override { return "cuda"; }
  StringRef kind() const override { return "GPU"; }
  bool canRun(Operation *op) const override;
  bool sharesHostMemory() const override { return false; }
  SmallVector<std::string> halfTypes() const override {
    return {"f16", "bf16"};
  }
  bool storesResultsAs(Type narrow) const override { return isHalf(narrow); }
  int64_t enoughBlocks() const override { return cuda::enoughBlocks; }
  bool replaysLaunches() const override { return true; }
  /// Moves the GPU's kernels of a finished plan into a `gpu.module`.
  std::unique_ptr<Pass> createEmitPass() const override;

  const Gpu gpu;
};

void registerDialects(DialectRegistry &registry);

/// How the runtime describes a tensor to the tensor memory accelerator. Boxes
/// are 128 bytes by `lines`, and are swizzled.
struct TensorMap {
  int64_t operand, elementBytes, lines, rank;
  /// Where among the sizes of a dispatch its extents start. The strides of all
  /// axes but the first follow them.
  int64_t firstSize;
};

/// All that the runtime needs to launch the kernels.
struct DeviceCode {
  struct Entry {
    std::string name;
    int64_t threads, sharedBytes;
    SmallVector<TensorMap> maps;
  };
  std::vector<Entry> kernels;
  /// The messages with which a kernel can fail a run, numbered from one.
  std::vector<std::string> faults;
  /// The LLVM IR that the PTX was generated from.
  std::string ir, ptx;
  /// Empty unless ptxas has assembled the PTX.
  std::string cubin;
  Gpu gpu;
};

/// Takes the lowered `gpu.module` out of a module, and compiles it.
DeviceCode extractDeviceCode(ModuleOp module, const Gpu &gpu);

} // namespace onnxc::cuda
