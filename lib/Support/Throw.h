// Throws an Error of each status, with a formatted message. It needs nothing
// of MLIR's to be linked.

#pragma once

#include "lib/Support/LLVM.h"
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

} // namespace onnxc
