// The CPU back end, as the Driver sees it.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "passes/Strategy.h"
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

protected:
  const Machine &machine;
};

using StrategyFactory = std::unique_ptr<CpuStrategy> (*)(const Machine &);

class CpuTarget : public TargetOf<CpuStrategy> {
public:
  /// An op that is left with no strategy runs in its plain form.
  explicit CpuTarget(Machine machine, Filter isWanted = nullptr,
                     ArrayRef<StrategyFactory> extra = {});

  const Machine machine;
};

/// From a finished plan to loops over vectors, and the functions that
/// lib/Runtime/Program.h expects.
std::unique_ptr<Pass> createEmitProgram(const CpuTarget &target);

/// Set by that on the module: the array `onnxc_program_counts`.
constexpr StringLiteral countsAttr = "cpu.counts";
/// Keeps the function of a custom op apart from the runtime's, until those have
/// been made internal.
constexpr StringLiteral customOpPrefix = "onnxc.custom.";

std::unique_ptr<llvm::Module> translate(ModuleOp module, const Machine &machine,
                                        llvm::LLVMContext &context);
void optimize(llvm::Module &module, const Machine &machine);
enum class CodeForm : uint8_t { Object, Assembly };
std::string generateCode(llvm::Module &module, const Machine &machine,
                         CodeForm form);

} // namespace onnxc::cpu
