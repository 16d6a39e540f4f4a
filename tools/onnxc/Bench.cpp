#include "lib/Artifact/Output.h"
#include "tools/onnxc/Commands.h"
#include "tools/onnxc/Profile.h"

#include <chrono>
#include <spdlog/spdlog.h>

namespace onnxc::cli {

namespace json = llvm::json;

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
  return randomInputs(artifact, flags.dims, "--dim", 1);
}

void benchCommand(const BenchFlags &flags) {
  Artifact artifact(flags.run.artifact);
  bool isForOneRun =
      !flags.run.data.empty() || !flags.run.inputs.empty() || flags.profile;
  constexpr int64_t usualGenerations = 3;
  if (flags.prompt || flags.tokens || flags.sequences) {
    if (isForOneRun)
      wrongUsage("--prompt, --tokens and --sequences cannot be combined with "
                 "input files or --profile");
    json::Value times = benchGeneration(
        artifact, flags, flags.runs ? flags.runs : usualGenerations);
    if (flags.json)
      llvm::outs() << json::Value(json::Object{{"generation", times}}) << '\n';
    return;
  }

  std::vector<HostValue> inputs = benchInputs(artifact, flags);
  if (!flags.profileFile.empty())
    claimsOfRun(artifact, flags.run, inputs)
        .write(flags.profileFile, "--profile");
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
    Profile profile(session, runs);
    result["kernels"] = profile.kernels();
    if (!flags.profileFile.empty())
      writeFile(flags.profileFile,
                formatv("{0:2}\n", json::Value(profile.file())).str());
    else if (!flags.json)
      profile.print(llvm::outs());
  }
  if (!flags.json)
    llvm::outs() << formatv(
        "median {0:F4} ms, min {1:F4} ms, first {2:F4} ms; {3} runs on ({4})\n",
        median, times.front(), first, runs,
        llvm::make_range(shapes.begin(), shapes.end()));
  if (canGenerate(artifact) && !isForOneRun && flags.dims.empty())
    try {
      result["generation"] = benchGeneration(artifact, flags, usualGenerations);
    } catch (const Error &error) {
      spdlog::warn("a prompt and its tokens are not timed: {}", error.what());
    }
  if (flags.json)
    llvm::outs() << json::Value(std::move(result)) << '\n';
}

} // namespace onnxc::cli
