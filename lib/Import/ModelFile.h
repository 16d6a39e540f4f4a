// Reading a model in any of ONNX's serializations.

#pragma once

#include "lib/Import/Metadata.h"
#include "lib/Support/LLVM.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

/// The extension picks the format: `.onnxtxt` is ONNX's own syntax, `.txtpb`
/// and `.json` are protobuf's text forms, and all else is binary. The large
/// tensors of a binary file stay in it, as external data.
::onnx::ModelProto readModelFile(StringRef path);

/// A model in one of the text formats, for a tool that reads only the binary
/// one. There is nothing if it is binary already.
std::optional<std::string> textModelAsBinary(StringRef path);

Metadata metadataOf(const ::onnx::ModelProto &model);

} // namespace onnxc
