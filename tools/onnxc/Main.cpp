// The command line: its subcommands, and its exit statuses.

#include "lib/Compiler/CheckOptions.h"
#include "lib/Support/ByteSize.h"
#include "tools/onnxc/Flags.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace onnxc::cli {

static void addCompile(CLI::App &app, CompileOptions &options) {
  CLI::App &command = *app.add_subcommand(
      "compile", "Compile a model to native code and a C header");
  OutputOptions &output = options.output;
  command
      .add_option("-o,--output", output.file,
                  "A .so, .a or .o, or what --triple has in their place; the "
                  "header goes beside it")
      ->required();
  command.add_option("--name", output.name,
                     "The prefix of the symbols; by default the output's stem");
  addChoice(command, "--emit", "Write this text instead",
            {"asm", "llvm", "ptx"})
      ->each([&](const std::string &kind) {
        output.emit = kind == "asm"   ? OutputOptions::Emit::Assembly
                      : kind == "ptx" ? OutputOptions::Emit::Ptx
                                      : OutputOptions::Emit::LLVM;
      });
  addChoice(command, "--check",
            "Write nothing; only look for mistakes in the flags, or also read "
            "the model",
            {"flags", "model"})
      ->each([&](const std::string &depth) {
        options.check = depth == "flags" ? CompileOptions::Check::Options
                                         : CompileOptions::Check::Model;
      });
  command.add_option("--depfile", output.depfile,
                     "List the files that were read, as a Make rule");
  command
      .add_option("--stop-after", output.stopAfter,
                  "Write the IR after this pass instead")
      ->type_name("PASS")
      ->excludes("--emit", "--depfile");
  addCompileFlags(command, options);
  command.get_option("--report")->excludes("--stop-after");
  command.callback([&] { compileCommand(options); });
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
  for (auto [flag, value, help] :
       {std::tuple("--prompt", &flags.prompt,
                   "For a decoder with state: the tokens of the prompt; by "
                   "default 128"),
        std::tuple("--tokens", &flags.tokens,
                   "The tokens to generate after it; by default 64"),
        std::tuple("--sequences", &flags.sequences,
                   "How many sequences generate at once; by default 1")})
    command.add_option(flag, *value, help)
        ->type_name("N")
        ->check(CLI::Range(int64_t{1}, maxDimension));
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
      .add_option(
          "--data", flags.data,
          "A folder with input_N.pb and output_N.pb; without one, the inputs "
          "are random and -O0 is the reference")
      ->type_name("DIR");
  addChoice(command, "--against",
            "Take the expected outputs from the onnxruntime package of "
            "python3, or of $ONNXC_PYTHON",
            {"onnxruntime"})
      ->excludes("--state", "--last-token", "--expose", "--custom-op")
      ->each([&](const std::string &) { flags.usesOnnxRuntime = true; });
  command
      .add_option(
          "--tolerance", flags.tolerance,
          "The relative L2 error allowed; by default 1e-4, or 1e-2 with a "
          "--precision below f32")
      ->check(CLI::NonNegativeNumber);
  command.callback([&] {
    const std::string &precision = flags.compile.passes.precision;
    if (command.count("--tolerance") == 0 && !precision.empty() &&
        precision != "f32")
      flags.tolerance = 1e-2;
    verifyCommand(flags);
  });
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

static void addInspect(CLI::App &app, InspectFlags &flags) {
  CLI::App &command =
      *app.add_subcommand("inspect", "Describe a model or an artifact");
  command.add_option("FILE", flags.file, "A model or an artifact")->required();
  addImportFlags(command, flags.import);
  command.add_flag("--json", flags.json,
                   "Print a model's declared inputs and outputs, its external "
                   "data and the nodes that do not compile, as JSON");
  command.callback([&] { inspectCommand(flags); });
}

static void addCache(CLI::App &app, CacheFlags &flags) {
  CLI::App &command = *app.add_subcommand(
      "cache", "List, trim or clear the models that programs have compiled");
  command.require_subcommand(0, 1);
  command.add_subcommand("list", "List the entries, which is the default");
  command.add_subcommand("trim", "Remove those that were used longest ago")
      ->callback([&] { flags.trims = true; })
      ->add_option("SIZE")
      ->description("How much may stay; by default the cache's limit")
      ->each([&](const std::string &size) {
        flags.bytes = parseByteSize(size);
        if (!flags.bytes)
          wrongUsage("trim takes a size such as 2GiB, not '{0}'", size);
      });
  command.add_subcommand("clear", "Remove all that no program is using")
      ->callback([&] { flags = {.trims = true, .bytes = 0}; });
  command.callback([&] { cacheCommand(flags); });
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
  CompileOptions compile;
  RunFlags run;
  BenchFlags bench;
  VerifyFlags verify;
  TuneFlags tune;
  InspectFlags inspect;
  CacheFlags cache;
  EpsFlags eps;
  addCompile(app, compile);
  addRun(app, run);
  addBench(app, bench);
  addVerify(app, verify);
  addTune(app, tune);
  addInspect(app, inspect);
  addCache(app, cache);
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
#ifndef _WIN32
  // A closed pipe or a limit on file size then fails the write that meets it.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
#endif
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
  // A reader that has had enough is no failure.
  if (std::error_code error = llvm::outs().error();
      error && error != std::errc::broken_pipe && status == 0)
    status = cli::fail(Status::Invalid,
                       "cannot write to standard output: " + error.message());
  llvm::outs().clear_error();
  return status;
}
