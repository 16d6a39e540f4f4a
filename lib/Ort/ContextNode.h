// ONNX Runtime's EPContext nodes, which hold an artifact or name its file.
// docs/formats.md has their attributes.

#pragma once

#include "lib/Ort/Kernel.h"

namespace onnxc::ort {

bool isOwnContextNode(Ort::ConstNode node);

/// `inputs` and `outputs` are in the order of the artifact's. Unless the
/// settings embed the artifact, it is copied beside the model being written.
Ort::Node writeContextNode(const std::string &name,
                           const cache::Compiled &compiled,
                           const std::vector<std::string> &inputs,
                           const std::vector<std::string> &outputs,
                           StringRef modelPath, const Settings &settings);

std::unique_ptr<Library> loadContextNode(Ort::ConstNode node,
                                         StringRef modelPath,
                                         const Settings &settings);

} // namespace onnxc::ort
