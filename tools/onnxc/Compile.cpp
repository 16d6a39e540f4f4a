#include "lib/Artifact/Output.h"
#include "lib/Support/ByteSize.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/xxhash.h"

#include <chrono>
#include <spdlog/spdlog.h>

namespace onnxc::cli {

static void dump(const CompileFlags &flags, const Twine &file,
                 const Twine &heading, StringRef text) {
  if (flags.dumpDir.empty())
    llvm::errs() << heading << text << '\n';
  else
    writeFile((flags.dumpDir + "/" + file).str(), text);
}

/// The dumps that are a file KIND.txt, and the marks of those files.
static constexpr std::pair<StringLiteral, StringLiteral> textDumps[] = {
    {"trace", "^target: EP "},
    {"memory", "^memory on "},
    {"strategies", "\n  takes "}};

std::optional<CompileResult> compileObserved(const CompileFlags &flags,
                                             FileClaims claims) {
  // Dumps are written while the compile goes on, so those with fixed names are
  // claimed before it has written anything.
  auto claim = [&](const Twine &file, StringRef mark) {
    if (!flags.dumpDir.empty())
      claims.writeUnnamed((flags.dumpDir + "/" + file).str(), "--dump-dir",
                          mark);
  };
  for (auto [kind, mark] : textDumps)
    if (flags.dumps.contains(kind.str()))
      claim(kind + ".txt", mark);

  bool showsProgress = llvm::errs().is_displayed() && flags.dumps.empty();
  StringRef clearLine = showsProgress ? "\r\033[K" : "";
  auto finish = llvm::make_scope_exit([&] { llvm::errs() << clearLine; });

  Observer observer;
  observer.onWarning = [&](StringRef message) {
    llvm::errs() << clearLine;
    spdlog::warn("{}", std::string_view(message));
  };
  if (showsProgress)
    observer.onStage = [&](StringRef stage) {
      llvm::errs() << clearLine << stage << "...";
    };
  int count = 0;
  if (flags.dumps.contains("ir"))
    observer.onChange = [&](StringRef pass, ModuleOp module) {
      std::string file = formatv("{0,0+2}-{1}.mlir", count++, pass);
      claim(file, "loc\\(");
      dump(flags, file, "// ----- after " + pass + "\n",
           printWithoutWeights(module));
    };
  if (flags.dumps.contains("ir"))
    observer.onDeviceCode = [&](const cuda::DeviceCode &code) {
      std::string file =
          formatv("cuda-{0:x-16}.ll", llvm::xxh3_64bits(code.ptx));
      claim(file, "^; ModuleID");
      dump(flags, file, "; ----- the GPU's kernels\n", code.ir);
    };
  if (flags.dumps.contains("memory"))
    observer.onMemory = [&](StringRef text) {
      dump(flags, "memory.txt", "", text);
    };
  if (flags.dumps.contains("strategies"))
    observer.onDecisions = [&](ArrayRef<Decision> decisions) {
      dump(flags, "strategies.txt", "", describeDecisions(decisions));
    };
  if (!flags.dumps.contains("trace"))
    return compile(flags.options, observer, claims);

  Trace trace;
  observer.trace = &trace;
  auto dumpTrace = [&] {
    std::string text;
    llvm::raw_string_ostream os(text);
    trace.print(os);
    if (!trace.role.empty())
      dump(flags, "trace.txt", "", text);
  };
  try {
    std::optional<CompileResult> result =
        compile(flags.options, observer, claims);
    dumpTrace();
    return result;
  } catch (const Error &) {
    dumpTrace(); // As far as it got.
    throw;
  }
}

cpu::Machine requireRunnable(const CompileOptions &options) {
  auto machines = cpu::Machine::describeAll(options.triple, options.cpu);
  for (const cpu::Machine &machine : machines)
    if (machine.runsHere())
      return machine;
  wrongUsage("this machine cannot run code for {0}, on {1}", namesOf(machines),
             machines.front().triple);
}

void compileCommand(const CompileFlags &flags) {
  auto start = std::chrono::steady_clock::now();
  std::optional<CompileResult> compiled = compileObserved(flags);
  if (flags.options.check != CompileOptions::Check::None)
    return;
  if (!compiled) {
    llvm::outs() << formatv("{0}: the IR after {1}\n", flags.options.output,
                            flags.options.stopAfter);
    return;
  }
  const CompileResult &result = *compiled;
  std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  llvm::outs() << formatv(
      "{0}: {1} kernel launch{2} for {3}, {4} of weights, {5}{6} ({7:F1} s)\n",
      flags.options.output, result.launches, result.launches == 1 ? "" : "es",
      result.processor, formatByteSize(result.weightBytes),
      result.arenaBytes == ONNXC_UNBOUNDED
          ? "an arena that follows the inputs"
          : "an arena of " + formatByteSize(result.arenaBytes),
      result.budget ? "; " + formatByteSize(result.totalBytes) +
                          " of a budget of " + formatByteSize(*result.budget)
                    : "",
      taken.count());
  if (int64_t count = result.fasterAtLevel4)
    llvm::outs() << formatv(
        "  --accuracy-level 4 would speed up {0} product{1} by quantized "
        "weights, by rounding the activations to 8 bits\n",
        count, count == 1 ? "" : "s");
}

} // namespace onnxc::cli
