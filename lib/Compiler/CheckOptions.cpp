#include "lib/Compiler/CheckOptions.h"

#include "lib/Support/Limits.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

static void checkRange(const Twine &flag, int64_t value, int64_t least,
                       int64_t most) {
  if (value < least || value > most)
    wrongUsage("{0} must be from {1} to {2}, not {3}", flag.str(), least, most,
               value);
}

static void checkChoice(StringRef flag, StringRef value,
                        ArrayRef<StringRef> choices) {
  if (!value.empty() && !llvm::is_contained(choices, value))
    wrongUsage("{0}: '{1}' is not one of: {2}", flag, value,
               llvm::join(choices, ", "));
}

static void checkImportValues(const ImportOptions &options) {
  checkRange("--context", options.context.value_or(1), 1, maxDimension / 2);
  if (options.context && !options.keepsState())
    wrongUsage("--context requires --state");
  for (const auto &[name, bounds] : options.dims) {
    checkRange("--dim " + name, bounds.second, 0, maxDimension);
    checkRange("--dim " + name, bounds.first, 0, bounds.second);
  }
  for (const auto &[input, shape] : options.shapes)
    for (const std::string &dim : shape)
      if (!isDimension(dim))
        wrongUsage("--shape {0}: '{1}' is neither a size nor a name", input,
                   dim);
  for (const auto &[op, function] : options.customOps)
    if (!isIdentifier(function))
      wrongUsage("--custom-op {0}: '{1}' is not a C identifier", op, function);
}

bool parseDimension(StringRef text, int64_t &value) {
  return llvm::to_integer(text, value, 10) && value >= 0 &&
         value <= maxDimension;
}

bool isDimension(StringRef text) {
  int64_t size = 0;
  return !text.empty() &&
         (llvm::isAlpha(text.front()) || parseDimension(text, size));
}

bool isIdentifier(StringRef text) {
  return !text.empty() && !llvm::isDigit(text.front()) &&
         llvm::all_of(text,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

void checkValues(const CompileOptions &options) {
  checkImportValues(options.import);
  const PassOptions &passes = options.passes;
  checkChoice("--precision", passes.precision, {"f32", "tf32", "f16", "bf16"});
  checkChoice("--state-type", passes.stateType, {"f16", "bf16", "int8"});
  checkRange("--accuracy-level", passes.accuracyLevel.value_or(0), 0, 4);
  checkRange("--threads", options.memory.threads, 1, maxThreads);
  checkRange("--jobs", options.jobs, 0, maxThreads);
  const auto &[own, cpu, cuda] = options.memory.budgets;
  for (const Budget &budget : {own, cpu, cuda})
    checkRange("--memory-budget", budget.bytes.value_or(1), 1, maxBudgetBytes);
}

static void checkForGpu(const CompileOptions &options, const cuda::Gpu &gpu,
                        const Platform &platform) {
  if (!platform.hasGpuDriver)
    wrongUsage("{0} has no GPU driver from NVIDIA", options.target.triple);
  if (options.passes.precision == "tf32" && !gpu.hasAmpereFeatures())
    wrongUsage("--precision tf32 needs sm_80 or later");
}

static void refuseGpuOptions(const CompileOptions &options) {
  for (auto [isGiven, flag] :
       {std::pair(!options.target.gpu.empty(), "--gpu"),
        {options.passes.precision == "tf32", "--precision tf32"},
        {options.output.emit == OutputOptions::Emit::Ptx, "--emit ptx"},
        {bool(options.memory.budgets.cuda), "a budget for cuda"}})
    if (isGiven)
      wrongUsage("{0} is for the cuda back end, as with --ep cuda", flag);
}

void checkAgainstTargets(const CompileOptions &options, const Targets &targets,
                         const Platform &platform) {
  if (platform.isForJavaScript && options.memory.hasExternalWeights == false)
    wrongUsage("--weights embedded: a .wasm fetches its weights as a file");
  if (targets.cuda)
    checkForGpu(options, targets.cuda->gpu, platform);
  else
    refuseGpuOptions(options);
}

} // namespace onnxc
