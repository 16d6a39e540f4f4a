#include "lib/Compiler/Emit.h"

#include "lib/Artifact/Code.h"
#include "lib/Artifact/Cubin.h"
#include "lib/Artifact/Depfile.h"
#include "lib/Artifact/Header.h"
#include "lib/Artifact/Output.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/WeightsFile.h"
#include "lib/Compiler/CheckOptions.h"
#include "lib/Compiler/StopAfter.h"
#include "lib/Report/Report.h"
#include "lib/Support/ByteSize.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/ThreadPool.h"

namespace onnxc {

namespace path = llvm::sys::path;
using Emit = OutputOptions::Emit;

static std::string symbolPrefix(const OutputOptions &options) {
  // `onnxc_model` and `onnxc_run` are the C interface's own.
  auto isUsable = [](StringRef name) {
    return isIdentifier(name) && name != "onnxc";
  };
  if (!options.name.empty() && !isUsable(options.name))
    wrongUsage("--name must be a C identifier other than 'onnxc', not '{0}'",
               options.name);
  if (!options.name.empty())
    return options.name;
  std::string stem = identifierPart(path::stem(options.file));
  return isUsable(stem) ? stem : "model_" + stem;
}

static bool writesArtifact(const OutputOptions &options) {
  return options.emit == Emit::Artifact && options.stopAfter.empty();
}

void checkOutputs(const OutputOptions &options, const Platform &platform) {
  bool isShared = writesArtifact(options) &&
                  platform.kindOf(options.file) == OutputKind::SharedLibrary;
  if (!options.links.empty() && !isShared)
    wrongUsage("--link is for a shared library; link those files into the "
               "program that uses '{0}'",
               options.file);
  for (StringRef report : options.reports)
    if (!report.ends_with_insensitive(".json") &&
        !report.ends_with_insensitive(".html"))
      wrongUsage("the report '{0}' must end in .json or .html", report);
  symbolPrefix(options);
}

void claimOutputs(const OutputOptions &options, const Platform &platform,
                  bool hasExternalWeights, FileClaims &claims) {
  claims.write(options.file, "--output");
  for (StringRef report : options.reports)
    claims.write(report, "--report");
  if (!options.depfile.empty())
    claims.write(options.depfile, "--depfile");
  if (!writesArtifact(options))
    return;
  if (platform.kindOf(options.file) == OutputKind::SharedLibrary)
    for (const auto &[ending, description, mark] : platform.companions)
      claims.writeUnnamed(withExtension(options.file, ending), description,
                          mark);
  if (!platform.isForJavaScript)
    claims.writeUnnamed(withExtension(options.file, ".h"), "the header",
                        headerMark);
  if (hasExternalWeights)
    claims.writeUnnamed(withExtension(options.file, ".weights"), "the weights",
                        ("^" + weightsMagic).str());
}

namespace {
/// While it lives, the passes on a context use several threads. The earlier
/// stages are serial, and run faster without MLIR's locks.
class Multithreading {
public:
  Multithreading(MLIRContext &context, Jobs jobs)
      : context(context), pool(llvm::hardware_concurrency(jobs.count())) {
    if (jobs.count() > 1)
      context.setThreadPool(pool);
  }
  Multithreading(const Multithreading &) = delete;
  Multithreading &operator=(const Multithreading &) = delete;
  ~Multithreading() { context.disableMultithreading(); }

private:
  MLIRContext &context;
  llvm::DefaultThreadPool pool;
};
} // namespace

/// They come before the code, which holds their hashes.
static void addExternalWeights(Outputs &outputs, const OutputOptions &options,
                               const PackedWeights &weights, Jobs jobs,
                               Summary &summary) {
  summary.weightsFile = withExtension(path::filename(options.file), ".weights");
  summary.weightsIdentity = weights.identity(jobs);
  auto write = [&](raw_ostream &os) {
    summary.weightsHashes =
        writeWeightsFile(weights, summary.weightsIdentity, os, jobs);
  };
  if (writesArtifact(options))
    outputs.addStaged(withExtension(options.file, ".weights"),
                      summary.weightsIdentity, write);
  else
    write(llvm::nulls());
}

/// Adds the artifact and what goes beside it. Returns the bytes of code.
static int64_t addArtifact(Outputs &outputs, const OutputOptions &options,
                           const Program &program, Jobs jobs) {
  OutputKind kind = program.platform.kindOf(options.file);
  LinkedProgram linked(program, {.kind = kind,
                                 .fileName = path::filename(options.file).str(),
                                 .libraries = options.links,
                                 .jobs = jobs});
  outputs.add(
      options.file, [&](raw_ostream &os) { linked.writeTo(os); },
      /*executable=*/kind == OutputKind::SharedLibrary);
  for (const auto &[ending, content] : linked.companions)
    outputs.add(withExtension(options.file, ending), content);
  if (!program.platform.isForJavaScript)
    outputs.add(withExtension(options.file, ".h"),
                generateHeader(program.name, program.summary));
  return linked.codeBytes();
}

static cuda::DeviceCode compileKernels(ModuleOp module, const cuda::Gpu &gpu,
                                       const OutputOptions &options,
                                       const Observer &observer) {
  cuda::DeviceCode code = cuda::extractDeviceCode(module, gpu);
  if (observer.onDeviceCode)
    observer.onDeviceCode(code);
  if (options.assemblesPtx && options.emit == Emit::Artifact)
    if (std::optional<std::string> complaint = assemble(code))
      observer.onWarning("ptxas failed, so the driver will assemble the PTX: " +
                         *complaint);
  return code;
}

static void addReports(Outputs &outputs, const Report &report,
                       const OutputOptions &options, const Observer &observer) {
  if (observer.onMemory)
    observer.onMemory(report.asText());
  for (StringRef file : options.reports)
    outputs.add(file, file.ends_with_insensitive(".json") ? report.asJson()
                                                          : report.asHtml());
}

void emitReports(const PlannedModel &plan, ArrayRef<cpu::Machine> machines,
                 const OutputOptions &options, const Observer &observer) {
  Outputs outputs;
  addReports(outputs,
             {plan.fileName, namesOf(machines), plan.summary, plan.tradeoffs},
             options, observer);
  outputs.commit("");
}

bool emitFiles(PlannedModel &plan, const Targets &targets,
               ArrayRef<cpu::Machine> machines, const Platform &platform,
               const OutputOptions &options, Jobs jobs,
               const Observer &observer) {
  ModuleOp module = plan.module;
  Summary &summary = plan.summary;
  summary.flushesDenormals = options.flushesDenormals;
  if (!plan.hasExternalWeights && summary.weightBytes > INT32_MAX)
    unsupported(
        "the weights take {0}; above 2 GiB they need --weights external",
        formatByteSize(summary.weightBytes));

  Multithreading threads(*module.getContext(), jobs);
  if (!runUntilStop(module, emissionPasses(targets), options, observer))
    return false;
  if (!options.stopAfter.empty())
    wrongUsage("--stop-after: the budget did not need the pass '{0}'",
               options.stopAfter);

  Outputs outputs;
  PackedWeights weights(summary);
  if (plan.hasExternalWeights) {
    observer.onStage("write the weights");
    addExternalWeights(outputs, options, weights, jobs, summary);
  }
  observer.onStage("generate code");
  if (summary.gpu && targets.cuda)
    summary.gpu->code =
        compileKernels(module, targets.cuda->gpu, options, observer);
  std::string name = symbolPrefix(options);
  Program program{.plan = module,
                  .summary = summary,
                  .name = name,
                  .platform = platform,
                  .machines = machines,
                  .embeddedWeights =
                      plan.hasExternalWeights ? nullptr : &weights};

  Report report{plan.fileName, namesOf(machines), summary, plan.tradeoffs};
  if (options.emit == Emit::Ptx && summary.gpu)
    outputs.add(options.file, summary.gpu->code.ptx);
  else if (options.emit == Emit::LLVM)
    outputs.add(options.file, printLLVM(program));
  else if (options.emit == Emit::Assembly)
    outputs.add(options.file, printAssembly(program));
  else
    report.codeBytes = addArtifact(outputs, options, program, jobs);
  addReports(outputs, report, options, observer);
  if (!options.depfile.empty())
    outputs.add(options.depfile, makeRule(options.file, plan.sources));
  outputs.commit(writesArtifact(options)
                     ? withExtension(options.file, ".onnxc-lock")
                     : "");
  return true;
}

} // namespace onnxc
