// Byte counts as people write them.

#pragma once

#include "lib/Support/LLVM.h"

#include <optional>

namespace onnxc {

/// Reads `65536`, `64MiB`, `1.5 GB` or `64m`. A lone prefix is binary.
std::optional<uint64_t> parseByteSize(StringRef text);

/// `512 B`, `97.5 MiB`
std::string formatByteSize(uint64_t bytes);

} // namespace onnxc
