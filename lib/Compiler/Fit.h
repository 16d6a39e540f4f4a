// Finds the tradeoffs with which a plan fits a memory budget.

#pragma once

#include "lib/Compiler/Pipeline.h"
#include "lib/Report/MemoryMap.h"
#include "onnxc/options.h"

namespace onnxc {

struct Fit {
  MemoryTradeoffs tradeoffs;
  std::optional<int64_t> hostBudget, acceleratorBudget;
  /// If no plan fits, the message that says so. The tradeoffs are then those of
  /// the smallest.
  std::string refusal;
};

/// Plans copies of the graph, and of those that fit takes the fastest by the
/// cost model. An accelerator is first given as much of the model as its budget
/// holds.
Fit fitBudget(ModuleOp graph, const Devices &devices,
              const Environment &environment, const Budgets &budgets,
              const MemoryAccounting &accounting, StringRef model);

/// What the tradeoffs give up, in a phrase for each.
std::vector<std::string> describe(const MemoryTradeoffs &tradeoffs);

} // namespace onnxc
