// What a file defines twice. The standard forbids that; ONNX Runtime takes the
// last definition, and so do these, with a warning.

#pragma once

#include "lib/Support/LLVM.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

/// Of initializers and Constant nodes, which count as later than any of those.
void dropRedefinedConstants(::onnx::GraphProto &graph, MLIRContext &context);

void dropRedefinedFunctions(::onnx::ModelProto &model, MLIRContext &context);

} // namespace onnxc
