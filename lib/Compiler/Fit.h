// Finds the fastest plan that fits a memory budget.

#pragma once

#include "lib/Compiler/Pipeline.h"
#include "lib/Report/MemoryMap.h"

namespace onnxc {

struct Fit {
  MemoryTradeoffs tradeoffs;
  std::optional<int64_t> cpuBudget, gpuBudget;
};

/// Plans copies of the graph, for a series of economies that does not depend on
/// the budget, and takes the first that fits. So a larger budget never gives a
/// slower plan. Throws if none fits, with the smallest budget that one would.
/// Before that, the GPU is given as much of the model as its own budget holds.
Fit fitBudget(ModuleOp graph, const Targets &targets,
              const Environment &environment, const MemoryOptions &options,
              StringRef model);

/// What an economy gives up, a phrase each.
std::vector<std::string> describe(const MemoryTradeoffs &tradeoffs);

} // namespace onnxc
