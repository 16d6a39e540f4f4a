// Reading a file, with a message that names what went wrong.

#pragma once

#include "lib/Support/Weights.h"

#include <optional>

namespace onnxc {

/// Maps a whole file. Pages that nobody reads cost no memory. A Git LFS pointer
/// is refused, since it is never what was meant.
OwnedBytes readFile(StringRef path);

inline StringRef asText(const OwnedBytes &bytes) {
  return {bytes.data.data(), bytes.data.size()};
}

inline StringRef withoutByteOrderMark(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

/// What a file is, by how it starts, as in "an HTML page". It is for one that
/// has failed to be read as something else.
std::optional<StringRef> recognize(StringRef file);

/// Whether the brackets of a text nest deeper than its parser may recurse.
bool nestsTooDeeply(StringRef text);

} // namespace onnxc
