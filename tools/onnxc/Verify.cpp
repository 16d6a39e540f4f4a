#include "lib/Artifact/Output.h"
#include "lib/Import/Dataflow.h"
#include "tools/onnxc/Commands.h"
#include "tools/onnxc/OnnxRuntime.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace onnxc::cli {

/// The same model for the CPU, with no optimization and no budget.
static CompileOptions asReference(CompileOptions options) {
  options.passes.optimize = options.output.flushesDenormals = false;
  options.memory.budgets = {};
  options.target.provider = "cpu";
  options.target.gpu = options.passes.precision = "";
  return options;
}

namespace {

/// A model, compiled into a folder of its own unless it is an artifact.
class Build {
public:
  /// A silent build prints nothing, and writes no report and no dump.
  explicit Build(const CompileOptions &options, bool isSilent = true)
      : artifact(Artifact::isAt(options.model) ? options.model
                                               : build(options, isSilent)) {}

  std::vector<HostValue> run(const std::vector<HostValue> &inputs) {
    onnxc_options options = onnxc_default_options();
    options.seed = ONNXC_SEED_ZERO; // So that all builds draw the same numbers.
    session.emplace(artifact.model(), artifact.completed(options), inputs)
        .run();
    return session->outputs();
  }

  const TemporaryFolder folder;
  /// See CompileResult.
  std::vector<std::string> roundedNodes;
  const Artifact artifact;

private:
  /// Returns the path of the artifact.
  std::string build(CompileOptions options, bool isSilent) {
    options.output.file = folder.path(Artifact::libraryName("model"));
    if (isSilent) {
      options.output.reports.clear();
      options.dump = {};
    }
    if (auto result = isSilent ? compile(options) : compileAndPrint(options))
      roundedNodes = result->roundedNodes;
    return options.output.file;
  }

  std::optional<Session> session;
};

/// Finds a tensor that departs from -O0 while its sources do not. Exposing all
/// of them at once would undo the fusions that may be at fault, so it bisects.
class Bisection {
public:
  Bisection(const VerifyFlags &flags, const std::vector<HostValue> &inputs)
      : flags(flags), inputs(inputs),
        tensors(readDataflow(flags.compile.model)) {}

  /// In words.
  std::string blame(StringRef output);

private:
  /// Empty if it matches.
  std::string departureOf(StringRef tensor) const;
  /// The tensor and all that it is computed from, but for the innocent ones.
  SmallVector<const NamedTensor *> lineageOf(StringRef tensor) const;

  const VerifyFlags &flags;
  const std::vector<HostValue> &inputs;
  std::vector<NamedTensor> tensors;
  llvm::StringSet<> innocent;
};

} // namespace

std::string Bisection::departureOf(StringRef tensor) const {
  CompileOptions options = flags.compile;
  options.import.exposed.push_back(tensor.str());
  Build own(options), plain(asReference(options));
  for (auto [port, actual, wanted] :
       llvm::zip(own.artifact.outputs(), own.run(inputs), plain.run(inputs)))
    try {
      if (port->name == tensor)
        compare(actual, wanted, flags.tolerance);
    } catch (const Error &error) {
      return error.what();
    }
  return "";
}

SmallVector<const NamedTensor *> Bisection::lineageOf(StringRef tensor) const {
  SmallVector<const NamedTensor *> lineage;
  llvm::StringSet<> wanted{tensor};
  for (const NamedTensor &made : llvm::reverse(tensors))
    if (wanted.contains(made.name) && !innocent.contains(made.name)) {
      lineage.push_back(&made);
      wanted.insert(made.sources.begin(), made.sources.end());
    }
  return lineage;
}

std::string Bisection::blame(StringRef output) {
  std::string departure = departureOf(output);
  SmallVector<const NamedTensor *> suspects = lineageOf(output);
  if (departure.empty() || suspects.empty())
    return "the output is the same at -O0";
  while (suspects.size() > 1) {
    StringRef guilty = suspects.front()->name,
              middle = suspects[suspects.size() / 2]->name;
    if (std::string earlier = departureOf(middle); !earlier.empty())
      std::tie(guilty, departure) = std::pair(middle, earlier);
    else
      for (const NamedTensor *source : lineageOf(middle))
        innocent.insert(source->name);
    suspects = lineageOf(guilty);
  }
  const NamedTensor &first = *suspects.front();
  return formatv(
      "the first node that departs from -O0 is the {0}{1} that makes "
      "'{2}': {3}",
      first.op, first.node.empty() ? "" : " '" + first.node + "'", first.name,
      departure);
}

/// Infinite if the results differ in more than their rounding.
static double errorOf(ArrayRef<HostValue> results,
                      ArrayRef<HostValue> expected) {
  double worst = 0;
  try {
    for (auto [actual, wanted] : llvm::zip(results, expected))
      worst = std::max(worst, compare(actual, wanted, HUGE_VAL));
  } catch (const Error &) {
    return HUGE_VAL;
  }
  return worst;
}

/// Finds the nodes whose rounding causes the most error. It compiles with only
/// a group of them rounded, and always halves the group whose error is largest.
static std::string blameRounding(const CompileOptions &options,
                                 ArrayRef<std::string> nodes,
                                 const std::vector<HostValue> &inputs,
                                 ArrayRef<HostValue> expected) {
  constexpr size_t mostNodes = 3, mostGroups = 24;
  auto errorWith = [&](function_ref<bool(const std::string &)> isKept) {
    CompileOptions trial = options;
    llvm::copy_if(nodes, std::back_inserter(trial.passes.keptInF32), isKept);
    return errorOf(Build(trial).run(inputs), expected);
  };
  std::multimap<double, ArrayRef<std::string>, std::greater<>> groups;
  auto add = [&](ArrayRef<std::string> group) {
    groups.emplace(errorWith([&](const std::string &node) {
                     return !llvm::is_contained(group, node);
                   }),
                   group);
  };

  std::vector<std::string> worst;
  std::string text = "rounding these nodes alone causes the most error:";
  for (add(nodes); !groups.empty() && worst.size() < mostNodes &&
                   (worst.empty() || groups.size() < mostGroups);) {
    auto [error, group] = *groups.begin();
    groups.erase(groups.begin());
    if (group.size() > 1) {
      add(group.take_front(group.size() / 2));
      add(group.drop_front(group.size() / 2));
    } else {
      worst.push_back(group.front());
      text += formatv("\n    {0:e1}  {1}", error, group.front());
    }
  }
  return formatv("{0}\n  with --keep-f32 for each, the error is {1:e1}", text,
                 errorWith([&](const std::string &node) {
                   return llvm::is_contained(worst, node);
                 }));
}

void verifyCommand(const VerifyFlags &flags) {
  CompileOptions options = flags.compile;
  requireRunnable(options.target);
  bool isArtifact = Artifact::isAt(options.model);
  if (isArtifact && (flags.data.empty() || flags.usesOnnxRuntime))
    wrongUsage("an artifact can only be verified against --data");
  std::optional<OnnxRuntime> onnxRuntime;
  if (flags.usesOnnxRuntime)
    onnxRuntime.emplace();
  // The files of --data are read only after the compile has written its own.
  if (!flags.data.empty())
    for (StringRef kind : {"input", "output"})
      llvm::append_range(options.output.protectedFiles,
                         numberedFiles(flags.data, kind));
  Build own(options, /*isSilent=*/false);
  const Artifact &artifact = own.artifact;
  // Free dimensions all differ, so that mixing two of them up shows.
  std::vector<HostValue> inputs =
      flags.data.empty() ? randomInputs(artifact,
                                        [](const onnxc_dim &dim) {
                                          return std::clamp(3 + 2 * dim.index,
                                                            dim.min, dim.max);
                                        })
                         : readNumbered(flags.data, "input", artifact.inputs());
  std::vector<HostValue> results = own.run(inputs);
  warnOfSuspectOutputs(artifact, results);
  std::optional<Build> plain;
  std::vector<HostValue> expected =
      onnxRuntime ? onnxRuntime->run(options, artifact, inputs)
      : flags.data.empty()
          ? plain.emplace(asReference(options)).run(inputs)
          : readNumbered(flags.data, "output", artifact.outputs());

  SmallVector<std::string> failures;
  StringRef firstFailed;
  double worst = 0;
  for (auto [port, actual, wanted] :
       llvm::zip(artifact.outputs(), results, expected)) {
    try {
      worst = std::max(worst, compare(actual, wanted, flags.tolerance));
    } catch (const Error &error) {
      firstFailed = failures.empty() ? port->name : firstFailed;
      failures.push_back(formatv("output '{0}' does not match: {1}", port->name,
                                 error.what()));
    }
  }
  if (!failures.empty() && !isArtifact) {
    try {
      // Rounding is to blame only if the model matches without it.
      CompileOptions exact = options;
      exact.passes.precision = "f32";
      bool isRounding =
          !own.roundedNodes.empty() &&
          errorOf(Build(exact).run(inputs), expected) <= flags.tolerance;
      failures.push_back(
          "  note: " +
          (isRounding
               ? blameRounding(options, own.roundedNodes, inputs, expected)
               : Bisection(flags, inputs).blame(firstFailed)));
    } catch (const Error &error) {
      failures.push_back(
          formatv("  note: no node can be blamed, since {0}", error.what()));
    }
  }
  if (!failures.empty())
    throw Error(Status::Invalid, llvm::join(failures, "\n"));
  llvm::outs() << formatv(
      "{0} matches {1}; the largest relative error is {2:e1}\n", options.model,
      onnxRuntime ? onnxRuntime->name()
      : plain     ? "-O0"
                  : flags.data,
      worst);
}

} // namespace onnxc::cli
