// What a session asks of the provider.

#pragma once

#include "lib/Ort/Api.h"

namespace onnxc::ort {

struct Settings {
  /// Throws if a value is wrong.
  explicit Settings(Ort::ConstSessionOptions options);

  /// For `onnxc compile`.
  std::vector<std::string> flags;
  /// Zero for no limit.
  uint64_t memoryBudget = 0;
  bool maySpin = true, flushesDenormals = false;

  /// Whether the native code in an EPContext model may be loaded.
  bool trustsContext = false;
  bool writesContext = false, embedsContext = false;
  /// The EPContext model that is written or read, if the session names it.
  std::string contextPath;
};

} // namespace onnxc::ort
