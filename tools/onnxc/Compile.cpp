#include "lib/Driver/Output.h"
#include "lib/Support/ByteSize.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/ScopeExit.h"

#include <chrono>

namespace onnxc::cli {

static std::string printWithoutWeights(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream os(text);
  module.print(os,
               OpPrintingFlags().elideLargeResourceString(0).enableDebugInfo());
  return text;
}

CompileResult compileObserved(const CompileFlags &flags) {
  constexpr StringLiteral clearLine = "\r\033[K";
  bool showsProgress = llvm::errs().is_displayed() && !flags.dumpsIR;
  auto finish = llvm::make_scope_exit([&] {
    if (showsProgress)
      llvm::errs() << clearLine;
  });

  Observer observer;
  if (showsProgress)
    observer.onStage = [&](StringRef stage) {
      llvm::errs() << clearLine << stage << "...";
    };
  int count = 0;
  if (flags.dumpsIR)
    observer.onChange = [&](StringRef pass, ModuleOp module) {
      if (flags.dumpDir.empty())
        llvm::errs() << "// ----- after " << pass << '\n'
                     << printWithoutWeights(module) << '\n';
      else
        writeFile(
            formatv("{0}/{1,0+2}-{2}.mlir", flags.dumpDir, count++, pass).str(),
            printWithoutWeights(module));
    };
  return compile(flags.options, observer);
}

void compileCommand(const CompileFlags &flags) {
  auto start = std::chrono::steady_clock::now();
  CompileResult result = compileObserved(flags);
  std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  llvm::outs() << formatv(
      "{0}: {1} kernel launch{2} for {3}, {4} of weights, {5} ({6:F1} s)\n",
      flags.options.output, result.launches, result.launches == 1 ? "" : "es",
      result.cpu, formatByteSize(result.weightBytes),
      result.activationBytes == ONNXC_UNBOUNDED
          ? "an arena that follows the inputs"
          : "an arena of " + formatByteSize(result.activationBytes),
      taken.count());
}

} // namespace onnxc::cli
