// What the JSON files that onnxc writes and reads have in common.

#pragma once

#include "lib/Support/LLVM.h"
#include "llvm/Support/JSON.h"

namespace onnxc {

/// The text may start with a byte order mark. An error speaks of `subject`.
llvm::json::Value parseJson(StringRef text, StringRef subject);

/// Names from a model may be any bytes, and JSON has only UTF-8.
std::string jsonText(StringRef text);

/// The value of the key `version`. Throws if that is no number from 1.
int64_t versionNumber(const llvm::json::Value &version, StringRef subject);

/// Throws unless the file is a JSON object with a version up to `newest`.
/// `kind` is what it should be, as in "a tuning file".
llvm::json::Object readVersionedJson(StringRef path, StringRef kind,
                                     int64_t newest);

} // namespace onnxc
