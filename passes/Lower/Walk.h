// The one forward walk over a model, which lowers it and thereby infers it.
//
// There is no separate shape inference to keep in step with the lowerings. A
// pass that needs types or small values while the model is still in the onnx
// dialect lowers each node into a block on the side, and asks there.
//
// Walk.cpp has blocks and plain nodes, Model.cpp the inputs and outputs,
// Branches.cpp has If, Loops.cpp the loops, and Specialize.cpp the nodes whose
// inputs have no fixed rank.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/Lower/KnownDims.h"
#include "passes/Lower/Node.h"
#include "passes/Lower/Problems.h"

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
  void replace(Operation *node, ValueRange outputs);

  /// Replaces the model's nodes with the graph ops.
  void commit();
  /// Instead of that: gives inputs one symbol for the dimensions of one name
  /// that have turned out equal.
  void mergeInputDims();

  /// An op with subgraphs. It gives no results if it has replaced the node.
  struct ControlFlow {
    StringLiteral name;
    std::optional<Results> (Walk::*visit)(onnx::NodeOp, Node &);
    StringLiteral limits, domain = "";
  };
  static const ControlFlow *findControlFlow(onnx::Schema schema);

private:
  /// While it lives, the walk is in a subgraph. What it learns there holds only
  /// there, and is left at the start of the subgraph for the next walk.
  class Scope {
  public:
    Scope(Walk &walk, Block &block, Block &destination);
    ~Scope();

  private:
    Walk &walk;
    Block &block;
    Block *outerDestination;
    KnownDims outerDims;
    size_t outerRefinements;
  };

  /// One of several subgraphs of which a run takes one, once it is lowered.
  struct Arm {
    graph::Builder::Branch code;
    Results results;
    KnownDims dims;
    /// Why no run can take it; empty if one can.
    std::string failure = "";
  };

  //===--- Walk.cpp -------------------------------------------------------===//

  void visitOps(Block &block);
  bool visit(Operation *op);
  bool visitNode(onnx::NodeOp node);
  bool lowerNode(onnx::NodeOp node, std::optional<onnx::Schema> schema);
  void bindOutputs(Operation *node, const Results &results, graph::Builder &b);
  /// An item to build with, in terms of what is known of the dimensions.
  Item use(Value value, graph::Builder &b) const;
  Results outputsOf(Block &block, graph::Builder &b) const;
  void visitBodies(onnx::NodeOp node);

  graph::Builder builderAt(Location location);
  void bind(Value original, const Item &result);
  /// Binds a value anew for the rest of the scope.
  void refine(Value original, const Item &result);
  /// Drops what is known of ops that are about to be erased.
  void forget(Region &region);
  /// Runs `action`, and notes what it throws as a problem of `subject`.
  void attempt(const Subject &subject, function_ref<void()> action);
  Subject subjectOf(onnx::NodeOp node);

  //===--- Model.cpp ------------------------------------------------------===//

  void visitInput(BlockArgument input);
  void visitOutput(unsigned position, Value output);

  //===--- Branches.cpp ---------------------------------------------------===//

  std::optional<Results> visitIf(onnx::NodeOp node, Node &n);
  /// `start` binds the arguments. Problems of the given statuses become the
  /// arm's failure, and stay in the list until the caller drops them.
  std::unique_ptr<Arm> lowerArm(Block &block, ArrayRef<Status> failures,
                                function_ref<void(graph::Builder &)> start);
  /// Leaves of an arm's subgraph only that a run which takes it fails.
  void markFailing(Region &subgraph, StringRef message);
  /// For the only arm that a run can take: builds it in place.
  Results inlineArm(graph::Builder &b, Arm &arm);
  Results joinArms(graph::Builder &b, Expr condition, Arm &ifTrue,
                   Arm &ifFalse);

  //===--- Loops.cpp ------------------------------------------------------===//

  class Body;
  std::optional<Results> visitLoop(onnx::NodeOp node, Node &n);
  std::optional<Results> visitScan(onnx::NodeOp node, Node &n);
  std::optional<Results> visitSequenceMap(onnx::NodeOp node, Node &n);
  std::optional<Results> visitSearch(onnx::NodeOp node, Node &n);

  //===--- Specialize.cpp -------------------------------------------------===//

  /// An input whose rank is open, and must be known to lower the node.
  Value findOpenInput(onnx::NodeOp node) const;
  /// Gives a result of such a node as needs none its rank.
  static Item withRankOfInputs(onnx::NodeOp node, Item result,
                               ArrayRef<Item> inputs);
  void specializeOnRank(onnx::NodeOp node, Value input);
  void specializeOnLength(onnx::NodeOp node, Value list);
  void specialize(onnx::NodeOp node, Value input, bool byLength,
                  ArrayRef<int64_t> cases);
  void visitSpecialized(onnx::SpecializeOp op);
  /// Why the nodes from `next` on would fail if `values` were `items`; empty if
  /// they would not, as far as it looks.
  std::string probe(Operation *next, ValueRange values, ArrayRef<Item> items);
  /// The ranks of `x` that those nodes can take, or all if there is none.
  SmallVector<int64_t> usableRanks(Operation *next, Value value, const Item &x);
  /// For an input that the file gives no rank.
  void narrowInputRank(BlockArgument input);

  func::FuncOp model;
  Rewrite rewrite;
  bool lenient;

  Block graphOps;
  /// Where graph ops go now, and how many subgraphs deep that is.
  Block *current = &graphOps;
  int depth = 0;
  /// How many of the loops around it are being lowered anew.
  int repeating = 0;
  bool isProbing = false;
  DenseMap<Value, Item> values;
  /// What values were before they were refined.
  std::vector<std::pair<Value, Item>> refinements;
  /// The free dimensions of the inputs, and what is known of them here.
  Shape inputDims;
  KnownDims dims{inputDims};
  Strings strings;
  /// The opset that each node had in the file, for messages.
  DenseMap<Operation *, int64_t> firstVersions;
  Problems problems;
  int64_t unexamined = 0;
};

/// Whether a node of this definition is lowered without a function's body.
bool hasLowering(onnx::Schema schema);

/// Whether the result has the shape that all inputs broadcast to.
bool broadcastsInputs(onnx::NodeOp node);

// For the ops with subgraphs.
Region &subgraphOf(onnx::NodeOp node, StringRef name, size_t inputs,
                   size_t outputs);
Expr asCondition(const Item &x);
/// What holds for a value that is one of these two. Null for tensors.
ContainerType commonContainer(ContainerType a, ContainerType b);
/// A tensor in the sizes of `like`, where `dims` shows them to be its own.
Expr inSizesOf(graph::Builder &b, Expr x, ArrayRef<Size> like,
               const KnownDims &dims);

} // namespace onnxc::lower
