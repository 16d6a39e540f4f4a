// Reading a file, with a message that names what went wrong.

#pragma once

#include "lib/Support/Weights.h"

namespace onnxc {

/// Maps a whole file. Pages that nobody reads cost no memory.
OwnedBytes readFile(StringRef path);

inline StringRef asText(const OwnedBytes &bytes) {
  return {bytes.data.data(), bytes.data.size()};
}

} // namespace onnxc
