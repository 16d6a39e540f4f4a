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
  /// Gets each node before it is lowered. If it returns true, it has changed or
  /// replaced the node, and the walk goes afresh over what stands in its place.
  using Rewrite = std::function<bool(onnx::NodeOp)>;

  /// A lenient walk passes over unsupported nodes in silence.
  explicit Walk(func::FuncOp model, Rewrite rewrite = nullptr,
                bool lenient = false)
      : model(model), rewrite(std::move(rewrite)), lenient(lenient) {}

  /// Lowers the model, and gives its values their types. A node that fails is
  /// reported, and the walk goes on with all that does not depend on it.
  LogicalResult run();

  /// What a value that the walk has passed became. Throws InputUnknown.
  Value lowered(Value value) const;

  /// Erases a node. Outputs that it lacks or that are null must be unused.
  void replace(onnx::NodeOp node, ValueRange outputs);

  /// Replaces the model's nodes with the graph ops.
  void commit();

private:
  void visitBlock(Block &block, Block &destination);
  bool visit(Operation *op);
  bool visitNode(onnx::NodeOp node);
  void lowerNode(onnx::NodeOp node, onnx::Schema schema);
  bool visitIf(onnx::NodeOp node);
  void visitBodies(onnx::NodeOp node);
  void visitInput(BlockArgument input);
  void visitOutput(unsigned position, Value output);
  graph::Builder builderAt(Location location);
  void bind(Value original, Value result);
  /// Runs `action`, and reports what it throws as a problem of `subject`.
  void attempt(Location location, const Twine &subject,
               function_ref<void()> action);

  func::FuncOp model;
  Rewrite rewrite;
  bool lenient;

  Block graphOps;
  /// Where graph ops go now, and how many subgraphs deep that is.
  Block *current = nullptr;
  int depth = 0;
  DenseMap<Value, Value> values;
  /// The opset that each node had in the file, for messages.
  DenseMap<Operation *, int64_t> firstVersions;
  int64_t problems = 0, unexamined = 0, freshDimensions = 0;
};

/// Whether a node of the newest opset can be lowered without a function's body.
bool hasLowering(onnx::NodeOp node);

} // namespace onnxc::lower
