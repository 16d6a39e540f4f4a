// Refuses options that are out of range or contradict each other, before any
// work is done. The messages name the flags of the command line.

#pragma once

#include "lib/Artifact/Platform.h"
#include "lib/Compiler/Pipeline.h"
#include "onnxc/options.h"

namespace onnxc {

/// Of `--threads` and `--jobs`.
constexpr int64_t maxThreads = 1024;
/// Far above any memory, and low enough that sums cannot overflow.
constexpr int64_t maxBudgetBytes = int64_t{1} << 60;

/// Reads a size that a dimension may have.
bool parseDimension(StringRef text, int64_t &value);
/// Whether the text is such a size, or the name of a dimension.
bool isDimension(StringRef text);
/// Whether the text is an identifier in C.
bool isIdentifier(StringRef text);

/// Checks each value on its own.
void checkValues(const CompileOptions &options);

/// Checks the options against the targets that they have chosen.
void checkAgainstTargets(const CompileOptions &options, const Targets &targets,
                         const Platform &platform);

} // namespace onnxc
