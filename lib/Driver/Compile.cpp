#include "lib/Driver/Compile.h"

#include "lib/Driver/Descriptor.h"
#include "lib/Driver/Elf.h"
#include "lib/Driver/Header.h"
#include "lib/Driver/Jit.h"
#include "lib/Driver/Link.h"
#include "lib/Driver/Output.h"
#include "lib/Driver/Providers.h"
#include "lib/Import/File.h"
#include "lib/Support/ByteSize.h"
#include "passes/Passes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FileSystem.h"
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

static std::string makeRule(StringRef target, ArrayRef<std::string> sources) {
  auto escaped = [](StringRef file) {
    SmallString<128> absolute(file);
    std::ignore = llvm::sys::fs::make_absolute(absolute);
    std::string text;
    for (char c : absolute)
      text += c == '$' ? "$$"
                       : (c == ' ' || c == '#' ? "\\" : "") + std::string(1, c);
    return text;
  };
  return escaped(target) + ": " +
         llvm::join(llvm::map_to_vector(sources, escaped), " ") + "\n";
}

static void addArtifact(Outputs &outputs, const CompileOptions &options,
                        StringRef name, std::string object,
                        const Summary &summary) {
  checkSelfContained(object, summary.customFunctions);
  StringRef output = options.output;
  std::string entry = (name + "_model").str();
  bool isShared = output.ends_with(".so");
  if (isShared) {
    TemporaryFolder folder;
    linkShared(folder.write("model.o", object), entry, folder.path("model.so"),
               path::filename(output), !summary.customFunctions.empty(),
               options.links);
    object = asText(readFile(folder.path("model.so")));
  }
  auto write = [&](raw_ostream &os) {
    if (output.ends_with(".a"))
      writeArchive(std::move(object), entry, summary, os);
    else
      writeWithWeights(std::move(object), summary, os);
  };
  outputs.add(output, write, /*executable=*/isShared);

  SmallString<128> header(output);
  path::replace_extension(header, ".h");
  outputs.add(header, generateHeader(name, summary));
}

Environment environmentFor(const CompileOptions &options) {
  Environment environment;
  environment.provider =
      ProviderRegistry(options.providerFile).choose(options.provider);
  environment.role = options.role;
  environment.foldsConstants = options.optimize && options.foldsConstants;
  environment.convertsVersions = options.convertsVersions;
  environment.schemaBody = importSchemaBody;
  environment.evaluate = evaluateWithJit;

  SmallVector<StringRef> known = optionalRuleNames();
  cpu::CpuTarget everything(
      cpu::Machine::describe(options.triple, options.cpu));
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

std::optional<CompileResult> compile(const CompileOptions &options,
                                     const Observer &observer) {
  bool stops = !options.stopAfter.empty();
  if (options.emit == Emit::Artifact && !stops &&
      !llvm::is_contained({".so", ".a", ".o"}, path::extension(options.output)))
    wrongUsage("the output '{0}' must end in .so, .a or .o", options.output);
  if (!options.links.empty() && !options.output.ends_with(".so"))
    wrongUsage("--link is for a .so; link those files into the program that "
               "uses '{0}'",
               options.output);
  std::string name = symbolPrefix(options);
  Environment environment = environmentFor(options);
  const Provider &provider = environment.provider;
  cpu::CpuTarget target(cpu::Machine::describe(options.triple, options.cpu),
                        [&](StringRef strategy) {
                          return !environment.disabled.contains(strategy);
                        });
  environment.trace = observer.trace;
  if (observer.trace)
    observer.trace->target =
        formatv("EP {0}, back end {1}{2}", provider.name, provider.backend,
                provider.backend == "cpu" ? ", " + target.machine.cpu : "");

  Passes graph = graphPasses(environment, options.optimize);
  Passes planning = planningPasses(target, environment),
         emission = emissionPasses(target);
  if (stops && !cutAfter(options.stopAfter, emission)) {
    emission.clear();
    if (!cutAfter(options.stopAfter, planning)) {
      planning.clear();
      if (!cutAfter(options.stopAfter, graph))
        wrongUsage("--stop-after: this compile has no pass '{0}'",
                   options.stopAfter);
    }
  }

  MLIRContext context(dialectRegistry(), MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  observer.onStage("import");
  ImportedModel model = importModel(context, options.model, options.import);
  ModuleOp module = *model.module;
  if (observer.onChange)
    observer.onChange("import", module);

  runPasses(module, std::move(graph), observer);
  if (!planning.empty() && provider.backend != "cpu")
    unsupported("the {0} back end is not implemented; its graph passes run "
                "with --stop-after hoist-pointwise",
                provider.backend);
  runPasses(module, std::move(planning), observer);
  if (stops) {
    runPasses(module, std::move(emission), observer);
    writeFile(options.output, printWithoutWeights(module));
    return std::nullopt;
  }

  Summary summary(module, target);
  if (summary.weightBytes > INT32_MAX)
    unsupported("the weights take {0}; above 2 GiB they must be external, "
                "which is not implemented",
                formatByteSize(summary.weightBytes));
  runPasses(module, std::move(emission), observer);
  observer.onStage("generate code");
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> program =
      completeProgram(module, name, summary, target.machine, llvmContext);

  Outputs outputs;
  if (options.emit == Emit::LLVM)
    outputs.add(options.output, [&](raw_ostream &os) { os << *program; });
  else if (options.emit == Emit::Assembly)
    outputs.add(options.output, cpu::generateCode(*program, target.machine,
                                                  cpu::CodeForm::Assembly));
  else
    addArtifact(
        outputs, options, name,
        cpu::generateCode(*program, target.machine, cpu::CodeForm::Object),
        summary);
  llvm::append_range(model.files, options.links);
  if (!options.depfile.empty())
    outputs.add(options.depfile, makeRule(options.output, model.files));
  outputs.commit();
  return CompileResult{target.machine.cpu, summary.launches.size(),
                       summary.weightBytes, summary.activationBytes};
}

} // namespace onnxc
