// Kernels are timed where they run, in the whole model, with their weights as
// cold and their inputs as warm as they really are. So a round compiles the
// model once, with an untried choice for every op that has one left.

#include "lib/Artifact/Output.h"
#include "lib/Compiler/Compile.h"
#include "lib/Compiler/Setup.h"
#include "lib/Config/Plugins.h"
#include "lib/Config/TuningFile.h"
#include "tools/onnxc/Commands.h"
#include "llvm/Support/FileSystem.h"

#include <chrono>
#include <numeric>

namespace onnxc::cli {

using Clock = std::chrono::steady_clock;

static double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

namespace {

/// One build of the model, and the least time that each launch has taken.
class Trial {
public:
  Trial(const TuneFlags &flags, const TuningFile &tuning);

  void run();
  void forget() { llvm::fill(least, HUGE_VAL); }
  double total() const {
    return std::accumulate(least.begin(), least.end(), 0.0);
  }
  /// The mean over the ops with this key; nothing if none of them has run with
  /// this choice.
  std::optional<double> timeOf(StringRef key, const Choice &choice) const;

  std::vector<Decision> decisions;

private:
  TemporaryFolder folder;
  std::optional<Artifact> artifact;
  std::unique_ptr<Session> session;
  std::vector<double> least;
};

} // namespace

Trial::Trial(const TuneFlags &flags, const TuningFile &tuning) {
  CompileOptions options = flags.compile;
  options.output.file = folder.path(Artifact::libraryName("trial"));
  options.passes.tuningFiles = {folder.write("tuning.json", tuning.encode())};
  Observer observer;
  observer.onDecisions = [&](ArrayRef<Decision> all) { decisions = all; };
  FileClaims claims;
  runStages(options, observer, claims);

  Artifact &built = artifact.emplace(options.output.file);
  onnxc_options runtime = onnxc_default_options();
  runtime.threads = static_cast<int32_t>(options.memory.threads);
  session = std::make_unique<Session>(
      built.model(), built.completed(runtime),
      flags.data.empty()
          ? randomInputs(built, flags.sizes, "--at", Size::middling)
          : readNumbered(flags.data, "input", built.inputs()));
  least.assign(built.model().launch_count, HUGE_VAL);
}

void Trial::run() {
  std::vector<uint64_t> nanoseconds(least.size());
  onnxc_profile(session->context(), nanoseconds.data());
  session->run();
  onnxc_profile(session->context(), nullptr);
  for (auto [best, time] : llvm::zip(least, nanoseconds))
    best = std::min(best, static_cast<double>(time) / 1e6);
}

std::optional<double> Trial::timeOf(StringRef key, const Choice &choice) const {
  std::set<StringRef> nodes;
  for (const Decision &decision : decisions)
    if (decision.key == key && decision.winner == choice)
      nodes.insert(decision.nodes.begin(), decision.nodes.end());
  double sum = 0, count = 0;
  for (auto [index, time] : llvm::enumerate(least)) {
    const onnxc_launch &launch =
        *onnxc_model_of(session->context())->launches[index];
    if (time > 0 && launch.strategy == choice.strategy &&
        llvm::any_of(ArrayRef(launch.nodes, launch.node_count),
                     [&](StringRef node) { return nodes.contains(node); })) {
      sum += time;
      ++count;
    }
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

/// For each round, the choice that each key gets.
using Round = std::map<std::string, Choice>;

static std::vector<Round> planRounds(ArrayRef<Decision> decisions,
                                     Timings known) {
  std::vector<Round> rounds;
  for (const Decision &decision : decisions) {
    size_t next = 0;
    for (const Choice &choice : decision.options)
      if (decision.options.size() > 1 && choice != decision.winner &&
          known[decision.key].emplace(choice, 0).second) {
        rounds.resize(std::max(rounds.size(), next + 1));
        rounds[next++][decision.key] = choice;
      }
  }
  return rounds;
}

/// Runs the trials in turns, for about half a second.
static void race(ArrayRef<Trial *> trials) {
  for (Trial *trial : trials)
    trial->forget();
  Clock::time_point start = Clock::now();
  for (int turn = 0; turn < 4 || secondsSince(start) < 0.5; ++turn)
    for (Trial *trial : trials)
      trial->run();
}

static void showProgress(size_t done, size_t rounds, double seconds) {
  constexpr size_t width = 30;
  size_t filled = width * done / rounds;
  if (llvm::errs().is_displayed())
    llvm::errs() << formatv(
        "\r[{0}{1}] round {2} of {3}, {4:F0} s\033[K", std::string(filled, '#'),
        std::string(width - filled, '-'), done + 1, rounds, seconds);
}

void tuneCommand(const TuneFlags &flags) {
  Clock::time_point start = Clock::now();
  const CompileOptions &options = flags.compile;
  if (environmentFor(options.passes, options.target,
                     loadPlugins(options.plugins))
          .provider.backend != "cpu")
    unsupported("tuning for a GPU is not implemented");
  if (options.target.cpu.find(',') != std::string::npos)
    wrongUsage("tune measures one CPU; give --cpu the newest of the list");
  cpu::Machine machine = requireRunnable(options.target);
  TuningFile file;
  if (llvm::sys::fs::exists(flags.output))
    file.merge(flags.output);
  for (StringRef other : options.passes.tuningFiles)
    file.merge(other);
  Timings &timings = file.byCpu[machine.cpu];

  Trial usual(flags, {});
  race(&usual);
  for (const Decision &decision : usual.decisions)
    if (std::optional<double> ms = usual.timeOf(decision.key, decision.winner))
      timings[decision.key].emplace(decision.winner, *ms);
  writeFile(flags.output, file.encode());

  std::vector<Round> rounds = planRounds(usual.decisions, timings);
  size_t done = 0;
  for (; done < rounds.size() && secondsSince(start) < flags.timeLimit;
       ++done) {
    showProgress(done, rounds.size(), secondsSince(start));
    TuningFile forced;
    for (const auto &[key, choice] : rounds[done])
      forced.byCpu[machine.cpu][key][choice] = 0;
    Trial trial(flags, forced);
    race({&usual, &trial});
    // A machine's speed drifts, so what counts is the ratio to the usual
    // choice.
    for (const Decision &decision : usual.decisions) {
      auto tried = rounds[done].find(decision.key);
      if (tried == rounds[done].end())
        continue;
      std::optional<double> ms = trial.timeOf(decision.key, tried->second),
                            now = usual.timeOf(decision.key, decision.winner);
      std::map<Choice, double> &times = timings[decision.key];
      if (ms && now)
        times[tried->second] = *ms / *now * times[decision.winner];
    }
    writeFile(flags.output, file.encode());
  }
  if (llvm::errs().is_displayed())
    llvm::errs() << "\r\033[K";

  Trial tuned(flags, file);
  race({&usual, &tuned});
  llvm::outs() << formatv(
      "{0}: {1} of {2} rounds; the kernels take {3:F3} ms, and {4:F3} ms "
      "without it\n",
      flags.output, done, rounds.size(), tuned.total(), usual.total());
}

} // namespace onnxc::cli
