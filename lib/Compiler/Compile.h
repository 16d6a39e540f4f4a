// The stages of a compile, in order. Each gets only its own group of options.

#pragma once

#include "lib/Artifact/FileClaims.h"
#include "lib/Compiler/Pipeline.h"
#include "onnxc/compiler.h"

namespace onnxc {

/// Does the work of onnxc::compile, for a caller that observes the compiler's
/// own data. `claims` has the caller's files, and gets those of the compile.
std::optional<CompileResult> runStages(const CompileOptions &options,
                                       const Observer &observer,
                                       FileClaims &claims);

} // namespace onnxc
