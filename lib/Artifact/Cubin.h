// Assembles PTX ahead of time, which spares the driver doing so at the first
// load.

#pragma once

#include "targets/CUDA/Target.h"

namespace onnxc {

/// Adds the cubin if `ptxas` is on the PATH. Returns what that printed if it
/// failed.
std::optional<std::string> assemble(cuda::DeviceCode &code);

} // namespace onnxc
