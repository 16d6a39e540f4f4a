#include "lib/Compiler/StopAfter.h"

#include "lib/Artifact/Output.h"
#include "mlir/Pass/Pass.h"

namespace onnxc {

/// Drops the passes after the last one of this name. False if there is none.
static bool cutAfter(StringRef name, Passes &passes) {
  auto last = llvm::find_if(llvm::reverse(passes), [&](const auto &pass) {
    return pass->getArgument() == name;
  });
  bool found = last != passes.rend();
  if (found)
    passes.erase(last.base(), passes.end());
  return found;
}

void checkStopAfter(StringRef name, const Targets &targets,
                    const Environment &environment, bool optimize) {
  if (name.empty())
    return;
  Passes graph = graphPasses(targets, environment, optimize),
         emission = emissionPasses(targets);
  Passes planning =
             planningPasses(targets, environment,
                            {.roomForPieces = 0, .streamsWeights = true}),
         unfitted = planningPasses(targets, environment);
  if (!cutAfter(name, graph) && !cutAfter(name, planning) &&
      !cutAfter(name, unfitted) && !cutAfter(name, emission))
    wrongUsage("--stop-after: this compile has no pass '{0}'", name);
}

bool runUntilStop(ModuleOp module, Passes passes, const OutputOptions &options,
                  const Observer &observer) {
  bool stops = cutAfter(options.stopAfter, passes);
  runPasses(module, std::move(passes), observer);
  if (stops)
    writeFile(options.file, printWithoutWeights(module));
  return !stops;
}

} // namespace onnxc
