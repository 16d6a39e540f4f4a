// The one pipeline, and how it is run.

#pragma once

#include "lib/Support/Error.h"
#include "onnxc/plugin.h"
#include "passes/Environment.h"

#include <deque>

namespace onnxc {

using Passes = std::vector<std::unique_ptr<Pass>>;

/// The host's CPUs, and perhaps a GPU beside them.
class Targets : public Devices {
public:
  Targets(ArrayRef<cpu::Machine> machines, std::optional<cuda::Gpu> gpu,
          function_ref<bool(StringRef strategy)> isWanted = nullptr,
          const Plugin &plugins = {});
  Size workspaceOf(Operation *op, bool streams) const override;
  VariantsByCpu variantsByCpu(Operation *op, const Strategy &strategy,
                              const Variant &planned) const override;

  /// The plan is made for this one, and the others follow it.
  cpu::CpuTarget cpu;
  std::deque<cpu::CpuTarget> olderCpus;
  std::optional<cuda::CudaTarget> cuda;
};

/// The speed that a plan gives up for memory.
struct MemoryTradeoffs {
  /// Whether strategies are chosen for the least memory instead of for speed.
  bool minimizesMemory = false;
  /// If given, large tensors are computed in pieces, for an arena that is
  /// expected to have at most so many bytes.
  std::optional<int64_t> roomForPieces = {};
  bool streamsWeights = false;
  /// The bytes that the ops on the accelerator may take, by estimate. Negative
  /// for no limit.
  int64_t acceleratorAllowance = -1;
};

/// From the onnx dialect to the graph that an EP wants.
Passes graphPasses(const Devices &devices, const Environment &environment,
                   bool optimize);
/// From there to a finished plan.
Passes planningPasses(const Devices &devices, const Environment &environment,
                      const MemoryTradeoffs &tradeoffs = {});
/// From there to the llvm dialect.
Passes emissionPasses(const Targets &targets);

DialectRegistry dialectRegistry();

std::string printWithoutWeights(ModuleOp module);

/// How a compile speaks to whoever started it.
struct Observer {
  std::function<void(StringRef stage)> onStage = [](StringRef) {};
  /// Gets the IR after the import, and after each pass that changed it.
  std::function<void(StringRef pass, ModuleOp)> onChange;
  std::function<void(StringRef message)> onWarning = [](StringRef) {};
  /// Gets the text of `--dump memory`.
  std::function<void(StringRef text)> onMemory;
  std::function<void(ArrayRef<Decision>)> onDecisions;
  std::function<void(const cuda::DeviceCode &)> onDeviceCode;
  Trace *trace = nullptr;
  bool verifiesEachPass = false;
};

/// Runs passes in order. If one fails, throws an Error that has a line for each
/// of its diagnostics; invalid input then outranks unsupported input.
void runPasses(ModuleOp module, Passes passes, const Observer &observer);

} // namespace onnxc
