// The bounds that `--state auto` and `--context` give to a model's dimensions.

#pragma once

#include "lib/Import/StateNames.h"
#include "onnxc/options.h"

namespace onnxc {

/// Adds to `options.dims` and `options.shapes`, and changes nothing that they
/// have. `fromEncoder` are the states that only a first run writes.
void boundDimensions(ArrayRef<InputPort> inputs,
                     ArrayRef<std::string> fromEncoder, ImportOptions &options);

} // namespace onnxc
