// Runs graph ops at compile time, for constant folding.

#pragma once

#include "lib/Support/Parallel.h"
#include "lib/Support/Weights.h"
#include "mlir/IR/BuiltinOps.h"

namespace onnxc {

/// Compiles a module's function in plain form, for a CPU without FMA so that
/// all hosts agree, and runs it in this process. The module is used up.
std::vector<OwnedBytes>
evaluateWithJit(ModuleOp module, ArrayRef<ElementsAttr> arguments, Jobs jobs);

} // namespace onnxc
