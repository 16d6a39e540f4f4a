// What a planned model takes and gives.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc::plan {

struct Port {
  std::string name;
  TensorType type;
  graph::ContainerType container; ///< Null for a tensor.

  /// From the attributes of an argument or a result of a model.
  Port(TensorType type, DictionaryAttr attributes);

  /// Whether kernels use the caller's buffer. Routines convert the other ports:
  /// strings, containers, and outputs whose size depends on data.
  bool isDirect() const;
};

struct Signature {
  explicit Signature(func::FuncOp model);

  SmallVector<Port> inputs, outputs;
  /// The free dimensions, in the order that the inputs first name them.
  Shape dims;
};

} // namespace onnxc::plan
