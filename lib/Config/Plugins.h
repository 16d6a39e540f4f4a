// Loads the libraries of `--plugin`.

#pragma once

#include "onnxc/plugin.h"

namespace onnxc {

/// Adds what the library registers. It stays loaded.
void loadPlugin(StringRef path, Plugin &all);

} // namespace onnxc
