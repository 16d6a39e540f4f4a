// Finds the tradeoffs with which a plan fits a memory budget.

#pragma once

#include "lib/Compiler/Pipeline.h"
#include "lib/Report/MemoryMap.h"
#include "onnxc/options.h"

namespace onnxc {

struct Fit {
  MemoryTradeoffs tradeoffs;
  std::optional<int64_t> hostBudget, acceleratorBudget;
};

/// Plans copies of the graph with a fixed series of tradeoffs, each giving up
/// more speed than the last, and takes the first that fits. So a larger budget
/// never gives a slower plan. If none fits, the error names the smallest budget
/// that one would. An accelerator is first given as much of the model as its
/// budget holds.
Fit fitBudget(ModuleOp graph, const Devices &devices,
              const Environment &environment, const Budgets &budgets,
              const MemoryAccounting &accounting, StringRef model);

/// What the tradeoffs give up, in a phrase for each.
std::vector<std::string> describe(const MemoryTradeoffs &tradeoffs);

} // namespace onnxc
