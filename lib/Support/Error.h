// How the compiler says that it cannot go on.
//
// Code that reads user input throws an Error, which keeps the checks of a file
// reader or an op's lowering to one line each. An exception must not unwind
// through MLIR, so a pass catches it and turns it into a diagnostic.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/IR/Diagnostics.h"
#include "onnxc/error.h"

namespace onnxc {

/// The input breaks a rule.
template <typename... Args>
[[noreturn]] void invalid(const char *format, Args &&...args) {
  throw Error(Status::Invalid, formatv(format, std::forward<Args>(args)...));
}

/// The input is right, and asks for something that onnxc does not implement.
template <typename... Args>
[[noreturn]] void unsupported(const char *format, Args &&...args) {
  throw Error(Status::Unsupported,
              formatv(format, std::forward<Args>(args)...));
}

/// The options contradict each other or the model.
template <typename... Args>
[[noreturn]] void wrongUsage(const char *format, Args &&...args) {
  throw Error(Status::Usage, formatv(format, std::forward<Args>(args)...));
}

/// Starts an error diagnostic that remembers its status.
InFlightDiagnostic report(Location location, Status status);

/// The status given to `report`; Invalid for any other diagnostic.
Status statusOf(Diagnostic &diagnostic);

/// The ONNX nodes that an op came from, as its location records them.
SmallVector<StringRef> nodeNames(Location location);

} // namespace onnxc
