// Which ops compile, read off the rules themselves.

#pragma once

#include "dialects/Onnx/Schema.h"

namespace onnxc::lower {

/// Whether a node of this definition is lowered without a function's body.
bool hasLowering(onnx::Schema schema);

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
