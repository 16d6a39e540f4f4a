// Which inputs of a model are its outputs of the run before.

#pragma once

#include "lib/Support/LLVM.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "onnxc/options.h"

namespace onnxc {

/// Gives graph::stateAttr to the inputs and the outputs that the options pair.
void pairState(func::FuncOp model, const ImportOptions &options);

} // namespace onnxc
