// `--stop-after`: ends a compile after a named pass, with the IR as its output.

#pragma once

#include "lib/Compiler/Pipeline.h"
#include "onnxc/options.h"

namespace onnxc {

/// Throws unless the name is empty, or that of a pass in the longest pipeline
/// that a memory budget could lead to.
void checkStopAfter(StringRef name, const Targets &targets,
                    const Environment &environment, bool optimize);

/// Runs the passes. If one of them is that of `--stop-after`, it stops there,
/// writes the IR to the output, and returns false.
bool runUntilStop(ModuleOp module, Passes passes, const OutputOptions &options,
                  const Observer &observer);

} // namespace onnxc
