// The file of `--depfile`.

#pragma once

#include "lib/Support/LLVM.h"

#include <string>

namespace onnxc {

/// One rule with absolute paths, as Make, Ninja and CMake read it. Throws for a
/// path that would be taken for more than a path.
std::string makeRule(StringRef target, ArrayRef<std::string> sources);

} // namespace onnxc
