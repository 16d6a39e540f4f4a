// The one forward walk over a model, which lowers it and thereby infers it.
//
// There is no separate shape inference to keep in step with the lowerings. A
// pass that needs types or small values while the model is still in the onnx
// dialect lowers each node into a block on the side, and asks there.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/Lower/Node.h"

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
  Value lowered(Value value) const { return itemOf(value); }
  /// Likewise. It tells the type, and must not be built with.
  Item itemOf(Value value) const;

  /// Erases a node. Outputs that it lacks or that are null must be unused.
  void replace(onnx::NodeOp node, ValueRange outputs);

  /// Replaces the model's nodes with the graph ops.
  void commit();

  /// An op with subgraphs. It gives no results if it has replaced the node.
  struct ControlFlow {
    StringLiteral name;
    std::optional<Results> (Walk::*visit)(onnx::NodeOp, Node &);
    StringLiteral limits;
  };
  static const ControlFlow *findControlFlow(onnx::Schema schema);

private:
  void visitBlock(Block &block, Block &destination);
  bool visit(Operation *op);
  bool visitNode(onnx::NodeOp node);
  bool lowerNode(onnx::NodeOp node, std::optional<onnx::Schema> schema);

  bool ignoresOpenRank(onnx::NodeOp node, unsigned position) const;

  class Body;
  std::optional<Results> visitIf(onnx::NodeOp node, Node &n);
  std::optional<Results> visitLoop(onnx::NodeOp node, Node &n);
  std::optional<Results> visitScan(onnx::NodeOp node, Node &n);
  std::optional<Results> visitSequenceMap(onnx::NodeOp node, Node &n);
  void visitBodies(onnx::NodeOp node);
  Results outputsOf(Block &block, graph::Builder &b);

  void visitInput(BlockArgument input);
  void visitOutput(unsigned position, Value output);
  graph::Builder builderAt(Location location);
  void bind(Value original, Item result);
  /// Drops what is known of a block that is about to be erased.
  void forget(Block &block);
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
  /// How many of the loops around it are being lowered anew.
  int repeating = 0;
  DenseMap<Value, Item> values;
  /// Results of an If that may have fewer leading axes of size one than they
  /// have here. Only a node to which that makes no difference can use one.
  DenseSet<Value> ofOpenRank;
  Strings strings;
  /// The opset that each node had in the file, for messages.
  DenseMap<Operation *, int64_t> firstVersions;
  int64_t problems = 0, unexamined = 0;
};

} // namespace onnxc::lower
