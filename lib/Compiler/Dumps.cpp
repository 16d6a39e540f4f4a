#include "lib/Compiler/Dumps.h"

#include "lib/Artifact/Output.h"
#include "llvm/Support/xxhash.h"

namespace onnxc {

Dumps::Dumps(const DumpOptions &options, FileClaims &claims,
             std::function<void(StringRef)> print)
    : options(options), claims(claims), print(std::move(print)) {
  // Dumps are written while the compile goes on, so those with fixed names are
  // claimed before it has written anything.
  if (options.trace)
    claim("trace.txt", "^target: EP ");
  if (options.memory)
    claim("memory.txt", "^memory on ");
  if (options.strategies)
    claim("strategies.txt", "\n  takes ");
}

void Dumps::claim(const Twine &file, StringRef mark) {
  if (!options.folder.empty())
    claims.writeUnnamed((options.folder + "/" + file).str(), "--dump-dir",
                        mark);
}

void Dumps::write(const Twine &file, const Twine &heading, StringRef text) {
  if (options.folder.empty())
    print((heading + text).str());
  else
    writeFile((options.folder + "/" + file).str(), text);
}

void Dumps::attachTo(Observer &observer) {
  if (options.ir) {
    observer.onChange = [this](StringRef pass, ModuleOp module) {
      std::string file = formatv("{0,0+2}-{1}.mlir", irDumps++, pass);
      claim(file, "loc\\(");
      write(file, "// ----- after " + pass + "\n", printWithoutWeights(module));
    };
    observer.onDeviceCode = [this](const cuda::DeviceCode &code) {
      std::string file =
          formatv("cuda-{0:x-16}.ll", llvm::xxh3_64bits(code.ptx));
      claim(file, "^; ModuleID");
      write(file, "; ----- the GPU's kernels\n", code.ir);
    };
  }
  if (options.memory)
    observer.onMemory = [this](StringRef text) {
      write("memory.txt", "", text);
    };
  if (options.strategies)
    observer.onDecisions = [this](ArrayRef<Decision> decisions) {
      write("strategies.txt", "", describeDecisions(decisions));
    };
  if (options.trace)
    observer.trace = &trace;
}

void Dumps::finish() {
  if (trace.role.empty()) // No rule has run.
    return;
  std::string text;
  llvm::raw_string_ostream os(text);
  trace.print(os);
  write("trace.txt", "", text);
}

} // namespace onnxc
