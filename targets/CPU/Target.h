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

  /// Emits the body of the kernel that has `op` as its anchor.
  virtual Work emit(Kernel &kernel, Operation *op) const = 0;

  /// `op` has parameters for a machine whose vectors are at least as wide.
  /// These are this machine's, which must do with the layouts that those ask
  /// for.
  virtual Parameters translate(Operation *op, const Machine &) const {
    return variants(op, Goal::Speed).front();
  }

protected:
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

/// While it lives, an op that was planned for one target has the parameters of
/// another. The op may be null.
class Retargeted {
public:
  Retargeted(Operation *op, const CpuTarget &planned, const CpuTarget &target);
  Retargeted(const Retargeted &) = delete;
  Retargeted &operator=(const Retargeted &) = delete;
  ~Retargeted();

private:
  Operation *op;
  DictionaryAttr saved;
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
