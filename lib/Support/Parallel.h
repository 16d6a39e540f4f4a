// Runs independent pieces of a compile on several threads.

#pragma once

#include "lib/Support/LLVM.h"

namespace onnxc {

/// The number of threads that `--jobs` allows; zero stands for all cores.
struct Jobs {
  unsigned limit = 0;

  unsigned count() const;

  /// Calls `task` with each index below `size`, and starts them in order. If
  /// some throw, the exception of the lowest index is thrown again, so the
  /// outcome does not depend on the number of threads.
  void forEach(size_t size, function_ref<void(size_t index)> task) const;
};

} // namespace onnxc
