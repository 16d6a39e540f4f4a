// A hash that tells one model from another.

#pragma once

#include "lib/Support/LLVM.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

/// Covers what the model computes: its opsets, nodes and weights, however those
/// are serialized, and not its metadata or the shapes that it declares. Saved
/// states hold the result, so it must stay the same in every release.
uint64_t identifyModel(const ::onnx::ModelProto &model, StringRef path);

} // namespace onnxc
