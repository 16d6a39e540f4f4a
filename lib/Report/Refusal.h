// Tells the user why a model does not fit its budget, and what would help.

#pragma once

#include "lib/Report/MemoryMap.h"

namespace onnxc {

/// `smallest` is the map of the smallest plan.
std::string describeRefusal(StringRef model, const MemoryMap &smallest,
                            int64_t budget, const MemoryAccounting &accounting);

} // namespace onnxc
