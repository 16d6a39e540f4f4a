#include "passes/Convert/Functions.h"

#include "lib/Support/Error.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc::convert {

/// A few functions that each call the next twice would otherwise never finish.
constexpr int64_t maxInlinedNodes = 5'000'000;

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

static void resolveReferences(onnx::NodeOp node, onnx::NodeOp call,
                              function_ref<Attribute(StringRef)> defaultOf) {
  NamedAttrList resolved;
  for (NamedAttribute option : node.getOptions()) {
    Attribute value = option.getValue();
    if (auto reference = dyn_cast<onnx::ReferenceAttr>(value)) {
      Attribute given = call.getOptions().get(reference.getTarget());
      value = given ? given : defaultOf(reference.getTarget());
    }
    if (value)
      resolved.append(option.getName(), value);
  }
  node.setOptionsAttr(resolved.getDictionary(node.getContext()));
}

void inlineCall(onnx::NodeOp call, func::FuncOp function,
                function_ref<Attribute(StringRef)> defaultOf,
                lower::Walk &walk) {
  if (call.getNumOperands() > function.getNumArguments() ||
      call.getNumResults() > function.getNumResults())
    invalid("it has {0} inputs and {1} outputs, and its function {2} and {3}",
            call.getNumOperands(), call.getNumResults(),
            function.getNumArguments(), function.getNumResults());
  if (!call.getSubgraphs().empty())
    unsupported("a subgraph that is passed to a function is not implemented");

  ImplicitLocOpBuilder b(call.getLoc(), call);
  IRMapping copies;
  for (BlockArgument parameter : function.getArguments()) {
    unsigned position = parameter.getArgNumber();
    copies.map(parameter, position < call.getNumOperands()
                              ? call.getOperand(position)
                              : onnx::AbsentOp::create(b).getResult());
  }
  for (Operation &op : function.front().without_terminator())
    b.clone(op, copies)->walk([&](Operation *copy) {
      copy->setLoc(nested(call.getLoc(), copy->getLoc()));
      if (auto node = dyn_cast<onnx::NodeOp>(copy))
        resolveReferences(node, call, defaultOf);
    });
  walk.replace(call, llvm::map_to_vector(
                         function.front().getTerminator()->getOperands(),
                         [&](Value output) { return copies.lookup(output); }));
}

} // namespace onnxc::convert
