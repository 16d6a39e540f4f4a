#include "tools/onnxc/Flags.h"

#include "lib/Compiler/CheckOptions.h"
#include "lib/Support/ByteSize.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::cli {

void addAssignments(
    CLI::App &app, const std::string &flag, const std::string &form,
    const std::string &help,
    std::function<bool(const std::string &, StringRef)> assign) {
  auto assignAll = [=, assign = std::move(assign)](
                       const std::vector<std::string> &all) {
    for (StringRef text : all) {
      auto [name, value] = StringRef(form).ends_with("FILE") ? text.split('=')
                                                             : text.rsplit('=');
      if (!text.contains('=') || name.empty() || !assign(name.str(), value))
        wrongUsage("{0} takes {1}, not '{2}'", flag, form, text);
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, assignAll, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

void addImportFlags(CLI::App &app, ImportOptions &options) {
  addAssignments(app, "--custom-op", "DOMAIN.OP=FUNCTION",
                 "Run an op by calling a C function",
                 [&](const std::string &name, StringRef function) {
                   return isIdentifier(function) &&
                          options.customOps.emplace(name, function).second;
                 });
  addAssignments(app, "--dim", "NAME=N|NAME=LO..HI",
                 "Pin or bound a named dimension; others stay free",
                 [&](const std::string &name, StringRef value) {
                   auto [first, second] = value.split("..");
                   auto &[lo, hi] = options.dims[name];
                   return parseDimension(first, lo) &&
                          parseDimension(value.contains("..") ? second : first,
                                         hi) &&
                          lo <= hi;
                 });
  // An `x` that belongs to a name needs the form with commas.
  addAssignments(app, "--shape", "INPUT=1x3x224x224",
                 "Set an input's shape, even a fixed one; with commas, "
                 "dimensions can be names: batch,3,224,224",
                 [&](const std::string &name, StringRef value) {
                   std::vector<std::string> &shape = options.shapes[name] = {};
                   if (value.empty())
                     return true;
                   for (StringRef dim :
                        llvm::split(value, value.contains(',') ? ',' : 'x')) {
                     if (!isDimension(dim))
                       return false;
                     shape.push_back(dim.str());
                   }
                   return true;
                 });
}

CLI::Option *addChoice(CLI::App &app, const std::string &flag,
                       const std::string &help,
                       const std::vector<std::string> &words) {
  auto check = [=](const std::string &value) -> std::string {
    return llvm::is_contained(words, value)
               ? ""
               : formatv("'{0}' is not one of: {1}", value,
                         llvm::join(words, ", "))
                     .str();
  };
  return app.add_option(flag)
      ->description(help)
      ->type_name(llvm::join(words, "|"))
      ->check(check);
}

void addPluginFlag(CLI::App &app, std::vector<std::string> &files) {
  app.add_option("--plugin", files,
                 "Load a library that adds EPs, strategies or rules")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

static void addTargetFlags(CLI::App &app, TargetOptions &options) {
  app.add_option("--cpu", options.cpu,
                 "The CPU to compile for, as x86-64-v3, or several to choose "
                 "from at load; portable stands for all. By default this one, "
                 "or portable for another system")
      ->type_name("NAME[,NAME...]");
  app.add_option("--triple", options.triple,
                 "The system to compile for, as aarch64-linux-gnu, "
                 "x86_64-windows-msvc, arm64-apple-macos or wasm32; by default "
                 "this one")
      ->type_name("TRIPLE");
  app.add_option("--ep", options.provider,
                 "The execution provider; `onnxc eps` lists them")
      ->type_name("NAME");
  app.add_option(
         "--ep-file", options.providerFile,
         "Define an execution provider, and use it unless --ep names another")
      ->type_name("FILE");
  app.add_option(
         "--gpu", options.gpu,
         "The oldest GPU that --ep cuda compiles for; by default sm_80. "
         "sm_90a is for the H100 and H200 alone")
      ->type_name("sm_NN");
}

static void addPassFlags(CLI::App &app, PassOptions &options) {
  app.add_option_function<int>(
         "-O", [&](int level) { options.optimize = level > 0; },
         "-O0: no fusion, and plain kernels")
      ->check(CLI::Range(0, 3));
  app.add_option("--accuracy-level", options.accuracyLevel,
                 "For products by 2-bit or 4-bit weights that name no level; 4 "
                 "rounds the activations to 8 bits, for speed")
      ->type_name("LEVEL")
      ->check(CLI::Range(0, 4));
  std::vector<std::string> roles(std::begin(roleNames) + 1,
                                 std::end(roleNames));
  addChoice(app, "--role", "What the model is for; by default inferred", roles)
      ->each([&](const std::string &name) { options.role = name; });
  app.add_option("--disable", options.disabled,
                 "Do without a rule or a strategy")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--tuning", options.tuningFiles,
                 "Choose kernels by the times that `onnxc tune` has measured")
      ->type_name("FILE")
      ->allow_extra_args(false);
  addChoice(app, "--precision",
            "What products store their weights as and round their factors to; "
            "by default the model's type",
            {"f32", "tf32", "f16", "bf16"})
      ->each([&](const std::string &type) { options.precision = type; });
  app.add_option("--keep-f32", options.keptInF32,
                 "Exempt the nodes of this name, or glob, from --precision")
      ->type_name("NODE")
      ->allow_extra_args(false);
  app.add_flag_callback(
      "--no-fallback", [&] { options.allowsFallback = false; },
      "Refuse a model that the GPU cannot run, or hold, whole");
  app.add_flag_callback(
      "--no-fold", [&] { options.foldsConstants = false; },
      "Leave constant tensors, other than small ones, to be computed at run "
      "time");
  app.add_flag_callback(
      "--no-convert", [&] { options.convertsVersions = false; },
      "Refuse a function that imports another opset than the model");
}

static int64_t parseBudget(StringRef text) {
  uint64_t bytes = parseByteSize(text).value_or(0);
  if (bytes == 0)
    wrongUsage("--memory-budget takes a size such as 64MiB, not '{0}'", text);
  return static_cast<int64_t>(std::min<uint64_t>(bytes, maxBudgetBytes));
}

static void addMemoryFlags(CLI::App &app, MemoryOptions &memory) {
  app.add_option("--memory-budget")
      ->description(
          "The most that a context may make resident, or min for the least")
      ->type_name("[cpu=|cuda=]SIZE")
      ->take_all()
      ->each([&](StringRef size) {
        Budget &budget = size.consume_front("cpu=")    ? memory.budgets.cpu
                         : size.consume_front("cuda=") ? memory.budgets.cuda
                                                       : memory.budgets.own;
        budget = size == "min" ? Budget{std::nullopt, true}
                               : Budget{parseBudget(size)};
      });
  app.add_option("--threads", memory.threads,
                 "The threads that a budget is proved for")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{1}, maxThreads));
  addChoice(app, "--weights",
            "Where the weights are kept; external ones can be streamed",
            {"embedded", "external"})
      ->each([&](const std::string &place) {
        memory.hasExternalWeights = place == "external";
      });
  app.add_flag_callback(
      "--budget-excludes-weights", [&] { memory.countsWeights = false; },
      "Leave the weights out of the budget, as when they are in flash");
  app.add_option("--memory-profile", memory.profileFile,
                 "What depends on data, as `onnxc run` has recorded it")
      ->type_name("FILE");
}

static void addOutputFlags(CLI::App &app, OutputOptions &options) {
  app.add_option("--link", options.links,
                 "An object or a library with custom ops, to link into a "
                 "shared library")
      ->type_name("FILE")
      ->allow_extra_args(false);
  app.add_flag("--flush-denormals", options.flushesDenormals,
               "Treat denormal floats as zero, unless a context keeps them");
  app.add_flag_callback(
      "--no-cubin", [&] { options.assemblesPtx = false; },
      "Ship PTX alone, even if ptxas is there");
  app.add_option("--report", options.reports,
                 "Write the memory plan and the kernels")
      ->type_name("FILE.json|FILE.html")
      ->allow_extra_args(false);
}

static void addDumpFlags(CLI::App &app, DumpOptions &options) {
  app.add_flag("--verify-each", options.verifiesEachPass,
               "Verify the IR after each pass, to debug a pass or a plug-in")
      ->envname("ONNXC_VERIFY_EACH");
  addChoice(app, "--dump",
            "Show what the rules did, how kernels were chosen, the memory "
            "plan, or the IR after each pass",
            {"trace", "strategies", "memory", "ir"})
      ->delimiter(',')
      ->take_all()
      ->each([&](const std::string &kind) {
        options.trace |= kind == "trace";
        options.strategies |= kind == "strategies";
        options.memory |= kind == "memory";
        options.ir |= kind == "ir";
      });
  app.add_option("--dump-dir", options.folder,
                 "Write dumps to files here, not to standard error")
      ->type_name("DIR")
      ->needs("--dump");
}

/// The flags that add to the inputs and outputs of a model, or take from them.
static void addPortFlags(CLI::App &app, ImportOptions &options) {
  addAssignments(app, "--bind", "INPUT=FILE",
                 "Make an input a constant, from a .npy or .pb file",
                 [&](const std::string &name, StringRef file) {
                   return !file.empty() &&
                          options.bindings.emplace(name, file).second;
                 });
  app.add_flag(
      "--keep-initialized-inputs", options.keepsInitializedInputs,
      "An input that has an initializer stays an input, and must be fed");
  app.add_option("--keep-input", options.keptInputs,
                 "The same for this input alone")
      ->type_name("INPUT")
      ->allow_extra_args(false);
  app.add_option("--expose", options.exposed,
                 "Make a tensor of the model an extra output")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
}

static void addDecoderFlags(CLI::App &app, CompileOptions &options) {
  app.add_option("--state")
      ->description("Keep an output in the context, as the next run's input; "
                    "auto pairs them by their names")
      ->type_name("auto|INPUT=OUTPUT")
      ->take_all()
      ->each([&](StringRef pair) {
        auto [input, output] = pair.split('=');
        if (pair == "auto")
          options.import.findsState = true;
        else if (input.empty() || output.empty() ||
                 !options.import.state.emplace(input, output).second)
          wrongUsage("--state takes auto, or INPUT=OUTPUT once for each input, "
                     "not '{0}'",
                     pair);
      });
  addChoice(app, "--state-type", "Keep a cache of floats in less memory",
            {"f16", "bf16", "int8"})
      ->needs("--state")
      ->each([&](const std::string &type) { options.passes.stateType = type; });
  app.add_option("--context", options.import.context,
                 "The most tokens of a sequence, which bounds the dimensions "
                 "of a model with --state")
      ->type_name("N");
  app.add_flag("--last-token", options.passes.keepsLastToken,
               "Compute a decoder's logits for its last token alone");
}

void addCompileFlags(CLI::App &app, CompileOptions &options) {
  app.add_option("MODEL", options.model, "The ONNX file, binary or text")
      ->required();
  addImportFlags(app, options.import);
  addPortFlags(app, options.import);
  addTargetFlags(app, options.target);
  addPassFlags(app, options.passes);
  addDecoderFlags(app, options);
  addMemoryFlags(app, options.memory);
  addOutputFlags(app, options.output);
  addDumpFlags(app, options.dump);
  addPluginFlag(app, options.plugins);
  app.add_option("-j,--jobs", options.jobs,
                 "Threads for compiling; by default all. The artifact does not "
                 "depend on it")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, maxThreads));
}

void addRunFlags(CLI::App &app, RunFlags &flags) {
  app.add_option("ARTIFACT", flags.artifact, "A compiled model: .so, .a or .o")
      ->required();
  addAssignments(
      app, "--input", "NAME=FILE", "An input, from a .npy or .pb file",
      [&](const std::string &name, StringRef file) {
        return !file.empty() && flags.inputs.emplace(name, file).second;
      });
  app.add_option("--data", flags.data,
                 "A folder with input_0.pb, input_1.pb, ...")
      ->type_name("DIR")
      ->excludes("--input");
  app.add_option("--threads", flags.runtime.threads,
                 "By default one for each CPU, or as many as fit the budget")
      ->check(CLI::PositiveNumber);
  app.add_option_function<uint64_t>(
      "--seed",
      [&](uint64_t seed) {
        flags.runtime.seed = seed ? seed : ONNXC_SEED_ZERO;
      },
      "For the random ops, which by default differ from run to run");
  app.add_flag_callback(
      "--flush-denormals", [&] { flags.runtime.flush_denormals = 1; },
      "Treat denormal floats as zero");
  app.add_flag_callback(
         "--keep-denormals", [&] { flags.runtime.keep_denormals = 1; },
         "Keep them, even if the artifact was compiled to flush them")
      ->excludes("--flush-denormals");
  app.add_option("--memory-budget")
      ->description(
          "Refuse to use more memory than this; by default of the host")
      ->type_name("[cpu=|cuda=]SIZE")
      ->take_all()
      ->each([&](StringRef size) {
        uint64_t &budget = size.consume_front("cuda=")
                               ? flags.runtime.cuda_memory_budget
                               : flags.runtime.memory_budget;
        size.consume_front("cpu=");
        budget = parseBudget(size);
      });
  app.add_option_function<std::string>(
         "--weights",
         [&](const std::string &file) {
           flags.runtime.weights_path = flags.weights.assign(file).c_str();
         },
         "External weights; by default those beside the artifact")
      ->type_name("FILE");
}

} // namespace onnxc::cli
