#include "lib/Driver/Compile.h"

#include "lib/Driver/Descriptor.h"
#include "lib/Driver/Elf.h"
#include "lib/Driver/Header.h"
#include "lib/Driver/Link.h"
#include "lib/Driver/Output.h"
#include "lib/Import/File.h"
#include "lib/Support/ByteSize.h"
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

static void addArtifact(Outputs &outputs, StringRef output, StringRef name,
                        std::string object, const Summary &summary) {
  checkSelfContained(object);
  std::string entry = (name + "_model").str();
  bool isShared = output.ends_with(".so");
  if (isShared) {
    TemporaryFolder folder;
    linkShared(folder.write("model.o", object), entry, folder.path("model.so"),
               path::filename(output));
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

CompileResult compile(const CompileOptions &options, const Observer &observer) {
  if (options.emit == Emit::Artifact &&
      !llvm::is_contained({".so", ".a", ".o"}, path::extension(options.output)))
    wrongUsage("the output '{0}' must end in .so, .a or .o", options.output);
  std::string name = symbolPrefix(options);
  cpu::CpuTarget target(cpu::Machine::describe(options.triple, options.cpu),
                        options.optimize);

  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);

  observer.onStage("import");
  ImportedModel model = importModel(context, options.model, options.import);
  ModuleOp module = *model.module;
  if (observer.onChange)
    observer.onChange("import", module);
  runPasses(module, planningPasses(target, options.optimize), observer);
  Summary summary(module, target);
  if (summary.weightBytes > INT32_MAX)
    unsupported("the weights take {0}; above 2 GiB they must be external, "
                "which is not implemented",
                formatByteSize(summary.weightBytes));
  runPasses(module, emissionPasses(target), observer);

  observer.onStage("generate code");
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> program =
      cpu::translate(module, target.machine, llvmContext);
  completeProgram(
      *program, name, summary, target.machine,
      module->getAttrOfType<IntegerAttr>(cpu::slotCountAttr).getInt());
  cpu::optimize(*program, target.machine);

  Outputs outputs;
  if (options.emit == Emit::LLVM)
    outputs.add(options.output, [&](raw_ostream &os) { os << *program; });
  else if (options.emit == Emit::Assembly)
    outputs.add(options.output, cpu::generateCode(*program, target.machine,
                                                  cpu::CodeForm::Assembly));
  else
    addArtifact(
        outputs, options.output, name,
        cpu::generateCode(*program, target.machine, cpu::CodeForm::Object),
        summary);
  if (!options.depfile.empty())
    outputs.add(options.depfile, makeRule(options.output, model.files));
  outputs.commit();
  return {target.machine.cpu, summary.launches.size(), summary.weightBytes,
          summary.activationBytes};
}

} // namespace onnxc
