#include "lib/Driver/Output.h"
#include "tools/onnxc/Commands.h"
#include "llvm/Support/JSON.h"

#include <chrono>
#include <numeric>

namespace onnxc::cli {

namespace json = llvm::json;

constexpr int profileFormatVersion = 1;

static double timeOnce(Session &session) {
  auto start = std::chrono::steady_clock::now();
  session.run();
  return std::chrono::duration<double, std::milli>(
             std::chrono::steady_clock::now() - start)
      .count();
}

static std::vector<HostValue> benchInputs(const Artifact &artifact,
                                          const BenchFlags &flags) {
  if (!flags.run.data.empty() || !flags.run.inputs.empty()) {
    if (!flags.dims.empty())
      wrongUsage("--dim is for random inputs; files have their own shapes");
    return readInputs(artifact, flags.run);
  }
  ArrayRef dims(artifact.model().dims, artifact.model().dim_count);
  for (const std::string &name : llvm::make_first_range(flags.dims))
    if (llvm::none_of(dims,
                      [&](const onnxc_dim &dim) { return name == dim.name; }))
      wrongUsage("--dim: the artifact has no free dimension '{0}'", name);
  return randomInputs(artifact, [&](const onnxc_dim &dim) {
    auto given = flags.dims.find(dim.name);
    return given != flags.dims.end() ? given->second
                                     : std::clamp<int64_t>(1, dim.min, dim.max);
  });
}

/// The mean time of each launch, from runs of their own: the clock costs time.
static std::vector<double> profileLaunches(Session &session, int64_t runs) {
  std::vector<uint64_t> nanoseconds(
      onnxc_model_of(session.context())->launch_count);
  onnxc_profile(session.context(), nanoseconds.data());
  for (int64_t run = 0; run < runs; ++run)
    session.run();
  onnxc_profile(session.context(), nullptr);
  std::vector<double> milliseconds;
  milliseconds.reserve(nanoseconds.size());
  for (uint64_t total : nanoseconds)
    milliseconds.push_back(static_cast<double>(total) / 1e6 /
                           static_cast<double>(runs));
  return milliseconds;
}

static json::Array profileAsJson(const onnxc_model &model,
                                 ArrayRef<double> times) {
  json::Array kernels;
  for (auto [index, time] : llvm::enumerate(times)) {
    const onnxc_launch &launch = *model.launches[index];
    json::Array nodes;
    for (StringRef node : ArrayRef(launch.nodes, launch.node_count))
      nodes.push_back(json::isUTF8(node) ? node.str() : json::fixUTF8(node));
    kernels.push_back(json::Object{{"name", launch.kernel},
                                   {"strategy", launch.strategy},
                                   {"nodes", std::move(nodes)},
                                   {"mean_ms", time}});
  }
  return kernels;
}

static void printProfile(const onnxc_model &model, ArrayRef<double> times) {
  double total = std::accumulate(times.begin(), times.end(), 0.0);
  llvm::outs() << formatv("{0,9} {1,7}  {2,-26} nodes\n", "ms", "share",
                          "kernel");
  for (auto [index, time] : llvm::enumerate(times)) {
    const onnxc_launch &launch = *model.launches[index];
    llvm::outs() << formatv(
        "{0,9:F4} {1,7:P1}  {2,-26} {3}\n", time, time / total, launch.kernel,
        llvm::make_range(launch.nodes, launch.nodes + launch.node_count));
  }
}

void benchCommand(const BenchFlags &flags) {
  Artifact artifact(flags.run.artifact);
  std::vector<HostValue> inputs = benchInputs(artifact, flags);
  auto shapes = llvm::map_to_vector(inputs, describe);
  Session session(artifact.model(), artifact.completed(flags.run.runtime),
                  std::move(inputs));

  double first = timeOnce(session);
  int64_t runs = flags.runs ? flags.runs
                            : static_cast<int64_t>(std::clamp(
                                  1000 / timeOnce(session), 5.0, 1e5));
  std::vector<double> times(runs);
  for (double &time : times)
    time = timeOnce(session);
  llvm::sort(times);
  double median = times[times.size() / 2];

  json::Object result{{"median_ms", median},
                      {"min_ms", times.front()},
                      {"first_ms", first},
                      {"runs", runs}};
  if (flags.profile) {
    std::vector<double> launches = profileLaunches(session, runs);
    result["kernels"] = profileAsJson(artifact.model(), launches);
    if (!flags.profileFile.empty()) {
      json::Object file{{"version", profileFormatVersion},
                        {"kernels", result["kernels"]}};
      writeFile(flags.profileFile,
                formatv("{0:2}\n", json::Value(std::move(file))).str());
    } else if (!flags.json) {
      printProfile(artifact.model(), launches);
    }
  }
  if (flags.json)
    llvm::outs() << json::Value(std::move(result)) << '\n';
  else
    llvm::outs() << formatv(
        "median {0:F4} ms, min {1:F4} ms, first {2:F4} ms; {3} runs on ({4})\n",
        median, times.front(), first, runs,
        llvm::make_range(shapes.begin(), shapes.end()));
}

} // namespace onnxc::cli
