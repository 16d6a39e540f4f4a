// The one forward walk over a model, which lowers it and thereby infers it.
//
// There is no separate shape inference to keep in step with the lowerings. A
// pass that needs types or small values while the model is still in the onnx
// dialect lowers each node into a block on the side, and asks there.

#pragma once

#include "dialects/Graph/Builder.h"
#include "dialects/Onnx/Schema.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc::lower {

/// Thrown for a node that cannot be examined because an earlier one failed.
struct InputUnknown : std::exception {};

class Walk {
public:
  explicit Walk(func::FuncOp model) : model(model) {}

  /// Gets each node before it is lowered. If it returns true, it has changed
  /// the node or put others around it, and the walk goes over them afresh.
  using Rewrite = function_ref<bool(onnx::NodeOp, onnx::Schema)>;

  /// Lowers the model, and gives its values their types. A node that fails is
  /// reported, and the walk goes on with all that does not depend on it.
  LogicalResult run(Rewrite rewrite = nullptr);

  /// What a value that the walk has passed became. Throws InputUnknown.
  Value lowered(Value value) const;

  /// Replaces the model's nodes with the graph ops.
  void commit();

private:
  bool visit(Operation *op, Rewrite rewrite);
  bool visitNode(onnx::NodeOp node, Rewrite rewrite);
  void lowerNode(onnx::NodeOp node, onnx::Schema schema);
  void visitInput(BlockArgument input);
  void visitOutput(unsigned position, Value output);
  graph::Builder builderAt(Location location);
  void bind(Value original, Value result);
  /// Runs `action`, and reports what it throws as a problem of `subject`.
  void attempt(Location location, const Twine &subject,
               function_ref<void()> action);

  func::FuncOp model;
  Block graphOps;
  DenseMap<Value, Value> values;
  /// The opset that each node had in the file, for messages.
  DenseMap<Operation *, int64_t> firstVersions;
  int64_t problems = 0, unexamined = 0;
};

} // namespace onnxc::lower
