#include "lib/Compiler/Fit.h"
#include "lib/Support/ByteSize.h"
#include "llvm/ADT/StringSwitch.h"

namespace onnxc {

std::vector<std::string> describe(const MemoryTradeoffs &tradeoffs) {
  std::vector<std::string> phrases;
  if (tradeoffs.minimizesMemory)
    phrases.emplace_back("kernels are chosen for the smallest packed weights");
  if (tradeoffs.stripsAbove > 0)
    phrases.push_back(formatv("layers whose tensors are over {0} run in strips",
                              formatByteSize(tradeoffs.stripsAbove)));
  if (tradeoffs.streamsWeights)
    phrases.emplace_back("weights are read from their file in each run");
  return phrases;
}

/// Each limit for strips is half the last, from just below the largest tensor.
static SmallVector<MemoryTradeoffs> seriesFor(ModuleOp graph, bool canStream) {
  constexpr int64_t halvings = 6, smallestLimit = 4 << 10;
  uint64_t largest = 1;
  graph.walk([&](Operation *op) {
    if (belongsTo<graph::Heavy>(op))
      largest = std::max<uint64_t>(
          largest, expectedBytes(typeOf(op->getResult(0)).getNumBytes()));
  });
  SmallVector<MemoryTradeoffs> series;
  for (bool streams : {false, true}) {
    if (streams && !canStream)
      break;
    series.append({{.streamsWeights = streams},
                   {.minimizesMemory = true, .streamsWeights = streams}});
    auto first = static_cast<int64_t>(llvm::bit_floor(largest - 1));
    for (int64_t k = 0; k < halvings && first >> k >= smallestLimit; ++k)
      series.push_back({true, first >> k, streams});
  }
  return series;
}

[[noreturn]] static void refuseBudget(const MemoryMap &map, int64_t budget,
                                      bool couldStream, StringRef model) {
  auto size = formatByteSize;
  std::string text =
      formatv("{0} needs {1} on {7}, and the budget is {2}\n"
              "  weights {3}, activations {4}, workspace {5}, runtime {6}",
              model, size(map.total()), size(budget), size(map.weights),
              size(map.activations), size(map.workspace), size(map.runtime),
              map.device());
  if (map.state > 0)
    text += ", state " + size(map.state);
  if (!map.steps.empty())
    text += "; the peak is at " + map.steps[map.account.peakStep].name;
  auto alive =
      llvm::filter_to_vector(map.buffers, [&](const MemoryMap::Buffer &buffer) {
        return buffer.life.contains(map.account.peakStep);
      });
  llvm::stable_sort(
      alive, [](const auto &a, const auto &b) { return a.bytes > b.bytes; });
  for (const MemoryMap::Buffer &buffer : ArrayRef(alive).take_front(3))
    text += formatv("\n  {0} for {1}, {2}", size(buffer.bytes), buffer.name,
                    describeType(buffer.type));
  text += formatv("\n  note: the smallest budget that fits is {0} bytes",
                  map.total());
  if (couldStream && map.weights > map.activations)
    text += "; --weights external lets weights be streamed";
  throw Error(Status::OverBudget, text);
}

namespace {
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
  MemoryMap measure(const MemoryTradeoffs &tradeoffs,
                    const Device &device) const {
    OwningOpRef<ModuleOp> copy = ModuleOp(graph).clone();
    runPasses(*copy, planningPasses(devices, quiet, tradeoffs), {});
    return {*copy->getOps<func::FuncOp>().begin(), accounting,
            device.attribute(copy->getContext())};
  }

  ModuleOp graph;
  const Devices &devices;
  Environment quiet;
  const MemoryAccounting &accounting;
  StringRef model;
};
} // namespace

/// Placement goes by estimates, so its allowance is lowered until the plan
/// fits.
void Fitter::fitAccelerator(const Budget &budget) {
  MemoryMap map = measure(fit.tradeoffs, devices.preferred());
  int64_t bytes = budget.bytes.value_or(map.total());
  fit.acceleratorBudget = bytes;
  for (int64_t &allowance = fit.tradeoffs.acceleratorAllowance;
       map.total() > bytes; map = measure(fit.tradeoffs, devices.preferred())) {
    if (!quiet.allowsFallback || allowance == 0)
      refuseBudget(map, bytes, /*couldStream=*/false, model);
    int64_t cut =
        std::clamp(map.total() - bytes, bytes / 32 + 1, bytes / 8 + 1);
    allowance = allowance < 0 ? bytes : std::max<int64_t>(allowance - cut, 0);
  }
}

void Fitter::fitHost(const Budget &budget) {
  bool couldStream = accounting.countsWeights && accounting.canStream &&
                     devices.preferred().sharesHostMemory();
  SmallVector<MemoryTradeoffs> series =
      seriesFor(graph, couldStream && accounting.hasExternalWeights);
  std::optional<MemoryMap> least;
  for (MemoryTradeoffs &tradeoffs : series) {
    tradeoffs.acceleratorAllowance = fit.tradeoffs.acceleratorAllowance;
    MemoryMap map = measure(tradeoffs, devices.host());
    if ((least && map.total() >= least->total()) ||
        (fit.acceleratorBudget &&
         measure(tradeoffs, devices.preferred()).total() >
             *fit.acceleratorBudget))
      continue;
    fit.tradeoffs = tradeoffs;
    fit.hostBudget = budget.bytes.value_or(map.total());
    if (budget.bytes && map.total() <= *budget.bytes)
      return;
    least = std::move(map);
  }
  if (budget.bytes && least)
    refuseBudget(*least, *budget.bytes,
                 couldStream && !accounting.hasExternalWeights, model);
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
  if (Budget budget = budgetOf(devices.host(), devices, budgets))
    fitter.fitHost(budget);
  return fitter.fit;
}

} // namespace onnxc
