// From an ONNX file to the onnx dialect.

#pragma once

#include "lib/Support/Size.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>

namespace onnxc {

struct ImportOptions {
  /// The least and the greatest value of a named dimension.
  std::map<std::string, std::pair<int64_t, int64_t>> dims;
  /// The shape of an input; each dimension is a number or a name.
  std::map<std::string, std::vector<std::string>> shapes;
};

struct ImportedModel {
  /// Its one function is the graph. An input that has an initializer is that
  /// constant, and not an argument.
  OwningOpRef<ModuleOp> module;
  std::map<std::string, int64_t> opsets;
  /// The model's file, and those of its external data.
  std::vector<std::string> files;
};

/// Throws if the file is not a well-formed graph. Whether each node is valid
/// and supported is left to the passes, which report on all of them at once.
ImportedModel importModel(MLIRContext &context, StringRef path,
                          const ImportOptions &options);

} // namespace onnxc
