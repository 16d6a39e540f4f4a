// The public entry point: it connects the caller's listener to a compile.

#include "lib/Compiler/Compile.h"
#include "lib/Compiler/Dumps.h"
#include "onnxc/compiler.h"

namespace onnxc {

static std::function<void(StringRef)>
forwardTo(const std::function<void(std::string_view)> &callback) {
  return [&callback](StringRef text) {
    if (callback)
      callback(text);
  };
}

std::optional<CompileResult> compile(const CompileOptions &options,
                                     const Listener &listener) {
  FileClaims claims;
  claims.read(options.output.protectedFiles);
  Observer observer;
  observer.onStage = forwardTo(listener.onStage);
  observer.onWarning = forwardTo(listener.onWarning);
  observer.verifiesEachPass = options.dump.verifiesEachPass;
  Dumps dumps(options.dump, claims, forwardTo(listener.onDump));
  dumps.attachTo(observer);

  std::optional<CompileResult> result;
  try {
    result = runStages(options, observer, claims);
  } catch (const Error &) {
    dumps.finish();
    throw;
  }
  dumps.finish();
  return result;
}

} // namespace onnxc
