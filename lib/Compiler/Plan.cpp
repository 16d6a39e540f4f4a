#include "lib/Compiler/Plan.h"

#include "lib/Compiler/StopAfter.h"
#include "lib/Config/MemoryProfile.h"

namespace onnxc {

MemoryAccounting accountingFor(const MemoryOptions &options,
                               const Platform &platform) {
  return {.threads = options.threads,
          .countsWeights = options.countsWeights,
          .hasExternalWeights =
              options.hasExternalWeights.value_or(platform.isForJavaScript),
          .canStream = !platform.isForJavaScript,
          .profileFile = options.profileFile,
          .profile = options.profileFile.empty()
                         ? MemoryProfile()
                         : readMemoryProfile(options.profileFile)};
}

bool planModel(ModuleOp module, const Targets &targets, Environment environment,
               const MemoryTradeoffs &tradeoffs, const OutputOptions &output,
               const Observer &observer) {
  std::vector<Decision> decisions;
  environment.decisions = observer.onDecisions ? &decisions : nullptr;
  bool isFinished =
      runUntilStop(module, planningPasses(targets, environment, tradeoffs),
                   output, observer);
  if (observer.onDecisions)
    observer.onDecisions(decisions);
  return isFinished;
}

Summary summarize(const ImportedModel &model, const Fit &fit,
                  const MemoryAccounting &accounting, const Provider &provider,
                  const Observer &observer) {
  Summary summary(model.module.get(), accounting);
  summary.metadata = model.metadata;
  summary.modelIdentity = model.identity;
  summary.memory.budget = fit.hostBudget;
  if (summary.gpu) {
    summary.gpu->memory.budget = fit.acceleratorBudget;
    summary.gpu->isOneGraph &= provider.graphCapture;
  }
  if (ArrayRef<std::string> strays = summary.memory.strayProfileEntries;
      !strays.empty())
    observer.onWarning(describeStrayEntries(accounting.profileFile, strays));
  return summary;
}

} // namespace onnxc
