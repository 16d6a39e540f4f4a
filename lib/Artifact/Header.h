// The C header that goes with an artifact.

#pragma once

#include "lib/Report/Summary.h"

namespace onnxc {

/// It needs no other file: the C interface is copied into it.
std::string generateHeader(StringRef name, const Summary &summary);

/// `text` with an underscore for each run of what a C identifier cannot hold.
std::string identifierPart(StringRef text);

/// A regular expression for the start of such a header.
constexpr StringLiteral headerMark =
    "^/\\* The model '[^']*', compiled by onnxc ";

} // namespace onnxc
