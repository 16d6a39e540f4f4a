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
  std::optional<graph::InputRole> role;

  /// From the attributes of an argument or a result of a model.
  Port(TensorType type, DictionaryAttr attributes);

  /// Whether kernels use the caller's buffer. Routines convert the other ports:
  /// strings, containers, tensors with no fixed rank, and outputs whose size
  /// depends on data.
  bool isDirect() const;
  /// Whether it holds the new tokens of a run, along its axis 1.
  bool hasTokens() const;
  /// Whether a run can do without it, always or after its first.
  bool mayBeLeftOut() const { return role && !hasTokens(); }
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

  /// The dimension that counts the sequences of a state, if a run can have one
  /// of them or several.
  std::optional<Size> batch;

  /// Zero if there is no state.
  int64_t maxSequences() const;
  /// Whether a size is the same for all sequences of a run.
  bool isShared(const Size &size) const;
  /// The elements that each sequence has of a row-major tensor of this shape.
  /// None unless they lie together.
  std::optional<Size> partOf(ArrayRef<Size> shape) const;

  /// The positions of the input with the new tokens, and of the output that
  /// scores the next.
  std::optional<size_t> tokens() const;
  std::optional<size_t> logits() const;

  /// What a dimension has become once a run is over.
  Size after(const Size &dim) const;
  int64_t stateBytes() const;
};

} // namespace onnxc::plan
