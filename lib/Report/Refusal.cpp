#include "lib/Report/Refusal.h"

#include "lib/Support/ByteSize.h"
#include "lib/Support/Symbols.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

namespace onnxc {

/// The names of the dimensions with a range that the buffers' sizes depend on.
static std::set<std::string>
boundedDimsOf(ArrayRef<const MemoryMap::Buffer *> buffers) {
  std::set<std::string> names;
  for (const MemoryMap::Buffer *buffer : buffers)
    for (const Size &dim : symbolsIn(buffer->type.getShape()))
      if (StringRef name = dim.asSymbol()->name;
          dim.bounds().hi < maxDimension && !dependsOnData(dim) &&
          !name.starts_with(formulaMark))
        names.insert(firstOccurrence(name).str());
  return names;
}

/// Each flag is named only if it acts on a part that matters to the excess.
static SmallVector<std::string>
remediesFor(const MemoryMap &map, int64_t budget,
            ArrayRef<const MemoryMap::Buffer *> atPeak,
            const MemoryAccounting &accounting) {
  auto matters = [&](int64_t bytes) {
    return bytes > 0 && 4 * bytes >= map.total() - budget;
  };
  SmallVector<std::string> remedies;
  if (map.isHost() && matters(map.weights)) {
    if (accounting.canStream && !accounting.hasExternalWeights)
      remedies.emplace_back("--weights external lets weights be streamed");
    remedies.emplace_back("--budget-excludes-weights leaves out weights that "
                          "stay in flash, or that contexts share");
  }
  if (matters(map.state))
    remedies.emplace_back(
        "a smaller --context, or --state-type int8, shrinks the state");
  if (auto dims = boundedDimsOf(atPeak);
      matters(map.activations) && !dims.empty())
    remedies.push_back(formatv("a smaller --dim for {0} shrinks the peak",
                               llvm::join(dims, " or ")));
  if (map.threads > 1 && matters(map.workspace + map.runtime))
    remedies.emplace_back("fewer --threads need less workspace and stack");
  if (matters(map.account.unplanned) && accounting.profile.empty())
    remedies.emplace_back(
        "--memory-profile replaces the guess for what depends on data");
  return remedies;
}

std::string describeRefusal(StringRef model, const MemoryMap &smallest,
                            int64_t budget,
                            const MemoryAccounting &accounting) {
  constexpr size_t mostListed = 5;
  const MemoryMap &map = smallest;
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

  SmallVector<const MemoryMap::Buffer *> alive = map.largestBuffers();
  llvm::erase_if(alive, [&](const MemoryMap::Buffer *buffer) {
    return !buffer->life.contains(map.account.peakStep);
  });
  for (const MemoryMap::Buffer *buffer : ArrayRef(alive).take_front(mostListed))
    text += formatv("\n  {0} for {1}, {2}", size(buffer->bytes), buffer->name,
                    describeType(buffer->typeToShow()));
  if (alive.size() > mostListed)
    text += formatv("\n  and {0} smaller tensors", alive.size() - mostListed);
  text += formatv("\n  note: the smallest budget that fits is {0} bytes",
                  map.total());
  for (const std::string &remedy : remediesFor(map, budget, alive, accounting))
    text += "\n  note: " + remedy;
  return text;
}

} // namespace onnxc
