#include "lib/Compiler/Compile.h"

#include "lib/Artifact/Cubin.h"
#include "lib/Artifact/Depfile.h"
#include "lib/Artifact/Descriptor.h"
#include "lib/Artifact/Elf.h"
#include "lib/Artifact/Header.h"
#include "lib/Artifact/Link.h"
#include "lib/Artifact/Output.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/WeightsFile.h"
#include "lib/Compiler/Fit.h"
#include "lib/Compiler/Jit.h"
#include "lib/Compiler/Warnings.h"
#include "lib/Config/Providers.h"
#include "lib/Config/TuningFile.h"
#include "lib/Import/File.h"
#include "lib/Report/Report.h"
#include "lib/Support/ByteSize.h"
#include "onnxc/runtime.h"
#include "passes/Passes.h"
#include "targets/CPU/Strategies/BlockMatMul.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"

namespace onnxc {

namespace path = llvm::sys::path;
using Emit = CompileOptions::Emit;

static std::string symbolPrefix(const CompileOptions &options) {
  // `onnxc_model` and `onnxc_run` are the C interface's own.
  auto isUsable = [](StringRef name) {
    return !name.empty() && !llvm::isDigit(name.front()) && name != "onnxc" &&
           llvm::all_of(name,
                        [](char c) { return llvm::isAlnum(c) || c == '_'; });
  };
  if (!options.name.empty() && !isUsable(options.name))
    wrongUsage("--name must be a C identifier other than 'onnxc', not '{0}'",
               options.name);
  if (!options.name.empty())
    return options.name;
  std::string stem = identifierPart(path::stem(options.output));
  return isUsable(stem) ? stem : "model_" + stem;
}

static std::string withExtension(StringRef file, StringRef extension) {
  SmallString<128> other(file);
  path::replace_extension(other, extension);
  return std::string(other);
}

static bool writesArtifact(const CompileOptions &options) {
  return options.emit == Emit::Artifact && options.stopAfter.empty();
}

/// Those of the model, and those that the options name.
static std::vector<std::string> filesRead(const CompileOptions &options,
                                          const ImportedModel &model) {
  std::vector<std::string> files = model.files;
  llvm::append_range(files, options.links);
  llvm::append_range(files, options.tuningFiles);
  llvm::append_range(files, options.pluginFiles);
  for (const std::string &file : {options.memoryProfile, options.providerFile})
    if (!file.empty())
      files.push_back(file);
  return files;
}

static void claimOutputs(const CompileOptions &options, FileClaims &claims) {
  claims.write(options.output, "--output");
  for (StringRef report : options.reports)
    claims.write(report, "--report");
  if (!options.depfile.empty())
    claims.write(options.depfile, "--depfile");
  if (!writesArtifact(options))
    return;
  claims.writeUnnamed(withExtension(options.output, ".h"), "the header",
                      headerMark);
  if (options.memory.hasExternalWeights)
    claims.writeUnnamed(withExtension(options.output, ".weights"),
                        "the weights", ("^" + weightsMagic).str());
}

/// They come before the code, which holds their hashes.
static void addWeights(Outputs &outputs, const CompileOptions &options,
                       Summary &summary) {
  auto write = [&](raw_ostream &os) {
    summary.weightsHashes = writeWeightsFile(
        PackedWeights(summary), summary.weightsIdentity, os, options.jobs);
  };
  if (writesArtifact(options))
    outputs.addStaged(withExtension(options.output, ".weights"),
                      summary.weightsIdentity, write);
  else
    write(llvm::nulls());
}

/// Returns the bytes of code.
static int64_t addArtifact(Outputs &outputs, const CompileOptions &options,
                           StringRef name, std::string object,
                           const Summary &summary,
                           const cpu::Machine &machine) {
  checkSelfContained(object, machine, summary.customFunctions);
  StringRef output = options.output;
  std::string entry = (name + "_model").str();
  bool isShared = output.ends_with(".so");
  if (isShared) {
    TemporaryFolder folder;
    linkShared(options.triple, folder.write("model.o", object), entry,
               folder.path("model.so"), path::filename(output),
               !summary.customFunctions.empty(), options.links);
    object = asText(readFile(folder.path("model.so")));
  }
  int64_t codeBytes = std::ssize(object);
  auto write = [&](raw_ostream &os) {
    if (output.ends_with(".a"))
      writeArchive(std::move(object), entry, summary, os, options.jobs);
    else
      writeWithWeights(std::move(object), summary, os, options.jobs);
  };
  outputs.add(output, write, /*executable=*/isShared);

  outputs.add(withExtension(output, ".h"), generateHeader(name, summary));
  return codeBytes;
}

Environment environmentFor(const CompileOptions &options) {
  Environment environment;
  environment.provider =
      ProviderRegistry(options.providerFile, options.plugins.providers)
          .choose(options.provider);
  if (options.accuracyLevel)
    environment.provider.accuracyLevel = *options.accuracyLevel;
  environment.extraRules = options.plugins.rules;
  environment.role = options.role;
  environment.foldsConstants = options.optimize && options.foldsConstants;
  environment.savesMemory = options.optimize;
  environment.precision = options.precision;
  environment.allowsFallback = options.allowsFallback;
  environment.keepsState =
      options.import.findsState || !options.import.state.empty();
  environment.stateType = options.stateType;
  environment.keepsLastToken = options.keepsLastToken;
  if (environment.keepsState && environment.provider.backend != "cpu")
    unsupported("--state is not implemented for the {0} back end, whose past "
                "and present can stay on the GPU as the caller's buffers",
                environment.provider.backend);
  environment.convertsVersions = options.convertsVersions;
  environment.schemaBody = importSchemaBody;
  environment.evaluate = evaluateWithJit;

  SmallVector<StringRef> known = optionalRuleNames(environment);
  Targets everything(cpu::Machine::describeAll(options.triple, options.cpu),
                     cuda::Gpu::describe(options.gpu), nullptr,
                     options.plugins);
  for (const Strategy *strategy : everything.strategies())
    known.push_back(strategy->name);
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

/// Before any work, against the longest pipeline that a budget could lead to.
static void checkStopAfter(const CompileOptions &options,
                           const Targets &targets,
                           const Environment &environment) {
  Passes graph = graphPasses(environment, options.optimize),
         emission = emissionPasses(targets);
  Passes planning = planningPasses(targets, environment,
                                   {.stripsAbove = 1, .streamsWeights = true});
  StringRef name = options.stopAfter;
  if (!name.empty() && !cutAfter(name, graph) && !cutAfter(name, planning) &&
      !cutAfter(name, emission))
    wrongUsage("--stop-after: this compile has no pass '{0}'", name);
}

static void checkOutputs(const CompileOptions &options) {
  if (writesArtifact(options) &&
      !llvm::is_contained({".so", ".a", ".o"}, path::extension(options.output)))
    wrongUsage("the output '{0}' must end in .so, .a or .o", options.output);
  if (!options.links.empty() && !options.output.ends_with(".so"))
    wrongUsage("--link is for a .so; link those files into the program that "
               "uses '{0}'",
               options.output);
  for (StringRef report : options.reports)
    if (!report.ends_with_insensitive(".json") &&
        !report.ends_with_insensitive(".html"))
      wrongUsage("the report '{0}' must end in .json or .html", report);
}

/// LLVM splits vectors that are wider than the CPU's, so any machine can test
/// the tiles of a wider one.
static std::vector<cpu::Machine> machinesFor(const CompileOptions &options,
                                             const Provider &provider) {
  auto machines = cpu::Machine::describeAll(options.triple, options.cpu);
  if (auto tiles = provider.options.find("tiles_of");
      tiles != provider.options.end()) {
    auto other = cpu::Machine::describe(options.triple, tiles->second);
    for (cpu::Machine &machine : machines) {
      if (machine.lanes != other.lanes) // An intrinsic cannot be split.
        machine.bytes = cpu::Machine::Bytes::Plain;
      machine.lanes = other.lanes;
      machine.registers = other.registers;
    }
  }
  if (machines.front().isBare() &&
      (options.output.ends_with(".so") || provider.backend != "cpu"))
    wrongUsage("{0} has no operating system, and so no shared library and no "
               "GPU; its output is a .o or a .a",
               options.triple);
  return machines;
}

static std::optional<cuda::Gpu> gpuFor(const CompileOptions &options,
                                       const Provider &provider) {
  if (provider.backend == "cuda") {
    cuda::Gpu gpu = cuda::Gpu::describe(options.gpu);
    if (options.precision == "tf32" && !gpu.hasAmpereFeatures())
      wrongUsage("--precision tf32 needs sm_80 or later");
    return gpu;
  }
  for (auto [isGiven, flag] :
       {std::pair(!options.gpu.empty(), "--gpu"),
        {!options.precision.empty(), "--precision"},
        {options.emit == Emit::Ptx, "--emit ptx"},
        {bool(options.memory.cuda), "a budget for cuda"}})
    if (isGiven)
      wrongUsage("{0} is for the cuda back end, as with --ep cuda", flag);
  return std::nullopt;
}

static Timings timingsFor(const CompileOptions &options, const std::string &cpu,
                          const Observer &observer) {
  TuningFile all{{{cpu, options.timings}}};
  for (StringRef file : options.tuningFiles)
    all.merge(file);
  for (const std::string &other : llvm::make_first_range(all.byCpu))
    if (other != cpu)
      observer.onWarning(
          formatv("the tuning records for {0} are ignored: this is for {1}",
                  other, cpu)
              .str());
  return all.byCpu[cpu];
}

/// Training leaves them in channels that have died. Each costs a hundred cycles
/// or so, which a few among many weights do not make felt.
static void warnOfDenormalWeights(const Summary &summary, Jobs jobs,
                                  const Observer &observer) {
  uint64_t count = PackedWeights(summary).countDenormals(jobs);
  if (count > summary.weightBytes / sizeof(float) / 1000)
    observer.onWarning(
        formatv("{0} weights are denormal, which some CPUs multiply slowly; "
                "--flush-denormals treats them as zero",
                count)
            .str());
}

static cuda::DeviceCode compileKernels(ModuleOp module, const cuda::Gpu &gpu,
                                       const CompileOptions &options,
                                       const Observer &observer) {
  cuda::DeviceCode code = cuda::extractDeviceCode(module, gpu);
  if (observer.onDeviceCode)
    observer.onDeviceCode(code);
  if (options.assembles && options.emit == Emit::Artifact)
    if (std::optional<std::string> complaint = assemble(code))
      observer.onWarning("ptxas failed, so the driver will assemble the PTX: " +
                         *complaint);
  return code;
}

static int64_t countFasterAtLevel4(ModuleOp module,
                                   const CompileOptions &options,
                                   const Environment &environment,
                                   const cpu::Machine &machine) {
  int64_t count = 0;
  if (!options.accuracyLevel && environment.provider.backend == "cpu" &&
      !environment.disabled.contains("accuracy-level"))
    module.walk([&](graph::BlockMatMulOp op) {
      count += op.getAccuracy() == 0 && op.getBits() <= 4 &&
               cpu::isFasterRounded(op, machine);
    });
  return count;
}

std::optional<CompileResult> compile(const CompileOptions &options,
                                     const Observer &observer,
                                     FileClaims &claims) {
  checkOutputs(options);
  std::string name = symbolPrefix(options);
  Environment environment = environmentFor(options);
  const Provider &provider = environment.provider;
  std::vector<cpu::Machine> machines = machinesFor(options, provider);
  Targets targets(
      machines, gpuFor(options, provider),
      [&](StringRef strategy) {
        return !environment.disabled.contains(strategy);
      },
      options.plugins);
  if (options.check == CompileOptions::Check::Options)
    return std::nullopt;
  MemoryOptions memory = options.memory;
  if (!options.memoryProfile.empty())
    memory.profile = readMemoryProfile(options.memoryProfile);
  cpu::Machine machine = cpu::Machine::commonTo(machines);
  std::string processor =
      targets.cuda ? targets.cuda->gpu.name() : namesOf(machines);
  environment.timings = timingsFor(options, machines.front().cpu, observer);
  std::vector<Decision> decisions;
  environment.decisions = observer.onDecisions ? &decisions : nullptr;
  environment.trace = observer.trace;
  if (observer.trace)
    observer.trace->target = formatv("EP {0}, back end {1}, {2}", provider.name,
                                     provider.backend, processor);

  checkStopAfter(options, targets, environment);

  MLIRContext context(dialectRegistry(), MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  observer.onStage("import");
  ImportedModel model = [&] {
    GroupedWarnings warnings(context, observer.onWarning);
    return importModel(context, options.model, options.import);
  }();
  if (options.check == CompileOptions::Check::Model)
    return std::nullopt;
  std::vector<std::string> sources = filesRead(options, model);
  claims.read(sources);
  claimOutputs(options, claims);
  Outputs outputs;
  ModuleOp module = *model.module;
  if (observer.onChange)
    observer.onChange("import", module);

  // Returns false once the pass of --stop-after has run.
  auto run = [&](Passes passes) {
    bool stops = cutAfter(options.stopAfter, passes);
    runPasses(module, std::move(passes), observer);
    if (stops) {
      outputs.add(options.output, printWithoutWeights(module));
      outputs.commit();
    }
    return !stops;
  };
  if (!run(graphPasses(environment, options.optimize)))
    return std::nullopt;
  int64_t fasterAtLevel4 =
      countFasterAtLevel4(module, options, environment, machines.front());
  observer.onStage("fit the budget");
  StringRef modelName = path::filename(options.model);
  Fit fit = fitBudget(module, targets, environment, memory, modelName);
  std::vector<std::string> sacrifices = describe(fit.tradeoffs);
  if (!sacrifices.empty())
    observer.onWarning("to fit the budget, " + llvm::join(sacrifices, "; "));
  bool goesOn = run(planningPasses(targets, environment, fit.tradeoffs));
  if (observer.onDecisions)
    observer.onDecisions(decisions);
  if (!goesOn)
    return std::nullopt;

  Summary summary(module, memory);
  summary.metadata = std::move(model.metadata);
  summary.modelIdentity = model.identity;
  summary.flushesDenormals = options.flushesDenormals;
  if (!options.flushesDenormals && !targets.cuda &&
      machine.architecture == cpu::Architecture::X86)
    warnOfDenormalWeights(summary, options.jobs, observer);
  summary.memory.budget = fit.cpuBudget;
  if (ArrayRef<std::string> strays = summary.memory.strayProfileEntries;
      !strays.empty())
    observer.onWarning(describeStrayEntries(options.memoryProfile, strays));
  if (memory.hasExternalWeights) {
    summary.weightsFile =
        withExtension(path::filename(options.output), ".weights");
    summary.weightsIdentity = PackedWeights(summary).identity(options.jobs);
  }
  if (summary.embeddedBytes() > INT32_MAX)
    unsupported(
        "the weights take {0}; above 2 GiB they need --weights external",
        formatByteSize(summary.weightBytes));
  if (!run(emissionPasses(targets)))
    return std::nullopt;
  if (!options.stopAfter.empty())
    wrongUsage("--stop-after: the budget did not need the pass '{0}'",
               options.stopAfter);
  if (memory.hasExternalWeights) {
    observer.onStage("write the weights");
    addWeights(outputs, options, summary);
  }
  observer.onStage("generate code");
  if (summary.gpu && targets.cuda) {
    summary.gpu->memory.budget = fit.gpuBudget;
    summary.gpu->isOneGraph &= provider.graphCapture;
    summary.gpu->code =
        compileKernels(module, targets.cuda->gpu, options, observer);
  }
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> program =
      completeProgram(module, name, summary, machines, llvmContext);

  Report report{modelName.str(), namesOf(machines), summary, sacrifices};
  if (options.emit == Emit::Ptx && summary.gpu)
    outputs.add(options.output, summary.gpu->code.ptx);
  else if (options.emit == Emit::LLVM)
    outputs.add(options.output, [&](raw_ostream &os) { os << *program; });
  else if (options.emit == Emit::Assembly)
    outputs.add(options.output,
                cpu::generateCode(*program, machine, cpu::CodeForm::Assembly));
  else
    report.codeBytes =
        addArtifact(outputs, options, name,
                    cpu::generateCode(*program, machine, cpu::CodeForm::Object),
                    summary, machine);
  if (observer.onMemory)
    observer.onMemory(report.asText());
  for (StringRef file : options.reports)
    outputs.add(file, file.ends_with_insensitive(".json") ? report.asJson()
                                                          : report.asHtml());
  if (!options.depfile.empty())
    outputs.add(options.depfile, makeRule(options.output, sources));
  outputs.commit(writesArtifact(options)
                     ? withExtension(options.output, ".onnxc-lock")
                     : "");
  const MemoryMap &map = *report.maps().front();
  return CompileResult{processor,
                       summary.launches.size(),
                       summary.weightBytes,
                       map.isArenaBounded ? map.arenaBytes(map.threads)
                                          : ONNXC_UNBOUNDED,
                       map.total(),
                       map.budget,
                       fasterAtLevel4};
}

} // namespace onnxc
