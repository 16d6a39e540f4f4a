// Names for content: BLAKE3 hashes in hexadecimal.

#pragma once

#include "lib/Support/LLVM.h"

#include <string>

namespace onnxc::cache {

/// Where one part ends and the next begins counts too.
std::string digestOf(ArrayRef<StringRef> parts);

/// Throws if it is not a regular file that can be read.
std::string digestOfFile(StringRef path);

/// The same, but it reads only a file that has changed since the last call.
/// `notes` is the folder in which it remembers digests, if it can write there.
std::string digestOfFile(StringRef path, StringRef notes);

} // namespace onnxc::cache
