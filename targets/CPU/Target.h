// The CPU back end, as the Driver sees it.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "passes/Device.h"
#include "targets/CPU/Machine.h"
#include "targets/Common/Lowering.h"

namespace llvm {
class LLVMContext;
class Module;
} // namespace llvm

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

class CpuTarget : public DeviceWith<CpuStrategy> {
public:
  /// An op that is left with no strategy runs in its plain form.
  explicit CpuTarget(Machine machine, Filter isWanted = nullptr,
                     ArrayRef<StrategyFactory> extra = {});

  StringRef name() const override { return plan::hostName; }
  StringRef kind() const override { return "CPU"; }
  int64_t cacheBytes() const override { return machine.cacheBytes; }

  const Machine machine;
};

/// From a finished plan to loops over vectors, and the functions that
/// lib/Runtime/Program.h expects. The plan is for the first target, and each
/// gets its own kernels.
std::unique_ptr<Pass> createEmitProgram(ArrayRef<const CpuTarget *> targets);

/// The function that launches the kernels. For each target but the first, its
/// name and theirs have a suffix.
constexpr StringLiteral runFunction = "onnxc_program_run";
inline std::string suffixFor(size_t target) {
  return target == 0 ? "" : "." + std::to_string(target);
}

/// Set by that on the module: the array `onnxc_program_counts`.
constexpr StringLiteral countsAttr = "cpu.counts";
/// Keeps the function of a custom op apart from the runtime's, until those have
/// been made internal.
constexpr StringLiteral customOpPrefix = "onnxc.custom.";

std::unique_ptr<llvm::Module> translate(ModuleOp module, const Machine &machine,
                                        llvm::LLVMContext &context);
/// Has the functions of a module compiled for this machine.
void adopt(llvm::Module &module, const Machine &machine);
void optimize(llvm::Module &module, const Machine &machine);
enum class CodeForm : uint8_t { Object, Assembly };
std::string generateCode(llvm::Module &module, const Machine &machine,
                         CodeForm form);

} // namespace onnxc::cpu
