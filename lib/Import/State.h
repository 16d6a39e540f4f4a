// Which inputs of a model are its outputs of the run before.

#pragma once

#include "lib/Import/Import.h"

namespace onnxc {

/// Gives graph::stateAttr to the inputs and the outputs that the options pair.
void pairState(func::FuncOp model, const ImportOptions &options);

} // namespace onnxc
