// The planning stage of a compile: from an optimized graph to a finished plan
// and its summary.

#pragma once

#include "lib/Artifact/Platform.h"
#include "lib/Compiler/Fit.h"
#include "lib/Import/Import.h"
#include "lib/Report/Summary.h"
#include "onnxc/options.h"

namespace onnxc {

/// Reads the memory profile, if the options name one.
MemoryAccounting accountingFor(const MemoryOptions &options,
                               const Platform &platform);

/// Runs the planning passes. Returns false if it has stopped at the pass of
/// `--stop-after`.
bool planModel(ModuleOp module, const Targets &targets, Environment environment,
               const MemoryTradeoffs &tradeoffs, const OutputOptions &output,
               const Observer &observer);

/// The summary of a model that `planModel` has planned.
Summary summarize(const ImportedModel &model, const Fit &fit,
                  const MemoryAccounting &accounting, const Provider &provider,
                  const Observer &observer);

} // namespace onnxc
