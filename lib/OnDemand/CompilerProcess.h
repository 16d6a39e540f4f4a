// The `onnxc` that was installed with this library, as a subprocess. Its memory
// goes back to the system when it is done, and its crash is only an error.

#pragma once

#include "lib/Support/LLVM.h"

#include <string>
#include <vector>

namespace onnxc::cache {

/// The program and its library, on which a compile's result depends.
std::vector<std::string> compilerFiles();

/// Runs the compiler with `folder` for its temporary files, and leaves what it
/// prints in `output.txt` and `warnings.txt` there. Throws its errors.
void runCompiler(ArrayRef<std::string> arguments, StringRef folder);

/// The whole of a file, such as one of those.
std::string readWhole(const Twine &path);

} // namespace onnxc::cache
