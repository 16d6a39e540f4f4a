// Asks libonnx for the function that defines a standard op.

#pragma once

#include "dialects/Onnx/Ops.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

/// Some bodies depend on the node's attributes and on the types of its inputs.
::onnx::FunctionProto buildSchemaBody(onnx::NodeOp node,
                                      ArrayRef<TensorType> inputs);

} // namespace onnxc
