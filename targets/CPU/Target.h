// The CPU back end, as lib/Compiler sees it.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "passes/Device.h"
#include "targets/CPU/Machine.h"

namespace onnxc::cpu {

class Kernel;

/// How a kernel's work divides, and about how long all of it takes.
struct Work {
  Size tasks, cycles;
};

class CpuStrategy : public Strategy {
public:
  CpuStrategy(StringRef name, StringRef opName, int priority,
              const Machine &machine)
      : Strategy(name, opName, priority), machine(machine) {}

  /// Emits the body of the kernel that has `op` as its anchor. It may run on
  /// several threads at once, so it must change nothing but `kernel`.
  virtual Work emit(Kernel &kernel, Operation *op) const = 0;

  /// In an artifact for several CPUs, `planned` was chosen for a machine whose
  /// vectors are at least as wide. Returns this machine's variant, which must
  /// work with the layouts that `planned` asks for.
  virtual Variant translate(Operation *op, const Variant & /*planned*/,
                            const Machine & /*plannedFor*/) const {
    return variants(op, Goal::Speed).front();
  }

protected:
  StringRef cpuName() const final { return machine.cpu; }

  const Machine &machine;
};

using StrategyFactory = std::unique_ptr<CpuStrategy> (*)(const Machine &);

/// Strategies/Strategies.cpp lists them.
std::vector<std::unique_ptr<CpuStrategy>>
builtInStrategies(const Machine &machine);

/// Those of `f16` and `bf16` that its microkernels multiply faster than f32.
SmallVector<std::string> halfTypesOf(const Machine &machine);

/// The kernel for a body of general primitives alone.
Work emitLoops(Kernel &kernel);
/// The kernel of an op of the family graph::Serial.
Work emitSerial(Kernel &kernel, Operation *op);

class CpuTarget : public DeviceWith<CpuStrategy> {
public:
  /// An op that is left with no strategy runs in its plain form.
  explicit CpuTarget(Machine machine, Filter isWanted = nullptr,
                     ArrayRef<StrategyFactory> extra = {});

  StringRef name() const override { return plan::hostName; }
  StringRef kind() const override { return "CPU"; }
  int64_t cacheBytes() const override { return machine.cacheBytes; }
  bool overlapsBuffers() const override { return machine.isBare(); }
  bool widensF16() const override {
    return machine.has("f16c") || machine.architecture == Architecture::Arm64;
  }
  int64_t multiplyAddsPerCycle() const override {
    return machine.isBare() ? 1 : std::min<int64_t>(2 * machine.lanes, 16);
  }
  SmallVector<std::string> halfTypes() const override {
    return halfTypesOf(machine);
  }

  const Machine machine;
};

/// Generates the kernels of a finished plan as loops over vectors, in nested
/// modules that LLVM can compile apart from each other. The plan is for the
/// first target, and each target gets its own code.
std::unique_ptr<Pass> createEmitKernels(ArrayRef<const CpuTarget *> targets);

/// Where the value of each symbol lies among those of a run: first the model's
/// dimensions, and then the symbols that steps give values to.
llvm::StringMap<int64_t> symbolPositions(func::FuncOp model);

} // namespace onnxc::cpu
