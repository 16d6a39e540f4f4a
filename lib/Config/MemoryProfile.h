// The file of `--memory-profile`.

#pragma once

#include "lib/Support/LLVM.h"

#include <map>
#include <string>

namespace onnxc {

/// For each node, the bytes beyond the plan that it took in a run.
using MemoryProfile = std::map<std::string, int64_t>;

std::string encodeMemoryProfile(const MemoryProfile &bytes);
MemoryProfile readMemoryProfile(StringRef path);
/// A warning about entries that a plan has no use for.
std::string describeStrayEntries(StringRef path, ArrayRef<std::string> names);

} // namespace onnxc
