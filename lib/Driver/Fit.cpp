#include "lib/Driver/Fit.h"
#include "lib/Support/ByteSize.h"

namespace onnxc {

std::vector<std::string> sacrificesOf(const Economy &economy) {
  std::vector<std::string> phrases;
  if (economy.isLean)
    phrases.emplace_back("tiles are chosen for the smallest packed weights");
  if (economy.stripsAbove > 0)
    phrases.push_back(formatv("layers whose tensors are over {0} run in strips",
                              formatByteSize(economy.stripsAbove)));
  if (economy.streamsWeights)
    phrases.emplace_back("weights are read from their file in each run");
  return phrases;
}

/// Each limit for strips is half the last, from just below the largest tensor.
static SmallVector<Economy> seriesFor(ModuleOp graph,
                                      const MemoryOptions &options) {
  constexpr int64_t halvings = 6, smallestLimit = 4 << 10;
  uint64_t largest = 1;
  graph.walk([&](Operation *op) {
    if (belongsTo<graph::Heavy>(op))
      largest = std::max<uint64_t>(
          largest, expectedBytes(typeOf(op->getResult(0)).getNumBytes()));
  });
  SmallVector<Economy> series;
  for (bool streams : {false, true}) {
    if (streams && (!options.hasExternalWeights || !options.countsWeights))
      break;
    series.append({{.streamsWeights = streams},
                   {.isLean = true, .streamsWeights = streams}});
    auto first = static_cast<int64_t>(llvm::bit_floor(largest - 1));
    for (int64_t k = 0; k < halvings && first >> k >= smallestLimit; ++k)
      series.push_back({true, first >> k, streams});
  }
  return series;
}

[[noreturn]] static void refuseBudget(const MemoryMap &map,
                                      const MemoryOptions &options,
                                      StringRef model) {
  auto size = formatByteSize;
  std::string text =
      formatv("{0} needs {1} on cpu, and the budget is {2}\n"
              "  weights {3}, activations {4}, workspace {5}, runtime {6}",
              model, size(map.total()), size(options.budget.value_or(0)),
              size(map.weights), size(map.activations), size(map.workspace),
              size(map.runtime));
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
  if (!options.hasExternalWeights && map.weights > map.activations)
    text += "; --weights external lets weights be streamed";
  throw Error(Status::OverBudget, text);
}

Fit fitBudget(ModuleOp graph, const cpu::CpuTarget &target,
              const Environment &environment, const MemoryOptions &options,
              StringRef model) {
  if (!options.budget && !options.isSmallest)
    return {};
  Environment quiet = environment;
  quiet.trace = nullptr;
  SmallVector<Economy> series = seriesFor(graph, options);
  std::vector<std::optional<MemoryMap>> maps(series.size());
  auto mapOf = [&](size_t k) -> const MemoryMap & {
    if (!maps[k]) {
      OwningOpRef<ModuleOp> copy = graph.clone();
      runPasses(*copy, planningPasses(target, quiet, series[k]), {});
      maps[k].emplace(*copy->getOps<func::FuncOp>().begin(), options);
    }
    return *maps[k];
  };
  auto smallest = [&] {
    size_t best = 0;
    for (size_t k = 1; k < series.size(); ++k)
      best = mapOf(k).total() < mapOf(best).total() ? k : best;
    return best;
  };

  int64_t budget = options.isSmallest ? mapOf(smallest()).total()
                                      : options.budget.value_or(0);
  for (auto [k, economy] : llvm::enumerate(series))
    if (mapOf(k).total() <= budget)
      return {economy, budget};
  refuseBudget(mapOf(smallest()), options, model);
}

} // namespace onnxc
