#include "lib/Compiler/Emit.h"

#include "lib/Artifact/Cubin.h"
#include "lib/Artifact/Depfile.h"
#include "lib/Artifact/Descriptor.h"
#include "lib/Artifact/Elf.h"
#include "lib/Artifact/Header.h"
#include "lib/Artifact/Link.h"
#include "lib/Artifact/Output.h"
#include "lib/Artifact/Packing.h"
#include "lib/Artifact/WeightsFile.h"
#include "lib/Compiler/CheckOptions.h"
#include "lib/Compiler/StopAfter.h"
#include "lib/Import/File.h"
#include "lib/Report/Report.h"
#include "lib/Support/ByteSize.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Path.h"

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

static std::string withExtension(StringRef file, StringRef extension) {
  SmallString<128> other(file);
  path::replace_extension(other, extension);
  return std::string(other);
}

static bool writesArtifact(const OutputOptions &options) {
  return options.emit == Emit::Artifact && options.stopAfter.empty();
}

void checkOutputs(const OutputOptions &options, const cpu::Machine &machine) {
  if (writesArtifact(options) &&
      !llvm::is_contained({".so", ".a", ".o"}, path::extension(options.file)))
    wrongUsage("the output '{0}' must end in .so, .a or .o", options.file);
  if (!options.links.empty() && !options.file.ends_with(".so"))
    wrongUsage("--link is for a .so; link those files into the program that "
               "uses '{0}'",
               options.file);
  for (StringRef report : options.reports)
    if (!report.ends_with_insensitive(".json") &&
        !report.ends_with_insensitive(".html"))
      wrongUsage("the report '{0}' must end in .json or .html", report);
  symbolPrefix(options);
  if (machine.isBare() && options.file.ends_with(".so"))
    wrongUsage("{0} has no operating system, and so no shared library; its "
               "output is a .o or a .a",
               machine.triple);
}

void claimOutputs(const OutputOptions &options, bool hasExternalWeights,
                  FileClaims &claims) {
  claims.write(options.file, "--output");
  for (StringRef report : options.reports)
    claims.write(report, "--report");
  if (!options.depfile.empty())
    claims.write(options.depfile, "--depfile");
  if (!writesArtifact(options))
    return;
  claims.writeUnnamed(withExtension(options.file, ".h"), "the header",
                      headerMark);
  if (hasExternalWeights)
    claims.writeUnnamed(withExtension(options.file, ".weights"), "the weights",
                        ("^" + weightsMagic).str());
}

/// They come before the code, which holds their hashes.
static void addWeights(Outputs &outputs, const OutputOptions &options,
                       Summary &summary, Jobs jobs) {
  auto write = [&](raw_ostream &os) {
    summary.weightsHashes = writeWeightsFile(PackedWeights(summary),
                                             summary.weightsIdentity, os, jobs);
  };
  if (writesArtifact(options))
    outputs.addStaged(withExtension(options.file, ".weights"),
                      summary.weightsIdentity, write);
  else
    write(llvm::nulls());
}

/// Returns the bytes of code.
static int64_t addArtifact(Outputs &outputs, const OutputOptions &options,
                           StringRef name, std::string object,
                           const Summary &summary, const cpu::Machine &machine,
                           Jobs jobs) {
  checkSelfContained(object, machine, summary.customFunctions);
  StringRef output = options.file;
  std::string entry = (name + "_model").str();
  bool isShared = output.ends_with(".so");
  if (isShared) {
    TemporaryFolder folder;
    linkShared(machine.triple, folder.write("model.o", object), entry,
               folder.path("model.so"), path::filename(output),
               !summary.customFunctions.empty(), options.links);
    object = asText(readFile(folder.path("model.so")));
  }
  int64_t codeBytes = std::ssize(object);
  auto write = [&](raw_ostream &os) {
    if (output.ends_with(".a"))
      writeArchive(std::move(object), entry, summary, os, jobs);
    else
      writeWithWeights(std::move(object), summary, os, jobs);
  };
  outputs.add(output, write, /*executable=*/isShared);

  outputs.add(withExtension(output, ".h"), generateHeader(name, summary));
  return codeBytes;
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

bool emitFiles(PlannedModel &plan, const Targets &targets,
               ArrayRef<cpu::Machine> machines, const OutputOptions &options,
               Jobs jobs, const Observer &observer) {
  ModuleOp module = plan.module;
  Summary &summary = plan.summary;
  std::string name = symbolPrefix(options);
  cpu::Machine machine = cpu::Machine::commonTo(machines);
  Outputs outputs;
  summary.flushesDenormals = options.flushesDenormals;
  if (plan.hasExternalWeights) {
    summary.weightsFile =
        withExtension(path::filename(options.file), ".weights");
    summary.weightsIdentity = PackedWeights(summary).identity(jobs);
  }
  if (summary.embeddedBytes() > INT32_MAX)
    unsupported(
        "the weights take {0}; above 2 GiB they need --weights external",
        formatByteSize(summary.weightBytes));
  if (!runUntilStop(module, emissionPasses(targets), options, observer))
    return false;
  if (!options.stopAfter.empty())
    wrongUsage("--stop-after: the budget did not need the pass '{0}'",
               options.stopAfter);
  if (plan.hasExternalWeights) {
    observer.onStage("write the weights");
    addWeights(outputs, options, summary, jobs);
  }
  observer.onStage("generate code");
  if (summary.gpu && targets.cuda)
    summary.gpu->code =
        compileKernels(module, targets.cuda->gpu, options, observer);
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> program =
      completeProgram(module, name, summary, machines, llvmContext);

  Report report{plan.fileName, namesOf(machines), summary, plan.tradeoffs};
  if (options.emit == Emit::Ptx && summary.gpu)
    outputs.add(options.file, summary.gpu->code.ptx);
  else if (options.emit == Emit::LLVM)
    outputs.add(options.file, [&](raw_ostream &os) { os << *program; });
  else if (options.emit == Emit::Assembly)
    outputs.add(options.file,
                cpu::generateCode(*program, machine, cpu::CodeForm::Assembly));
  else
    report.codeBytes =
        addArtifact(outputs, options, name,
                    cpu::generateCode(*program, machine, cpu::CodeForm::Object),
                    summary, machine, jobs);
  if (observer.onMemory)
    observer.onMemory(report.asText());
  for (StringRef file : options.reports)
    outputs.add(file, file.ends_with_insensitive(".json") ? report.asJson()
                                                          : report.asHtml());
  if (!options.depfile.empty())
    outputs.add(options.depfile, makeRule(options.file, plan.sources));
  outputs.commit(writesArtifact(options)
                     ? withExtension(options.file, ".onnxc-lock")
                     : "");
  return true;
}

} // namespace onnxc
