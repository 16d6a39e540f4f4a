// The part of the walk that goes into subgraphs.

#include "passes/Lower/Node.h"
#include "passes/Lower/Walk.h"

namespace onnxc::lower {

static Block &branchOf(onnx::NodeOp node, StringRef name) {
  Region *branch = node.findSubgraph(name);
  if (!branch)
    unsupported("a subgraph that is passed to a function is not implemented");
  Block &block = branch->front();
  if (block.getNumArguments() != 0 ||
      block.getTerminator()->getNumOperands() != node.getNumResults())
    invalid("its {0} must have no inputs and {1} outputs", name,
            node.getNumResults());
  return block;
}

bool Walk::visitIf(onnx::NodeOp node) {
  Block *branches[] = {&branchOf(node, "then_branch"),
                       &branchOf(node, "else_branch")};
  if (!values.contains(node.getOperand(0)))
    visitBodies(node);
  graph::Builder b = builderAt(node.getLoc());
  Expr condition = b(lowered(node.getOperand(0)));
  if (!condition.elementType().isInteger(1))
    invalid("its condition is not a bool");
  condition = condition.reshape({});

  // The branch that is not taken need not even be valid for these shapes.
  if (std::optional<graph::Number> known = graph::literalValue(condition)) {
    Block &taken = *branches[known == graph::Number(Size(0))];
    node->getBlock()->getOperations().splice(
        node->getIterator(), taken.getOperations(), taken.begin(),
        taken.getTerminator()->getIterator());
    replace(node, llvm::to_vector(taken.getTerminator()->getOperands()));
    return true;
  }

  Region bodies[2];
  for (auto [branch, body] : llvm::zip(branches, bodies))
    visitBlock(*branch, body.emplaceBlock());
  for (auto [branch, body] : llvm::zip(branches, bodies)) {
    auto results =
        llvm::map_to_vector(branch->getTerminator()->getOperands(),
                            [&](Value value) { return lowered(value); });
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&body.front());
    graph::ResultsOp::create(b, results);
  }
  auto typesOf = [](Region &body) {
    return body.front().back().getOperandTypes();
  };
  for (auto [first, second] :
       llvm::zip(typesOf(bodies[0]), typesOf(bodies[1]))) {
    if (graph::elementTypeOf(first) != graph::elementTypeOf(second))
      invalid("its branches give different element types");
    if (first != second)
      unsupported("its branches give the shapes {0} and {1}, and which is "
                  "known only at run time",
                  toString(cast<TensorType>(first).getShape()),
                  toString(cast<TensorType>(second).getShape()));
  }

  auto op = graph::IfOp::create(b, typesOf(bodies[0]), condition);
  for (auto [region, body] : llvm::zip(op->getRegions(), bodies))
    region.takeBody(body);
  for (auto [output, result] : llvm::zip(node.getOutputs(), op.getResults()))
    if (!isa<NoneType>(output.getType()))
      bind(output, result);
  return false;
}

/// The subgraphs of a node that is not lowered are still walked, so that their
/// calls are inlined and their problems listed.
void Walk::visitBodies(onnx::NodeOp node) {
  auto inputType = [&](size_t position) {
    Value input = position < node.getNumOperands()
                      ? values.lookup(node.getOperand(position))
                      : nullptr;
    return input ? typeOf(input) : nullptr;
  };
  // What a Loop carries may change its sizes from trip to trip, but not its
  // rank.
  auto inLoop = [&](size_t position) -> TensorType {
    if (position < 2)
      return TensorType::get(
          {}, IntegerType::get(node.getContext(), position == 0 ? 64 : 1));
    TensorType first = inputType(position);
    if (!first)
      return nullptr;
    Shape shape;
    while (std::ssize(shape) < first.getRank())
      shape.push_back(
          Size::symbol(formatv("carried#{0}", freshDimensions++).str()));
    return TensorType::get(shape, first.getElementType());
  };
  auto inScan = [&](size_t position) -> TensorType {
    TensorType whole = inputType(position);
    int64_t scanned =
        cast<IntegerAttr>(node.getOptions().get("num_scan_inputs")).getInt();
    int64_t index = static_cast<int64_t>(position) - node.getNumOperands() +
                    std::min<int64_t>(scanned, INT32_MAX);
    if (!whole || index < 0)
      return whole;
    auto axes = node.getOptions().getAs<DenseI64ArrayAttr>("scan_input_axes");
    Shape shape(whole.getShape());
    shape.erase(shape.begin() +
                resolveAxis(axes && index < axes.size() ? axes[index] : 0,
                            whole.getRank()));
    return TensorType::get(shape, whole.getElementType());
  };

  std::string op = node.getQualifiedName();
  for (Region &subgraph : node.getSubgraphs()) {
    Block discarded;
    for (BlockArgument argument : subgraph.getArguments())
      if (TensorType type = op == "Loop"   ? inLoop(argument.getArgNumber())
                            : op == "Scan" ? inScan(argument.getArgNumber())
                                           : nullptr)
        bind(argument, discarded.addArgument(type, argument.getLoc()));
    visitBlock(subgraph.front(), discarded);
  }
}

} // namespace onnxc::lower
