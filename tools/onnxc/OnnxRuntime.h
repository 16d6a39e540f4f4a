// An installed ONNX Runtime, as the reference of `verify`.

#pragma once

#include "tools/onnxc/Commands.h"

namespace onnxc::cli {

/// The onnxruntime package of a Python, which runs in a process of its own.
class OnnxRuntime {
public:
  /// Throws if there is none.
  OnnxRuntime();

  /// What the model of `options` gives for the artifact's outputs, on its CPU
  /// provider and with no optimization.
  std::vector<HostValue> run(const CompileOptions &options,
                             const Artifact &artifact,
                             ArrayRef<HostValue> inputs) const;

  /// With its version.
  const std::string &name() const { return label; }

private:
  std::string python, label;
};

} // namespace onnxc::cli
