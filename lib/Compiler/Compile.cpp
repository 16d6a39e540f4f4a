#include "lib/Compiler/Compile.h"

#include "lib/Compiler/Advice.h"
#include "lib/Compiler/CheckOptions.h"
#include "lib/Compiler/Emit.h"
#include "lib/Compiler/Plan.h"
#include "lib/Compiler/Setup.h"
#include "lib/Compiler/StopAfter.h"
#include "lib/Compiler/Warnings.h"
#include "lib/Config/Plugins.h"
#include "lib/Import/Import.h"
#include "llvm/Support/Path.h"

namespace onnxc {

static ImportedModel readModel(MLIRContext &context, StringRef file,
                               const ImportOptions &options,
                               const Observer &observer) {
  observer.onStage("import");
  GroupedWarnings warnings(context, observer.onWarning);
  return importModel(context, file, options);
}

/// Those of the model, and those that the options name.
static std::vector<std::string> filesRead(const CompileOptions &options,
                                          const ImportedModel &model) {
  std::vector<std::string> files = model.files;
  llvm::append_range(files, options.output.links);
  llvm::append_range(files, options.passes.tuningFiles);
  llvm::append_range(files, options.plugins);
  for (const std::string &file :
       {options.memory.profileFile, options.target.providerFile})
    if (!file.empty())
      files.push_back(file);
  return files;
}

static void addFigures(CompileResult &result, const Summary &summary) {
  const MemoryMap &map = summary.gpu ? summary.gpu->memory : summary.memory;
  result.launches = summary.launches.size();
  result.weightBytes = summary.weightBytes;
  if (map.isArenaBounded)
    result.arenaBytes = map.arenaBytes(map.threads);
  result.totalBytes = map.total();
  result.budget = map.budget;
}

static void addState(CompileResult &result, const plan::Signature &signature,
                     const ImportedModel &model) {
  using enum KeptState::Kind;
  for (plan::StateAttr state : signature.states)
    if (auto pair = model.statePairs.find(state.getLabel().str());
        pair != model.statePairs.end())
      result.states.push_back({pair->first, pair->second,
                               state.isCache()   ? Cache
                               : state.getOnce() ? WrittenOnce
                                                 : Replaced,
                               state.getWindow()});
  for (const plan::Port &input : signature.inputs)
    if (input.mayBeLeftOut())
      result.optionalInputs.push_back(input.name);
}

std::optional<CompileResult> runStages(const CompileOptions &options,
                                       const Observer &observer,
                                       FileClaims &claims) {
  const OutputOptions &output = options.output;
  Jobs jobs{options.jobs};

  // 1. Find what the options name, and check them.
  checkValues(options);
  std::unique_ptr<const Platform> platform =
      Platform::create(options.target.triple, output.file);
  Plugin plugins = loadPlugins(options.plugins);
  Environment environment =
      environmentFor(options.passes, options.target, plugins, jobs);
  environment.keepsState = options.import.keepsState();
  const Provider &provider = environment.provider;
  std::vector<cpu::Machine> machines =
      machinesFor(*platform, options.target.cpu, provider);
  environment.prefersFixedPoint = machines.front().isBare();
  Targets targets =
      targetsFor(machines, options.target.gpu, environment, plugins);
  checkAgainstTargets(options, targets, *platform);
  checkOutputs(output, *platform);
  checkStopAfter(output.stopAfter, targets, environment,
                 options.passes.optimize);
  if (options.check == CompileOptions::Check::Options)
    return std::nullopt;

  // 2. Read the files.
  MemoryAccounting accounting = accountingFor(options.memory, *platform);
  accounting.countsGeneration = options.import.context.has_value();
  environment.timings =
      readTimings(options.passes.tuningFiles, machines.front().cpu, observer);
  MLIRContext context(dialectRegistry(), MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  ImportedModel model =
      readModel(context, options.model, options.import, observer);
  if (options.check == CompileOptions::Check::Model)
    return std::nullopt;
  std::vector<std::string> sources = filesRead(options, model);
  claims.read(sources);
  claimOutputs(output, *platform, accounting.hasExternalWeights, claims);

  // 3. Lower and optimize the graph.
  ModuleOp module = *model.module;
  std::string processor =
      targets.cuda ? targets.cuda->gpu.name() : namesOf(machines);
  environment.trace = observer.trace;
  if (observer.trace)
    observer.trace->target = formatv("EP {0}, back end {1}, {2}", provider.name,
                                     provider.backend, processor);
  if (observer.onChange)
    observer.onChange("import", module);
  if (!runUntilStop(module,
                    graphPasses(targets, environment, options.passes.optimize),
                    output, observer))
    return std::nullopt;
  CompileResult result{
      .processor = processor,
      .fasterAtLevel4 =
          options.passes.accuracyLevel
              ? 0
              : countFasterAtLevel4(module, environment, machines.front()),
      .fasterInBf16 = countFasterInBf16(module, environment, machines.front()),
      .roundedNodes = findRoundedNodes(module)};

  // 4. Plan the kernels and the memory, within the budget.
  StringRef fileName = llvm::sys::path::filename(options.model);
  observer.onStage("fit the budget");
  Fit fit = fitBudget(module, targets, environment, options.memory.budgets,
                      accounting, fileName);
  if (std::vector<std::string> given = describe(fit.tradeoffs);
      !given.empty() && fit.refusal.empty())
    observer.onWarning("to fit the budget, " + llvm::join(given, "; "));
  if (!planModel(module, targets, environment, fit.tradeoffs, output, observer))
    return std::nullopt;
  PlannedModel planned{
      .module = module,
      .summary = summarize(model, fit, accounting, provider, observer),
      .hasExternalWeights = accounting.hasExternalWeights,
      .fileName = fileName.str(),
      .tradeoffs = describe(fit.tradeoffs),
      .sources = std::move(sources)};
  if (!fit.refusal.empty()) {
    emitReports(planned, machines, output, observer);
    throw Error(Status::OverBudget, fit.refusal);
  }
  if (!output.flushesDenormals && !targets.cuda &&
      machines.front().architecture == cpu::Architecture::X86)
    warnOfDenormalWeights(planned.summary, jobs, observer);

  // 5. Generate the code, and write the files.
  if (!emitFiles(planned, targets, machines, *platform, output, jobs, observer))
    return std::nullopt;
  addFigures(result, planned.summary);
  addState(result, planned.summary.signature, model);
  return result;
}

} // namespace onnxc
