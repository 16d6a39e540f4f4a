#include "passes/Convert/Functions.h"

#include "lib/Support/Error.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::convert {

static std::string shownName(func::FuncOp function) {
  auto [domain, rest] = function.getName().split(':');
  return (domain + (domain.empty() ? "" : ".") + rest.rtrim(':')).str();
}

/// A depth-first search with a stack of its own, since calls may nest thousands
/// deep.
void checkCalls(ModuleOp module, const SymbolTable &functions) {
  struct Frame {
    func::FuncOp function;
    SmallVector<func::FuncOp> callees = {};
    int64_t nodes = 0;
  };
  constexpr int64_t open = -1;
  DenseMap<Operation *, int64_t> sizes;
  std::vector<Frame> stack;
  auto enter = [&](func::FuncOp function) {
    sizes[function] = open;
    Frame &frame = stack.emplace_back(function);
    function.walk([&](onnx::NodeOp node) {
      ++frame.nodes;
      if (auto callee = functions.lookup<func::FuncOp>(node.getCalleeName()))
        frame.callees.push_back(callee);
    });
  };

  for (auto root : module.getOps<func::FuncOp>()) {
    if (!sizes.contains(root))
      enter(root);
    while (!stack.empty()) {
      Frame &frame = stack.back();
      if (frame.callees.empty()) {
        sizes[frame.function] = std::min(frame.nodes, maxInlinedNodes + 1);
        stack.pop_back();
      } else if (func::FuncOp callee = frame.callees.back();
                 !sizes.contains(callee)) {
        enter(callee);
      } else if (sizes[callee] != open) {
        frame.nodes += sizes[frame.callees.pop_back_val()];
      } else {
        std::string cycle;
        for (const Frame &caller : stack)
          if (!cycle.empty() || caller.function == callee)
            cycle += shownName(caller.function) + " -> ";
        invalid("the model's functions call each other in a cycle: {0}{1}",
                cycle, shownName(callee));
      }
    }
    if (root.isPublic() && sizes[root] > maxInlinedNodes)
      unsupported(
          "inlining the model's functions would give more than {0} nodes",
          maxInlinedNodes);
  }
}

/// `call/node`. A long path loses its middle, or deep calls would take
/// quadratic time.
static Location nested(Location call, Location inner) {
  constexpr size_t end = 80;
  std::string path =
      llvm::join(nodeNames(call), "") + "/" + llvm::join(nodeNames(inner), "");
  if (path.size() > 2 * end + 3)
    path.replace(end, path.size() - 2 * end, "...");
  return NameLoc::get(StringAttr::get(call.getContext(), path));
}

/// Returns the node, which is a new one if it gets a subgraph from the call.
static onnx::NodeOp
resolveReferences(onnx::NodeOp node, onnx::NodeOp call,
                  function_ref<Attribute(StringRef)> defaultOf) {
  NamedAttrList resolved;
  SmallVector<Region *> subgraphs;
  for (NamedAttribute option : node.getOptions()) {
    Attribute value = option.getValue();
    Region *subgraph = node.findSubgraph(option.getName());
    if (auto reference = dyn_cast<onnx::ReferenceAttr>(value)) {
      Attribute given = call.getOptions().get(reference.getTarget());
      value = given ? given : defaultOf(reference.getTarget());
      subgraph = call.findSubgraph(reference.getTarget());
    }
    if (!subgraph &&
        value == onnx::UnreadAttr::get(node.getContext(), onnx::subgraphKind))
      unsupported("a subgraph as the default of a function's attribute is not "
                  "implemented");
    if (value)
      resolved.append(option.getName(), value);
    if (subgraph)
      subgraphs.push_back(subgraph);
  }
  node.setOptionsAttr(resolved.getDictionary(node.getContext()));
  if (subgraphs.size() == node->getNumRegions())
    return node;

  OperationState state(node.getLoc(), node->getName(), node.getOperands(),
                       node.getResultTypes(), node->getAttrs());
  for (Region *subgraph : subgraphs) {
    IRMapping copies;
    subgraph->cloneInto(state.addRegion(), copies);
  }
  return cast<onnx::NodeOp>(OpBuilder(node).create(state));
}

/// Builds the subgraph of the call that a node of a schema's body stands for.
static SmallVector<Value> copySubgraph(onnx::NodeOp standIn,
                                       onnx::NodeOp call) {
  Block &body = call.findSubgraph(standIn.getOpType())->front();
  if (body.getNumArguments() != standIn.getNumOperands() ||
      body.getTerminator()->getNumOperands() != standIn.getNumResults())
    invalid("its {0} must have {1} inputs and {2} outputs", standIn.getOpType(),
            standIn.getNumOperands(), standIn.getNumResults());
  OpBuilder b(standIn);
  IRMapping copies;
  copies.map(body.getArguments(), standIn.getOperands());
  for (Operation &op : body.without_terminator())
    b.clone(op, copies);
  return llvm::map_to_vector(
      body.getTerminator()->getOperands(),
      [&](Value output) { return copies.lookupOrDefault(output); });
}

void inlineCall(onnx::NodeOp call, func::FuncOp function,
                function_ref<Attribute(StringRef)> defaultOf,
                lower::Walk &walk) {
  if (call.getNumOperands() > function.getNumArguments() ||
      call.getNumResults() > function.getNumResults())
    invalid("it has {0} inputs and {1} outputs, and its function {2} and {3}",
            call.getNumOperands(), call.getNumResults(),
            function.getNumArguments(), function.getNumResults());

  ImplicitLocOpBuilder b(call.getLoc(), call);
  IRMapping copies;
  for (BlockArgument parameter : function.getArguments()) {
    unsigned position = parameter.getArgNumber();
    copies.map(parameter, position < call.getNumOperands()
                              ? call.getOperand(position)
                              : onnx::AbsentOp::create(b).getResult());
  }
  // The copy of the function's end keeps track of its outputs.
  SmallVector<onnx::NodeOp> nodes;
  Operation *end = nullptr;
  for (Operation &op : function.front()) {
    end = b.clone(op, copies);
    end->walk([&](Operation *copy) {
      copy->setLoc(nested(call.getLoc(), copy->getLoc()));
      if (auto node = dyn_cast<onnx::NodeOp>(copy))
        nodes.push_back(node);
    });
  }
  auto eraseEnd = llvm::make_scope_exit([&] { end->erase(); });
  for (onnx::NodeOp node : nodes) {
    if (node.getDomain() == onnx::subgraphDomain &&
        call.findSubgraph(node.getOpType()))
      walk.replace(node, copySubgraph(node, call));
    else if (onnx::NodeOp resolved = resolveReferences(node, call, defaultOf);
             resolved != node)
      walk.replace(node, resolved.getResults());
  }
  walk.replace(call, end->getOperands());
}

} // namespace onnxc::convert
