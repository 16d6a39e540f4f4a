// Which inputs and outputs of a model are its state.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "onnxc/options.h"

#include <onnx/onnx_pb.h>

namespace onnxc {

/// Before the import: adds to the options the pairs and the bounds that
/// `--state auto` and `--context` stand for, and makes a merged decoder choose
/// its own branch.
void prepareState(::onnx::GraphProto &graph, ImportOptions &options);

/// After it: marks the pairs with `graph.state`, and other inputs with their
/// `graph.role`.
void markState(func::FuncOp model, const ImportOptions &options);

} // namespace onnxc
