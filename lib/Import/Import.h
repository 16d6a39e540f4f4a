// From an ONNX file to the onnx dialect.

#pragma once

#include "dialects/Onnx/Ops.h"
#include "lib/Import/Metadata.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"
#include "onnxc/options.h"

#include <map>

namespace onnxc {

struct ImportedModel {
  /// Its public function is the graph, and the private ones are the model's.
  OwningOpRef<ModuleOp> module;
  std::map<std::string, int64_t> opsets;
  /// The model's file, and those of its external data.
  std::vector<std::string> files;
  Metadata metadata = {};
  /// What a saved state names it by; zero unless the options ask for a state.
  uint64_t identity = 0;
  /// The output that is the next value of each input of the state.
  std::map<std::string, std::string> statePairs = {};
};

/// Throws if the file is not a well-formed graph. Whether each node is valid
/// and supported is left to the passes, which report on all of them at once.
ImportedModel importModel(MLIRContext &context, StringRef path,
                          const ImportOptions &given);

/// The function by which the standard defines a node with inputs of these
/// types.
OwningOpRef<func::FuncOp> importSchemaBody(onnx::NodeOp node,
                                           ArrayRef<TensorType> inputs);

} // namespace onnxc
