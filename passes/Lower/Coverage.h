// Which ops compile, read off the rules themselves.

#pragma once

#include "dialects/Onnx/Schema.h"

namespace onnxc::lower {

struct Coverage {
  StringRef domain, name;
  /// "lowered", "expanded" from its schema's body, "converted" to a newer op,
  /// or "refused".
  StringRef how;
  StringRef limits;
};

/// Every op that has a schema.
std::vector<Coverage> coverage();

} // namespace onnxc::lower
