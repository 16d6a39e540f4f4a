// Nodes that ONNX's checker refuses, and that ONNX Runtime runs.

#pragma once

#include "dialects/Onnx/Schema.h"

namespace onnxc::convert {

/// Gives a node the valid form of what ONNX Runtime takes it to mean, and warns
/// of each thing that was wrong with it.
void repair(onnx::NodeOp node);

/// Whether this is a definition that only ONNX Runtime has, such as that of an
/// experimental op which the standard removed.
bool isRetired(onnx::Schema schema);

} // namespace onnxc::convert
