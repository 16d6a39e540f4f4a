// Loads the libraries of `--plugin`.

#pragma once

#include "onnxc/plugin.h"

namespace onnxc {

/// Loads the libraries for good, and returns all that they register.
Plugin loadPlugins(ArrayRef<std::string> paths);

} // namespace onnxc
