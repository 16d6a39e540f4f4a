#include "lib/Compiler/Setup.h"

#include "lib/Compiler/Jit.h"
#include "lib/Config/Providers.h"
#include "lib/Config/TuningFile.h"
#include "lib/Import/Import.h"
#include "passes/Passes.h"
#include "targets/CPU/Microkernels/Microkernel.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

/// All that `--disable` accepts, whichever provider and processor are chosen.
static std::vector<std::string>
rulesAndStrategies(const Environment &environment, const Plugin &plugins) {
  std::vector<std::string> names;
  for (StringRef rule : optionalRuleNames(environment))
    names.push_back(rule.str());
  Targets everything(cpu::Machine::describeAll("", ""), cuda::Gpu::describe(""),
                     nullptr, plugins);
  for (const Strategy *strategy : everything.strategies())
    names.emplace_back(strategy->name);
  return names;
}

Environment environmentFor(const PassOptions &options,
                           const TargetOptions &target, const Plugin &plugins,
                           Jobs jobs) {
  Environment environment;
  environment.provider =
      ProviderRegistry(target.providerFile, plugins.providers)
          .choose(target.provider);
  if (options.accuracyLevel)
    environment.provider.accuracyLevel = *options.accuracyLevel;
  environment.extraRules = plugins.rules;
  if (!options.role.empty())
    environment.role = roleNamed(options.role);
  environment.foldsConstants = options.optimize && options.foldsConstants;
  environment.savesMemory = options.optimize;
  environment.precision = options.precision;
  environment.keptInF32 = options.keptInF32;
  environment.allowsFallback = options.allowsFallback;
  environment.stateType = options.stateType;
  environment.keepsLastToken = options.keepsLastToken;
  environment.convertsVersions = options.convertsVersions;
  environment.schemaBody = importSchemaBody;
  environment.evaluate = [jobs](ModuleOp module,
                                ArrayRef<ElementsAttr> arguments) {
    return evaluateWithJit(module, arguments, jobs);
  };

  std::vector<std::string> known = rulesAndStrategies(environment, plugins);
  for (const std::string &name : options.disabled) {
    if (!llvm::is_contained(known, name))
      wrongUsage(
          "--disable: there is no rule or strategy '{0}'; there are: {1}", name,
          llvm::join(known, ", "));
    environment.disabled.insert(name);
  }
  if (!options.optimize)
    environment.disabled.insert(known.begin(), known.end());
  return environment;
}

std::vector<cpu::Machine> machinesFor(const Platform &platform, StringRef cpus,
                                      const Provider &provider) {
  const std::string &triple = platform.triple.str();
  cpus = cpus.empty() ? platform.defaultCpu : cpus;
  if (cpus == "portable")
    cpus = platform.choosesAmongCpus ? cpu::Machine::portableCpus(triple) : "";
  auto machines = cpu::Machine::describeAll(triple, cpus);
  if (machines.size() > 1 && !platform.choosesAmongCpus)
    unsupported(
        "only a .wasm, which has a loader, can choose among several CPUs");
  // LLVM splits vectors that are wider than the CPU's, so any machine can test
  // the tiles of a wider one.
  if (auto tiles = provider.options.find("tiles_of");
      tiles != provider.options.end()) {
    auto other = cpu::Machine::describe(triple, tiles->second);
    for (cpu::Machine &machine : machines) {
      machine.lanes = other.lanes;
      machine.registers = other.registers;
    }
  }
  if (auto forced = provider.options.find("microkernel");
      forced != provider.options.end())
    cpu::forceMicrokernel(machines.front(), forced->second);
  return machines;
}

Targets targetsFor(ArrayRef<cpu::Machine> machines, StringRef gpu,
                   const Environment &environment, const Plugin &plugins) {
  auto isWanted = [&](StringRef strategy) {
    return !environment.disabled.contains(strategy);
  };
  return {machines,
          environment.provider.backend == "cuda"
              ? std::optional(cuda::Gpu::describe(gpu))
              : std::nullopt,
          isWanted, plugins};
}

Timings readTimings(ArrayRef<std::string> files, const std::string &cpu,
                    const Observer &observer) {
  TuningFile all;
  for (StringRef file : files)
    all.merge(file);
  for (const std::string &other : llvm::make_first_range(all.byCpu))
    if (other != cpu)
      observer.onWarning(
          formatv("the tuning records for {0} are ignored: this is for {1}",
                  other, cpu)
              .str());
  return all.byCpu[cpu];
}

} // namespace onnxc
