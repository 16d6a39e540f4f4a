// The last stage of a compile: from a finished plan to the files.

#pragma once

#include "lib/Artifact/FileClaims.h"
#include "lib/Artifact/Platform.h"
#include "lib/Compiler/Pipeline.h"
#include "lib/Report/Summary.h"
#include "lib/Support/Parallel.h"
#include "onnxc/options.h"

namespace onnxc {

/// A finished plan, and what the files say about it.
struct PlannedModel {
  ModuleOp module;
  Summary summary;
  bool hasExternalWeights;
  /// For the report: the model's file, and what the plan gives up for memory.
  std::string fileName;
  std::vector<std::string> tradeoffs;
  /// For the depfile: all that the compile has read.
  std::vector<std::string> sources;
};

/// Throws if the options ask for files that cannot be made for the system.
void checkOutputs(const OutputOptions &options, const Platform &platform);

/// Claims each file that `emitFiles` will write.
void claimOutputs(const OutputOptions &options, const Platform &platform,
                  bool hasExternalWeights, FileClaims &claims);

/// Generates the code, and writes all the files or none. Returns false if it
/// has stopped at the pass of `--stop-after`.
bool emitFiles(PlannedModel &plan, const Targets &targets,
               ArrayRef<cpu::Machine> machines, const Platform &platform,
               const OutputOptions &options, Jobs jobs,
               const Observer &observer);

/// Writes the reports alone, for a plan that is over its budget.
void emitReports(const PlannedModel &plan, ArrayRef<cpu::Machine> machines,
                 const OutputOptions &options, const Observer &observer);

} // namespace onnxc
