// What the JSON files that onnxc writes and reads have in common.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/Support/JSON.h"

namespace onnxc {

/// The text may start with a byte order mark. An error speaks of `subject`.
llvm::json::Value parseJson(StringRef text, StringRef subject);

/// Names from a model may be any bytes, and JSON has only UTF-8.
std::string jsonText(StringRef text);

/// Throws if the file is not JSON, or has a later version than `newest`. One
/// that is not an object with a version gives an empty object.
llvm::json::Object readVersionedJson(StringRef path, int64_t newest);

} // namespace onnxc
