// What a planned model takes and gives.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc::plan {

struct Port {
  std::string name;
  TensorType type;
  graph::ContainerType container; ///< Null for a tensor.
  /// Of a tensor whose rank differs between runs; `type` is then its handle.
  UnrankedTensorType unranked;

  /// From the attributes of an argument or a result of a model.
  Port(TensorType type, DictionaryAttr attributes);

  /// Whether kernels use the caller's buffer. Routines convert the other ports:
  /// strings, containers, tensors with no fixed rank, and outputs whose size
  /// depends on data.
  bool isDirect() const;
};

/// A state as its buffer holds it before a run.
Port portOf(StateAttr state);

struct Signature {
  explicit Signature(func::FuncOp model);

  SmallVector<Port> inputs, outputs;
  SmallVector<StateAttr> states;
  /// The free dimensions, in the order that the inputs first name them. Those
  /// of the state alone follow.
  Shape dims;
  size_t inputDimCount = 0;
  /// Dimensions of the inputs that have the name of one in `dims`, and may
  /// differ from it.
  Shape repeatedDims;

  /// What a dimension has become once a run is over.
  Size after(const Size &dim) const;
  int64_t stateBytes() const;
};

} // namespace onnxc::plan
