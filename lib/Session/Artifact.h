// Loads an artifact, for the command line.

#pragma once

#include "lib/Support/LLVM.h"
#include "onnxc/runtime.h"

#include <memory>

namespace onnxc {

class Artifact {
public:
  /// An object or an archive is linked into a temporary library first.
  explicit Artifact(StringRef path);

  /// Whether a file is compiled code, and so not a model.
  static bool isAt(StringRef path);
  /// What this system calls a shared library.
  static std::string libraryName(StringRef stem);

  const onnxc_model &model() const { return *descriptor; }
  ArrayRef<const onnxc_port *> inputs() const {
    return {descriptor->inputs, static_cast<size_t>(descriptor->input_count)};
  }
  ArrayRef<const onnxc_port *> outputs() const {
    return {descriptor->outputs, static_cast<size_t>(descriptor->output_count)};
  }

  ArrayRef<const onnxc_port *> state() const {
    return {descriptor->state, static_cast<size_t>(descriptor->state_count)};
  }

  /// The options, with the path of the weights file if that is not given.
  onnxc_options completed(onnxc_options options) const;
  /// The files that a context with these options reads.
  std::vector<std::string> files(const onnxc_options &options) const;

private:
  std::string ownPath, weightsPath;
  std::shared_ptr<void> library;
  const onnxc_model *descriptor;
};

} // namespace onnxc
