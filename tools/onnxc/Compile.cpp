#include "lib/Compiler/Setup.h"
#include "lib/Support/ByteSize.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

#include <chrono>
#include <spdlog/spdlog.h>

namespace onnxc::cli {

std::optional<CompileResult> compileAndPrint(const CompileOptions &options) {
  const DumpOptions &dump = options.dump;
  bool showsProgress = llvm::errs().is_displayed() && !dump.trace &&
                       !dump.strategies && !dump.memory && !dump.ir;
  StringRef clearLine = showsProgress ? "\r\033[K" : "";
  auto finish = llvm::make_scope_exit([&] { llvm::errs() << clearLine; });

  Listener listener;
  listener.onWarning = [&](std::string_view message) {
    llvm::errs() << clearLine;
    spdlog::warn("{}", message);
  };
  listener.onDump = [](std::string_view text) { llvm::errs() << text << '\n'; };
  if (showsProgress)
    listener.onStage = [&](std::string_view stage) {
      llvm::errs() << clearLine << stage << "...";
    };
  return compile(options, listener);
}

cpu::Machine requireRunnable(const TargetOptions &options) {
  std::unique_ptr<const Platform> platform = Platform::create(options.triple);
  bool isThisSystem = platform->triple == Platform::create("")->triple;
  auto machines = machinesFor(*platform, options.cpu, Provider());
  for (const cpu::Machine &machine : machines)
    if (isThisSystem && machine.runsHere())
      return machine;
  wrongUsage("this machine cannot run code for {0}, on {1}", namesOf(machines),
             machines.front().triple);
}

/// `past.*.key` for `past.11.key`.
static std::string withoutNumbers(StringRef name) {
  std::string pattern;
  for (char c : name)
    if (!llvm::isDigit(c))
      pattern += c;
    else if (!pattern.ends_with('*'))
      pattern += '*';
  return pattern;
}

/// The layers of a model share a line.
static void printState(const CompileResult &result) {
  constexpr StringLiteral kinds[] = {"a cache", "written by the first run",
                                     "replaced by each run"};
  using Line = std::tuple<std::string, std::string, KeptState::Kind, int64_t>;
  llvm::MapVector<Line, SmallVector<const KeptState *>, std::map<Line, size_t>>
      lines;
  for (const KeptState &state : result.states)
    lines[{withoutNumbers(state.input), withoutNumbers(state.output),
           state.kind, state.window}]
        .push_back(&state);
  for (const auto &[line, states] : lines) {
    const auto &[input, output, kind, window] = line;
    llvm::outs() << "  state: "
                 << escaped(states.size() == 1
                                ? states[0]->input + "=" + states[0]->output
                                : formatv("{0}={1}, {2} pairs", input, output,
                                          states.size()))
                 << ", " << kinds[llvm::to_underlying(kind)];
    if (window > 0)
      llvm::outs() << " that keeps the last " << window;
    llvm::outs() << '\n';
  }
  if (!result.optionalInputs.empty())
    llvm::outs() << "  a run may leave out: "
                 << escaped(llvm::join(result.optionalInputs, ", ")) << '\n';
}

void compileCommand(const CompileOptions &options) {
  auto start = std::chrono::steady_clock::now();
  std::optional<CompileResult> compiled = compileAndPrint(options);
  if (options.check != CompileOptions::Check::None)
    return;
  if (!compiled) {
    llvm::outs() << formatv("{0}: the IR after {1}\n", options.output.file,
                            options.output.stopAfter);
    return;
  }
  const CompileResult &result = *compiled;
  std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  llvm::outs() << formatv(
      "{0}: {1} kernel launch{2} for {3}, {4} of weights, {5}{6} ({7:F1} s)\n",
      options.output.file, result.launches, result.launches == 1 ? "" : "es",
      result.processor, formatByteSize(result.weightBytes),
      result.arenaBytes ? "an arena of " + formatByteSize(*result.arenaBytes)
                        : "an arena that follows the inputs",
      result.budget ? "; " + formatByteSize(result.totalBytes) +
                          " of a budget of " + formatByteSize(*result.budget)
                    : "",
      taken.count());
  printState(result);
  if (int64_t count = result.fasterAtLevel4)
    llvm::outs() << formatv(
        "  --accuracy-level 4 would speed up {0} product{1} by quantized "
        "weights, by rounding the activations to 8 bits\n",
        count, count == 1 ? "" : "s");
  if (int64_t count = result.fasterInBf16)
    llvm::outs() << formatv(
        "  --precision bf16 would run {0} product{1} on the CPU's instructions "
        "for it, "
        "with half the weights; `onnxc verify` gives the error\n",
        count, count == 1 ? "" : "s");
}

} // namespace onnxc::cli
