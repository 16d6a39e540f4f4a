// What a planned model takes and gives.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc::plan {

struct Port {
  std::string name;
  TensorType type;
};

struct Signature {
  explicit Signature(func::FuncOp model);

  SmallVector<Port> inputs, outputs;
  /// The free dimensions, in the order that the inputs first name them.
  Shape dims;
};

} // namespace onnxc::plan
