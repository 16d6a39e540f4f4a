#include "lib/Compiler/Fit.h"

#include "lib/Report/Refusal.h"
#include "passes/Pieces/Cost.h"
#include "llvm/ADT/StringSwitch.h"

namespace onnxc {

std::vector<std::string> describe(const MemoryTradeoffs &tradeoffs) {
  std::vector<std::string> phrases;
  if (tradeoffs.minimizesMemory)
    phrases.emplace_back("kernels are chosen for the smallest packed weights");
  if (tradeoffs.roomForPieces)
    phrases.emplace_back("large tensors are computed in pieces");
  if (tradeoffs.streamsWeights)
    phrases.emplace_back("weights are read from their file in each run");
  return phrases;
}

namespace {
/// A plan that has been made and measured.
struct Trial {
  MemoryTradeoffs tradeoffs;
  MemoryMap map;
  double cycles = 0;
  /// Whether its tradeoffs have split anything.
  bool hasPieces = false;

  int64_t arena() const { return map.arenaBytes(map.threads); }
};

class Fitter {
public:
  Fitter(ModuleOp graph, const Devices &devices, Environment environment,
         const MemoryAccounting &accounting, StringRef model)
      : graph(graph), devices(devices), quiet(std::move(environment)),
        accounting(accounting), model(model) {
    quiet.trace = nullptr;
  }

  void fitAccelerator(const Budget &budget);
  void fitHost(const Budget &budget);

  Fit fit;

private:
  Trial measure(const MemoryTradeoffs &tradeoffs, const Device &device) const;
  Trial onHost(const MemoryTradeoffs &tradeoffs) const {
    return measure(tradeoffs, devices.host());
  }
  bool fitsAccelerator(const Trial &trial) const {
    return !fit.acceleratorBudget ||
           measure(trial.tradeoffs, devices.preferred()).map.total() <=
               *fit.acceleratorBudget;
  }
  SmallVector<MemoryTradeoffs> kindsOfPlan() const;
  std::optional<Trial> inPieces(const Trial &whole, int64_t budget) const;
  std::optional<Trial> fastestWithin(int64_t budget) const;
  Trial smallest() const;

  ModuleOp graph;
  const Devices &devices;
  Environment quiet;
  const MemoryAccounting &accounting;
  StringRef model;
};
} // namespace

Trial Fitter::measure(const MemoryTradeoffs &tradeoffs,
                      const Device &device) const {
  // Lean kernels also do without K blocks and tuning, which no estimate shows.
  constexpr double leanPenalty = 1.05;
  OwningOpRef<ModuleOp> copy = ModuleOp(graph).clone();
  func::FuncOp function = *copy->getOps<func::FuncOp>().begin();
  double cycles = 0;
  bool hasPieces = false;
  for (std::unique_ptr<Pass> &pass :
       planningPasses(devices, quiet, tradeoffs)) {
    StringRef name = pass->getArgument();
    Observer observer;
    if (name == "split-into-pieces")
      observer.onChange = [&](StringRef, ModuleOp) { hasPieces = true; };
    Passes one;
    one.push_back(std::move(pass));
    runPasses(*copy, std::move(one), observer);
    if (name == "choose-strategies")
      cycles = CostModel(SizeFacts(function), device.multiplyAddsPerCycle(),
                         tradeoffs.streamsWeights)
                   .cyclesOf(function.front(), devices) *
               (tradeoffs.minimizesMemory ? leanPenalty : 1);
  }
  return {tradeoffs,
          {function, accounting, device.attribute(copy->getContext())},
          cycles,
          hasPieces};
}

/// Placement goes by estimates, so its allowance is lowered until the plan
/// fits.
void Fitter::fitAccelerator(const Budget &budget) {
  MemoryMap map = measure(fit.tradeoffs, devices.preferred()).map;
  int64_t bytes = budget.bytes.value_or(map.total());
  fit.acceleratorBudget = bytes;
  for (int64_t &allowance = fit.tradeoffs.acceleratorAllowance;
       map.total() > bytes;
       map = measure(fit.tradeoffs, devices.preferred()).map) {
    if (!quiet.allowsFallback || allowance == 0) {
      fit.refusal = describeRefusal(model, map, bytes, accounting);
      return;
    }
    int64_t cut =
        std::clamp(map.total() - bytes, bytes / 32 + 1, bytes / 8 + 1);
    allowance = allowance < 0 ? bytes : std::max<int64_t>(allowance - cut, 0);
  }
}

/// Each may be combined with pieces. The first gives up nothing.
SmallVector<MemoryTradeoffs> Fitter::kindsOfPlan() const {
  bool canStream = accounting.countsWeights && accounting.canStream &&
                   accounting.hasExternalWeights &&
                   devices.preferred().sharesHostMemory();
  SmallVector<MemoryTradeoffs> kinds;
  for (bool streams : {false, true})
    for (bool isLean : {false, true})
      if (canStream || !streams)
        kinds.push_back(
            {.minimizesMemory = isLean,
             .streamsWeights = streams,
             .acceleratorAllowance = fit.tradeoffs.acceleratorAllowance});
  return kinds;
}

/// The pass goes by estimates, so its room is lowered until the plan fits. The
/// last try is the smallest plan.
std::optional<Trial> Fitter::inPieces(const Trial &whole,
                                      int64_t budget) const {
  constexpr int mostTries = 8;
  MemoryTradeoffs tradeoffs = whole.tradeoffs;
  int64_t room = budget - (whole.map.total() - whole.arena());
  if (room < -budget / 8)
    return std::nullopt;
  for (int tries = 1;; ++tries) {
    tradeoffs.roomForPieces = room =
        tries == mostTries ? 0 : std::max<int64_t>(room, 0);
    Trial trial = onHost(tradeoffs);
    int64_t excess = trial.map.total() - budget;
    if (excess <= 0)
      return trial.hasPieces ? trial : whole;
    if (room == 0)
      return std::nullopt;
    room -= std::clamp(excess, tries * room / 32 + 1, room / 3 + 1);
  }
}

/// With no bounds, a plan that fits the smallest inputs may not fit the next,
/// and no two plans can be compared. Then the first that fits is split.
std::optional<Trial> Fitter::fastestWithin(int64_t budget) const {
  std::optional<Trial> best;
  for (const MemoryTradeoffs &kind : kindsOfPlan()) {
    Trial whole = onHost(kind);
    if (best && whole.cycles >= best->cycles)
      continue;
    bool fitsWhole = whole.map.total() <= budget;
    std::optional<Trial> trial;
    if (!fitsWhole || !whole.map.isArenaBounded)
      trial = inPieces(whole, budget);
    if (fitsWhole && !trial)
      trial = whole;
    if (!trial || trial->map.total() > budget ||
        (best && trial->cycles >= best->cycles) || !fitsAccelerator(*trial))
      continue;
    best = std::move(trial);
    if (fitsWhole || !whole.map.isArenaBounded)
      break;
  }
  return best;
}

/// This does not depend on a budget. The estimates are rough, so a search for a
/// plan just below the smallest so far may still find one.
Trial Fitter::smallest() const {
  constexpr int mostRounds = 8;
  std::optional<Trial> least;
  for (MemoryTradeoffs tradeoffs : kindsOfPlan())
    for (std::optional<int64_t> room : {std::optional<int64_t>(), {0}}) {
      tradeoffs.roomForPieces = room;
      Trial trial = onHost(tradeoffs);
      if (!least ||
          (trial.map.total() < least->map.total() && fitsAccelerator(trial)))
        least = std::move(trial);
    }
  for (int round = 0; round < mostRounds && least->hasPieces; ++round) {
    std::optional<Trial> smaller = fastestWithin(least->map.total() - 1);
    if (!smaller)
      break;
    least = std::move(smaller);
  }
  return std::move(*least);
}

void Fitter::fitHost(const Budget &budget) {
  std::optional<Trial> fitting =
      budget.bytes ? fastestWithin(*budget.bytes) : std::nullopt;
  Trial chosen = fitting ? std::move(*fitting) : smallest();
  fit.tradeoffs = chosen.tradeoffs;
  fit.hostBudget = budget.bytes.value_or(chosen.map.total());
  if (chosen.map.total() > *fit.hostBudget)
    fit.refusal =
        describeRefusal(model, chosen.map, *fit.hostBudget, accounting);
}

/// The budget that names a device, or else for the preferred device the one
/// that names none.
static Budget budgetOf(const Device &device, const Devices &devices,
                       const Budgets &budgets) {
  Budget named = llvm::StringSwitch<Budget>(device.name())
                     .Case("cpu", budgets.cpu)
                     .Case("cuda", budgets.cuda)
                     .Default({});
  return named || &device != &devices.preferred() ? named : budgets.own;
}

Fit fitBudget(ModuleOp graph, const Devices &devices,
              const Environment &environment, const Budgets &budgets,
              const MemoryAccounting &accounting, StringRef model) {
  Fitter fitter(graph, devices, environment, accounting, model);
  for (const Device *accelerator : devices.accelerators())
    if (Budget budget = budgetOf(*accelerator, devices, budgets))
      fitter.fitAccelerator(budget);
  if (Budget budget = budgetOf(devices.host(), devices, budgets);
      budget && fitter.fit.refusal.empty())
    fitter.fitHost(budget);
  return fitter.fit;
}

} // namespace onnxc
