// Finds the flags that would make a model faster, to suggest them to the user.

#pragma once

#include "lib/Compiler/Pipeline.h"
#include "lib/Report/Summary.h"
#include "lib/Support/Parallel.h"

namespace onnxc {

/// Suggests `--flush-denormals` if many packed weights are denormal. Training
/// leaves such weights in channels that it has switched off.
void warnOfDenormalWeights(const Summary &summary, Jobs jobs,
                           const Observer &observer);

/// How many products of a graph `--accuracy-level 4` would make faster.
int64_t countFasterAtLevel4(ModuleOp module, const Environment &environment,
                            const cpu::Machine &machine);
/// Likewise for `--precision bf16`.
int64_t countFasterInBf16(ModuleOp module, const Environment &environment,
                          const cpu::Machine &machine);

/// The nodes that `--keep-f32` could exempt, one for each op.
std::vector<std::string> findRoundedNodes(ModuleOp module);

} // namespace onnxc
