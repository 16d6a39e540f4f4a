// How a driver call or a kernel fails.

#pragma once

#include "test/StandIn/Ptx/Result.h"
#include "llvm/Support/FormatVariadic.h"

#include <stdexcept>

namespace onnxc::standin {

/// Only a failure that shows a mistake has a description. Those that a correct
/// program can meet, such as a lack of memory, have none and are not printed.
struct Failure : std::runtime_error {
  explicit Failure(CUresult code, const std::string &description = "")
      : runtime_error(description), code(code) {}

  CUresult code;
};

template <typename... Args>
[[noreturn]] void fail(CUresult code, const char *format, const Args &...args) {
  throw Failure(code, llvm::formatv(format, args...).str());
}

/// Fails with CUDA_ERROR_INVALID_VALUE unless `holds`.
template <typename... Args>
void require(bool holds, const char *format, const Args &...args) {
  if (!holds)
    fail(CUDA_ERROR_INVALID_VALUE, format, args...);
}

} // namespace onnxc::standin
