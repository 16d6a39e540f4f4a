// The command line: its flags, and its exit statuses.

#include "lib/Driver/Plugins.h"
#include "lib/Support/ByteSize.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Signals.h"

#include <CLI/CLI.hpp>
#include <csignal>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace onnxc::cli {

/// A flag that can be repeated, each time with `NAME=VALUE`.
static void
addAssignments(CLI::App &app, const std::string &flag, const std::string &form,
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

static bool parseDimension(StringRef text, int64_t &value) {
  return llvm::to_integer(text, value, 10) && value >= 0 &&
         value <= maxDimension;
}

static void addImportFlags(CLI::App &app, ImportOptions &options) {
  addAssignments(app, "--custom-op", "DOMAIN.OP=FUNCTION",
                 "Run an op by calling a C function",
                 [&](const std::string &name, StringRef function) {
                   auto inWord = [](char c) {
                     return llvm::isAlnum(c) || c == '_';
                   };
                   return !function.empty() && !llvm::isDigit(function[0]) &&
                          llvm::all_of(function, inWord) &&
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
                     int64_t size = 0;
                     if (dim.empty() || !(llvm::isAlpha(dim.front()) ||
                                          parseDimension(dim, size)))
                       return false;
                     shape.push_back(dim.str());
                   }
                   return true;
                 });
}

/// A flag whose value is one of a few words.
static CLI::Option *addChoice(CLI::App &app, const std::string &flag,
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

static void addPluginFlag(CLI::App &app, Plugin &plugins) {
  app.add_option("--plugin")
      ->description("Load a library that adds EPs, strategies or rules")
      ->type_name("FILE")
      ->take_all()
      ->each([&](const std::string &file) { loadPlugin(file, plugins); });
}

static void addPassFlags(CLI::App &app, CompileOptions &options) {
  app.add_option("--ep", options.provider,
                 "The execution provider; `onnxc eps` lists them")
      ->type_name("NAME");
  app.add_option(
         "--ep-file", options.providerFile,
         "Define an execution provider, and use it unless --ep names another")
      ->type_name("FILE");
  std::vector<std::string> roles(std::begin(roleNames) + 1,
                                 std::end(roleNames));
  addChoice(app, "--role", "What the model is for; by default inferred", roles)
      ->each([&](const std::string &name) { options.role = roleNamed(name); });
  app.add_option("--disable", options.disabled,
                 "Do without a rule or a strategy")
      ->type_name("NAME")
      ->delimiter(',')
      ->allow_extra_args(false);
  addPluginFlag(app, options.plugins);
  app.add_option("--tuning", options.tuningFiles,
                 "Choose kernels by the times that `onnxc tune` has measured")
      ->type_name("FILE")
      ->allow_extra_args(false);
  addAssignments(app, "--bind", "INPUT=FILE",
                 "Make an input a constant, from a .npy or .pb file",
                 [&](const std::string &name, StringRef file) {
                   return !file.empty() &&
                          options.import.bindings.emplace(name, file).second;
                 });
  app.add_flag(
      "--keep-initialized-inputs", options.import.keepsInitializedInputs,
      "An input that has an initializer stays an input, and must be fed");
  app.add_flag_callback(
      "--no-fold", [&] { options.foldsConstants = false; },
      "Leave constant tensors, other than small ones, to be computed at run "
      "time");
  app.add_flag_callback(
      "--no-convert", [&] { options.convertsVersions = false; },
      "Refuse a function that imports another opset than the model");
}

/// Far above any memory, and low enough that sums cannot overflow.
static int64_t parseBudget(StringRef text) {
  uint64_t bytes = parseByteSize(text).value_or(0);
  if (bytes == 0)
    wrongUsage("--memory-budget takes a size such as 64MiB, not '{0}'", text);
  return static_cast<int64_t>(std::min(bytes, uint64_t{1} << 60));
}

static void addMemoryFlags(CLI::App &app, CompileOptions &options) {
  MemoryOptions &memory = options.memory;
  app.add_option("--memory-budget")
      ->description(
          "The most that a context may make resident, or min for the least")
      ->type_name("[cpu=|cuda=]SIZE")
      ->take_all()
      ->each([&](StringRef size) {
        Budget &budget = size.consume_front("cpu=")    ? memory.cpu
                         : size.consume_front("cuda=") ? memory.cuda
                                                       : memory.own;
        budget = size == "min" ? Budget{std::nullopt, true}
                               : Budget{parseBudget(size)};
      });
  app.add_option("--threads", memory.threads,
                 "The threads that a budget is proved for")
      ->capture_default_str()
      ->check(CLI::Range(1, 1024));
  addChoice(app, "--weights",
            "Where the weights are kept; external ones can be streamed",
            {"embedded", "external"})
      ->each([&](const std::string &place) {
        memory.hasExternalWeights = place == "external";
      });
  app.add_flag_callback(
      "--budget-excludes-weights", [&] { memory.countsWeights = false; },
      "Leave the weights out of the budget, as when they are in flash");
  app.add_option("--memory-profile", options.memoryProfile,
                 "What depends on data, as `onnxc run` has recorded it")
      ->type_name("FILE");
  app.add_option("--report", options.reports,
                 "Write the memory plan and the kernels")
      ->type_name("FILE.json|FILE.html")
      ->allow_extra_args(false);
}

static void addGpuFlags(CLI::App &app, CompileOptions &options) {
  app.add_option("--gpu", options.gpu,
                 "The oldest GPU that --ep cuda compiles for; by default sm_80")
      ->type_name("sm_NN");
  addChoice(app, "--precision",
            "What products on the GPU round their factors to; by default the "
            "model's type",
            {"f32", "tf32", "f16", "bf16"})
      ->each([&](const std::string &type) { options.precision = type; });
  app.add_flag_callback(
      "--no-fallback", [&] { options.allowsFallback = false; },
      "Refuse a model that the GPU cannot run, or hold, whole");
  app.add_flag_callback(
      "--no-cubin", [&] { options.assembles = false; },
      "Ship PTX alone, even if ptxas is there");
}

static void addDecoderFlags(CLI::App &app, CompileOptions &options) {
  app.add_option("--state")
      ->description("Keep an output in the context, as the next run's input; "
                    "auto pairs past with present")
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
  addChoice(app, "--state-type", "Keep a cache of floats in half the memory",
            {"f16", "bf16"})
      ->needs("--state")
      ->each([&](const std::string &type) { options.stateType = type; });
  app.add_flag("--last-token", options.keepsLastToken,
               "Compute a decoder's logits for its last token alone");
}

static void addCompileFlags(CLI::App &app, CompileFlags &flags) {
  CompileOptions &options = flags.options;
  app.add_option("MODEL", options.model, "The ONNX file, binary or text")
      ->required();
  addImportFlags(app, options.import);
  app.add_option("--cpu", options.cpu,
                 "The CPU to compile for, as x86-64-v3, or several to choose "
                 "from at load; by default this one")
      ->type_name("NAME[,NAME...]");
  app.add_option("--triple", options.triple,
                 "The system to compile for: x86_64-linux-gnu, "
                 "aarch64-linux-gnu, riscv64-linux-gnu or arm-none-eabi[hf]; "
                 "by default this one")
      ->type_name("TRIPLE");
  app.add_option("--expose", options.import.exposed,
                 "Make a tensor of the model an extra output")
      ->type_name("TENSOR")
      ->allow_extra_args(false);
  app.add_option_function<int>(
         "-O", [&](int level) { options.optimize = level > 0; },
         "-O0: no fusion, and plain kernels")
      ->check(CLI::Range(0, 3));
  app.add_option("--link", options.links,
                 "An object or a library with custom ops, to link into a .so")
      ->type_name("FILE")
      ->allow_extra_args(false);
  addPassFlags(app, options);
  addMemoryFlags(app, options);
  addGpuFlags(app, options);
  addDecoderFlags(app, options);
  addChoice(app, "--dump",
            "Show what the rules did, how kernels were chosen, the memory "
            "plan, or the IR after each pass",
            {"trace", "strategies", "memory", "ir"})
      ->delimiter(',')
      ->take_all()
      ->each([&](const std::string &kind) { flags.dumps.insert(kind); });
  app.add_option("--dump-dir", flags.dumpDir,
                 "Write dumps to files here, not to standard error")
      ->type_name("DIR")
      ->needs("--dump");
}

static void addRunFlags(CLI::App &app, RunFlags &flags) {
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
  app.add_option("--seed", flags.runtime.seed, "For the random ops");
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

static void addCompile(CLI::App &app, CompileFlags &flags) {
  CLI::App &command = *app.add_subcommand(
      "compile", "Compile a model to native code and a C header");
  CompileOptions &options = flags.options;
  command
      .add_option("-o,--output", options.output,
                  "A .so, .a or .o; the header goes beside it")
      ->required();
  command.add_option("--name", options.name,
                     "The prefix of the symbols; by default the output's stem");
  addChoice(command, "--emit", "Write this text instead",
            {"asm", "llvm", "ptx"})
      ->each([&](const std::string &kind) {
        options.emit = kind == "asm"   ? CompileOptions::Emit::Assembly
                       : kind == "ptx" ? CompileOptions::Emit::Ptx
                                       : CompileOptions::Emit::LLVM;
      });
  addChoice(command, "--check",
            "Write nothing; only look for mistakes in the flags, or also read "
            "the model",
            {"flags", "model"})
      ->each([&](const std::string &depth) {
        options.check = depth == "flags" ? CompileOptions::Check::Options
                                         : CompileOptions::Check::Model;
      });
  command.add_option("--depfile", options.depfile,
                     "List the files that were read, as a Make rule");
  command
      .add_option("--stop-after", options.stopAfter,
                  "Write the IR after this pass instead")
      ->type_name("PASS")
      ->excludes("--emit", "--depfile");
  addCompileFlags(command, flags);
  command.get_option("--report")->excludes("--stop-after");
  command.callback([&] { compileCommand(flags); });
}

static void addRun(CLI::App &app, RunFlags &flags) {
  CLI::App &command = *app.add_subcommand("run", "Run an artifact once");
  addRunFlags(command, flags);
  command
      .add_option("--output-dir", flags.outputDir,
                  "Write output_0.pb or .npy, ... here")
      ->type_name("DIR");
  command
      .add_option("--memory-profile", flags.memoryProfile,
                  "Record the memory that depends on data, for a later compile")
      ->type_name("FILE");
  command.callback([&] { runCommand(flags); });
}

static void addBench(CLI::App &app, BenchFlags &flags) {
  CLI::App &command = *app.add_subcommand(
      "bench", "Time an artifact, on given or random inputs");
  addRunFlags(command, flags.run);
  addAssignments(command, "--dim", "NAME=N",
                 "The size of a free dimension in random inputs; by default 1",
                 [&](const std::string &name, StringRef value) {
                   return parseDimension(value, flags.dims[name]);
                 });
  command
      .add_option("--runs", flags.runs, "By default, as many as take a second")
      ->check(CLI::PositiveNumber);
  CLI::Option *profile = command
                             .add_option("--profile", flags.profileFile,
                                         "Time each kernel; with a file, write "
                                         "that as JSON, which Perfetto opens")
                             ->type_name("[FILE]")
                             ->expected(0, 1);
  command.add_flag("--json", flags.json, "Print one JSON object");
  command.callback([&, profile] {
    flags.profile = profile->count() > 0;
    benchCommand(flags);
  });
}

static void addVerify(CLI::App &app, VerifyFlags &flags) {
  CLI::App &command =
      *app.add_subcommand("verify", "Compile a model and check its results");
  addCompileFlags(command, flags.compile);
  command
      .add_option("--data", flags.data,
                  "A folder with input_N.pb and output_N.pb; without one, -O0 "
                  "is the reference")
      ->type_name("DIR");
  command
      .add_option("--tolerance", flags.tolerance,
                  "The relative L2 error allowed")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  command.callback([&] { verifyCommand(flags); });
}

static void addTune(CLI::App &app, TuneFlags &flags) {
  CLI::App &command = *app.add_subcommand(
      "tune", "Measure which kernels suit a model on this machine");
  command
      .add_option("-o,--output", flags.output,
                  "The tuning file; one that exists is added to")
      ->required();
  command
      .add_option("--time-limit", flags.timeLimit,
                  "Start no round after so many seconds")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  addAssignments(command, "--at", "NAME=N",
                 "The size of a free dimension to measure at; by default 128",
                 [&](const std::string &name, StringRef value) {
                   return parseDimension(value, flags.sizes[name]);
                 });
  command
      .add_option("--data", flags.data,
                  "A folder with input_N.pb, to use instead of random inputs")
      ->type_name("DIR")
      ->excludes("--at");
  addCompileFlags(command, flags.compile);
  for (const char *flag : {"--dump-dir", "--dump", "--report"})
    command.remove_option(command.get_option(flag));
  command.callback([&] { tuneCommand(flags); });
}

static void addInspect(CLI::App &app, CompileOptions &options) {
  CLI::App &command =
      *app.add_subcommand("inspect", "Describe a model or an artifact");
  command.add_option("FILE", options.model, "A model or an artifact")
      ->required();
  addImportFlags(command, options.import);
  command.callback([&] { inspectCommand(options); });
}

static void addEps(CLI::App &app, EpsFlags &flags) {
  CLI::App &command = *app.add_subcommand(
      "eps", "List the execution providers, or describe one");
  command.add_option("NAME", flags.name, "The one to describe");
  command
      .add_option("--ep-file", flags.file,
                  "Include the one that this file defines")
      ->type_name("FILE");
  addPluginFlag(command, flags.plugins);
  command.add_flag("--json", flags.json, "Print JSON");
  command.callback([&] { epsCommand(flags); });
}

static void addOps(CLI::App &app) {
  CLI::App &command =
      *app.add_subcommand("ops", "List the ops, and their limits");
  CLI::Option *json = command.add_flag("--json", "Print JSON");
  command.callback([json] { opsCommand(json->count() > 0); });
}

/// Each line is an error of its own, unless it is indented.
static int fail(Status status, StringRef message) {
  for (StringRef line : llvm::split(message, '\n'))
    if (line.starts_with(" "))
      llvm::errs() << line << '\n';
    else
      spdlog::error("{}", std::string_view(line));
  return llvm::to_underlying(status);
}

static int runCommandLine(int argc, char **argv) {
  CLI::App app("onnxc compiles ONNX models ahead of time to native code.",
               "onnxc");
  app.set_version_flag("--version", "onnxc " ONNXC_VERSION);
  app.footer("Exit status: 0 done; 1 invalid input or a failed run or check; 2 "
             "wrong usage; "
             "3 valid but unsupported; 4 over budget.");
  app.require_subcommand(0, 1);
  CompileFlags compile;
  RunFlags run;
  BenchFlags bench;
  VerifyFlags verify;
  TuneFlags tune;
  CompileOptions inspect;
  EpsFlags eps;
  addCompile(app, compile);
  addRun(app, run);
  addBench(app, bench);
  addVerify(app, verify);
  addTune(app, tune);
  addInspect(app, inspect);
  addEps(app, eps);
  addOps(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    return app.exit(request);
  } catch (const CLI::ParseError &error) {
    return fail(Status::Usage,
                error.what() + std::string("\n  note: --help lists the flags"));
  }
  if (!app.get_subcommands().empty())
    return 0;
  llvm::errs() << app.help();
  return llvm::to_underlying(Status::Usage);
}

/// A crash is still a bug, but a build system gets a status and a user a hint.
static void reportCrashes(const char *program) {
  llvm::sys::PrintStackTraceOnErrorSignal(program);
  llvm::sys::AddSignalHandler(
      [](void *) {
        llvm::errs() << "error: internal error in onnxc; please report it with "
                        "the trace above\n";
        std::_Exit(llvm::to_underlying(Status::Invalid));
      },
      nullptr);
  // A closed pipe or a limit on file size then fails the write that meets it.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

} // namespace onnxc::cli

int main(int argc, char **argv) {
  using namespace onnxc;
  int status = 0;
  try {
    cli::reportCrashes(argv[0]);
    spdlog::set_default_logger(spdlog::stderr_color_st("onnxc"));
    spdlog::set_pattern("%^%l:%$ %v");
    status = cli::runCommandLine(argc, argv);
  } catch (const Error &error) {
    status = cli::fail(error.status, error.what());
  } catch (const std::exception &error) {
    status = cli::fail(Status::Invalid, error.what());
  }
  llvm::outs().flush();
  llvm::outs().clear_error();
  return status;
}
