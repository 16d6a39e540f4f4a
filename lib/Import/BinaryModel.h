// Parses a model in protobuf's binary format, without copying its weights.

#pragma once

#include "lib/Support/LLVM.h"

#include <onnx/onnx_pb.h>
#include <optional>

namespace onnxc {

/// Returns whether `file` is a model. Given the file's own name as `location`,
/// each large tensor refers to its bytes there, as external data does.
bool parseBinaryModel(StringRef file, std::optional<StringRef> location,
                      ::onnx::ModelProto &model);

} // namespace onnxc
