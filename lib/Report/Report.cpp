#include "lib/Report/Report.h"
#include "lib/Config/JsonFile.h"
#include "lib/Support/ByteSize.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace onnxc {

namespace json = llvm::json;

constexpr int64_t reportVersion = 1;

static std::string peakNodeOf(const MemoryMap &map) {
  return map.steps.empty() ? "" : map.steps[map.account.peakStep].name;
}

SmallVector<const MemoryMap *> Report::maps() const {
  if (summary.gpu)
    return {&summary.gpu->memory, &summary.memory};
  return {&summary.memory};
}

const MemoryMap &Report::mapOf(const Summary::Launch &launch) const {
  return plan::memoryOf(launch.device) ? *maps().front() : summary.memory;
}

static constexpr StringLiteral driverNote =
    "the driver's own memory for its context and the code, which it does not "
    "report";

std::vector<std::pair<std::string, std::string>>
Report::figures(const MemoryMap &map) const {
  auto size = formatByteSize;
  SmallVector<std::string> sources;
  for (auto [name, count] :
       llvm::zip(workspaceSourceNames, map.account.nodesBySource))
    if (count > 0)
      sources.push_back(formatv("{0} {1}", name, count));
  std::vector<std::pair<std::string, std::string>> rows{
      {"total",
       formatv("{0}{1}, {2}", size(map.total()),
               map.threads > 1 ? formatv(" on {0} threads", map.threads).str()
                               : "",
               map.isProved()
                   ? "proved for all inputs"
                   : "for the smallest inputs; each run checks its own")},
      {"budget", map.budget ? size(*map.budget) : "none"},
      {"weights",
       size(map.weights) +
           (map.otherWeights
                ? ", and " + size(map.otherWeights) +
                      (summary.streamsWeights ? " streamed" : " not counted")
                : "")},
      {"activations", size(map.activations)},
      {"workspace", size(map.workspace) + " more; kernels by source: " +
                        llvm::join(sources, ", ")},
      {"runtime", size(map.runtime)},
      {"peak", size(map.account.peak) + " alive at " + peakNodeOf(map)},
      {"beside it",
       !map.isHost()
           ? driverNote.str()
           : size(map.portBytes) + " of inputs and outputs" +
                 (codeBytes ? ", " + size(codeBytes) + " of code" : "")}};
  if (map.state > 0)
    rows.emplace(rows.begin() + 3, "state", size(map.state));
  for (const std::string &tradeoff : tradeoffs)
    rows.emplace_back("given up", tradeoff);
  return rows;
}

/// The JSON and the page have every launch and every buffer.
std::string Report::asText() const {
  constexpr size_t mostRows = 10;
  std::string text;
  for (const MemoryMap *map : maps()) {
    text +=
        formatv("{0}memory on {1}\n", text.empty() ? "" : "\n", map->device());
    for (const auto &[label, value] : figures(*map))
      text += formatv("  {0,-12} {1}\n", label, value);
    text += formatv("\n  {0,11} {1,11} {2,11}  {3}\n", "bytes", "offset",
                    "steps", "largest buffers");
    SmallVector<const MemoryMap::Buffer *> buffers = map->largestBuffers();
    for (const auto *buffer : ArrayRef(buffers).take_front(mostRows))
      text += formatv(
          "  {0,11} {1,11} {2,11}  {3} {4}\n", buffer->bytes, buffer->offset,
          formatv("{0}..{1}", buffer->life.first, buffer->life.last).str(),
          buffer->name, describeType(buffer->typeToShow()));
    if (buffers.size() > mostRows)
      text += formatv("  and {0} more, which --report lists\n",
                      buffers.size() - mostRows);
  }
  return text;
}

static json::Object deviceAsJson(const MemoryMap &map, int64_t codeBytes) {
  json::Object sources;
  for (auto [name, count] :
       llvm::zip(workspaceSourceNames, map.account.nodesBySource))
    sources[name] = count;
  json::Array buffers;
  for (const MemoryMap::Buffer &buffer : map.buffers)
    buffers.push_back(
        json::Object{{"node", jsonText(buffer.name)},
                     {"type", jsonText(describeType(buffer.typeToShow()))},
                     {"offset", buffer.offset},
                     {"bytes", buffer.bytes},
                     {"first", buffer.life.first},
                     {"last", buffer.life.last}});
  json::Object device{{"weights", map.weights},
                      {"state", map.state},
                      {"activations", map.activations},
                      {"workspace", map.workspace},
                      {"runtime", map.runtime},
                      {"total", map.total()},
                      {"budget", map.budget},
                      {"threads", map.threads},
                      {"proved", map.isProved()},
                      {"peak", map.account.peak},
                      {"peak_node", jsonText(peakNodeOf(map))},
                      {"workspace_sources", std::move(sources)},
                      {"other_weights", map.otherWeights},
                      {"ports", map.portBytes},
                      {"code", codeBytes},
                      {"buffers", std::move(buffers)}};
  if (!map.isHost())
    device["not_counted"] = driverNote;
  return device;
}

std::string Report::asJson() const {
  json::Object devices;
  for (const MemoryMap *map : maps())
    devices[map->device()] =
        deviceAsJson(*map, !map->isHost() && summary.gpu
                               ? std::ssize(summary.gpu->code.cubin)
                               : codeBytes);
  json::Array kernels;
  for (auto [index, launch] : llvm::enumerate(summary.launches)) {
    const MemoryMap &map = mapOf(launch);
    kernels.push_back(json::Object{
        {"name", launch.kernel},
        {"device", map.device()},
        {"strategy", launch.strategy},
        {"nodes", json::Array(llvm::map_to_vector(launch.nodes, jsonText))},
        {"alive", map.steps[index].aliveBytes},
        {"workspace", map.steps[index].workspaceBytes}});
  }
  return formatv("{0:2}\n",
                 json::Value(json::Object{{"version", reportVersion},
                                          {"model", jsonText(model)},
                                          {"cpu", cpu},
                                          {"given_up", json::Array(tradeoffs)},
                                          {"memory", std::move(devices)},
                                          {"kernels", std::move(kernels)}}));
}

} // namespace onnxc
