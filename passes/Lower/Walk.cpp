#include "passes/Lower/Walk.h"

#include "lib/Support/ElementType.h"
#include "passes/Lower/Node.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

namespace onnxc::lower {

static std::string spell(Attribute value) {
  if (auto text = dyn_cast<StringAttr>(value))
    return text.str();
  if (auto number = dyn_cast<IntegerAttr>(value))
    return std::to_string(number.getInt());
  return formatv("{0}", value);
}

static void checkAttributes(onnx::NodeOp node, onnx::Schema schema,
                            const Rule &rule) {
  for (NamedAttribute given : node.getOptions()) {
    StringRef name = given.getName();
    if (given.getValue() == schema.defaultOf(name, node.getContext()))
      continue;
    auto implements = [&](StringRef entry) {
      auto [known, values] = entry.split('=');
      return known == name &&
             (values.empty() || llvm::is_contained(llvm::split(values, '|'),
                                                   spell(given.getValue())));
    };
    if (llvm::none_of(llvm::split(rule.attributes, ' '), implements))
      unsupported("its attribute {0} = {1} is not implemented", name,
                  spell(given.getValue()));
  }
}

/// Throws for what the graph dialect can say, and no kernel can do yet.
static void checkComputable(Operation *op) {
  using namespace graph;
  for (Type type : op->getResultTypes()) {
    Type element = elementTypeOf(type);
    if (!ElementType::find(element)->isSupported())
      unsupported("the type {0} is not implemented",
                  ElementType::find(element)->name);
    if (isa<ExpOp, LogOp, PowOp, SinOp, CosOp, TanhOp, ErfOp, SigmoidOp,
            ActivateOp, SoftmaxOp>(op) &&
        !element.isF32())
      unsupported("it is not implemented for {0}",
                  ElementType::find(element)->name);
  }
}

Value Walk::lowered(Value value) const {
  if (Value result = values.lookup(value))
    return result;
  throw InputUnknown();
}

graph::Builder Walk::builderAt(Location location) {
  graph::Builder b(location, model.getContext());
  b.setInsertionPointToEnd(current);
  return b;
}

void Walk::bind(Value original, Value result) {
  values[original] = result;
  original.setType(result.getType());
}

void Walk::attempt(Location location, const Twine &subject,
                   function_ref<void()> action) {
  try {
    action();
  } catch (const Error &error) {
    if (lenient && error.status == Status::Unsupported)
      return;
    report(location, error.status) << subject << ": " << error.what();
    ++problems;
  } catch (const InputUnknown &) {
    ++unexamined;
  }
}

void Walk::lowerNode(onnx::NodeOp node, onnx::Schema schema) {
  const Rule &rule = *findRule(node.getOpType());
  checkAttributes(node, schema, rule);

  graph::Builder b = builderAt(node.getLoc());
  SmallVector<Expr> inputs;
  SmallVector<Type> types;
  for (unsigned position : llvm::seq(node.getNumOperands())) {
    Value input = node.findInput(position);
    inputs.push_back(input ? b(lowered(input)) : Expr());
    types.push_back(input ? inputs.back().elementType() : Type());
  }
  schema.checkTypes(types);

  Operation *last = current->empty() ? nullptr : &current->back();
  Node view(node, schema, b, inputs);
  Results results = rule.lower(view);
  for (Operation &made : llvm::make_range(last ? std::next(last->getIterator())
                                               : current->begin(),
                                          current->end()))
    checkComputable(&made);

  for (OpResult output : node.getOutputs()) {
    unsigned position = output.getResultNumber();
    if (position < results.size() && !isa<NoneType>(output.getType()))
      bind(output, results[position]);
    else if (!output.use_empty())
      unsupported("its output '{0}' is not implemented",
                  schema.outputName(position));
  }
}

bool hasLowering(onnx::NodeOp node) {
  return node.getDomain().empty() &&
         (node.getOpType() == "If" || findRule(node.getOpType()));
}

void Walk::replace(onnx::NodeOp node, ValueRange outputs) {
  for (OpResult output : node.getOutputs()) {
    unsigned position = output.getResultNumber();
    if (!output.use_empty() && (position >= outputs.size() ||
                                isa<NoneType>(outputs[position].getType())))
      invalid("its output {0} is used, and is given no value", position);
  }
  for (auto [output, value] : llvm::zip(node.getOutputs(), outputs))
    output.replaceAllUsesWith(value);
  firstVersions.erase(node);
  node.erase();
}

bool Walk::visitNode(onnx::NodeOp node) {
  if (rewrite && rewrite(node))
    return true;
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  if (!schema && node.getDomain().empty())
    unsupported("the standard has no such op in this opset");
  if (schema)
    schema->checkStructure(node);
  if (!schema || !hasLowering(node)) {
    visitBodies(node);
    unsupported("the op is not implemented");
  }
  if (schema->next())
    invalid("it must be converted to the newest opset first");
  if (node.getOpType() == "If")
    return visitIf(node);
  lowerNode(node, *schema);
  return false;
}

bool Walk::visit(Operation *op) {
  std::string name = llvm::join(nodeNames(op->getLoc()), ", ");
  if (auto stored = dyn_cast<onnx::InitializerOp>(op);
      stored && !op->use_empty())
    attempt(op->getLoc(), "initializer '" + name + "'", [&] {
      graph::Builder b = builderAt(op->getLoc());
      bind(stored, storedTensor(b, stored.getValue()));
    });
  auto node = dyn_cast<onnx::NodeOp>(op);
  if (!node)
    return false;

  int64_t version =
      firstVersions.try_emplace(op, node.getVersionAttr().getInt())
          .first->second;
  bool changed = false;
  attempt(op->getLoc(),
          formatv("node '{0}' ({1}, opset {2})", name, node.getQualifiedName(),
                  version),
          [&] { changed = visitNode(node); });
  return changed;
}

void Walk::visitBlock(Block &block, Block &destination) {
  constexpr int maxDepth = 200;
  if (depth == maxDepth)
    unsupported("its subgraphs nest more than {0} deep", maxDepth);
  llvm::SaveAndRestore place(current, &destination);
  llvm::SaveAndRestore deeper(depth, depth + 1);
  for (Operation *op = &block.front(); op;) {
    Operation *before = op->getPrevNode();
    if (!visit(op))
      op = op->getNextNode();
    else
      op = before ? before->getNextNode() : &block.front();
  }
}

void Walk::visitInput(BlockArgument input) {
  auto type = dyn_cast<TensorType>(input.getType());
  if (!type)
    unsupported("only tensors of numbers are implemented");
  const ElementType *element = ElementType::find(type.getElementType());
  if (!element->isSupported())
    unsupported("the type {0} is not implemented", element->name);
  values[input] = input;
}

void Walk::visitOutput(unsigned position, Value output) {
  if (!values.contains(output))
    return;
  auto declared =
      model.getResultAttrOfType<TypeAttr>(position, onnx::declaredTypeAttr);
  Type actual = typeOf(output).getElementType();
  if (declared && declared.getValue() != actual)
    invalid("it is declared as {0}, and computed as {1}",
            ElementType::find(declared.getValue())->name,
            ElementType::find(actual)->name);
}

LogicalResult Walk::run() {
  auto quoted = [](StringAttr name) {
    return "'" + (name ? name.str() : "") + "'";
  };
  for (BlockArgument input : model.getArguments())
    attempt(input.getLoc(),
            "input " + quoted(model.getArgAttrOfType<StringAttr>(
                           input.getArgNumber(), graph::nameAttr)),
            [&] { visitInput(input); });

  Block &body = model.front();
  visitBlock(body, graphOps);

  Operation *outputs = body.getTerminator();
  for (unsigned position : llvm::seq(outputs->getNumOperands()))
    attempt(outputs->getLoc(),
            "output " + quoted(model.getResultAttrOfType<StringAttr>(
                            position, graph::nameAttr)),
            [&] { visitOutput(position, outputs->getOperand(position)); });
  model.setType(FunctionType::get(model.getContext(), body.getArgumentTypes(),
                                  outputs->getOperandTypes()));
  if (problems > 0 && unexamined > 0)
    emitRemark(model.getLoc()) << "of the " << unexamined
                               << " nodes that depend on these, only the ops "
                                  "and attributes were checked";
  return success(problems == 0);
}

void Walk::commit() {
  Block &body = model.front();
  Operation *outputs = body.getTerminator();
  for (OpOperand &output : outputs->getOpOperands()) {
    output.set(lowered(output.get()));
    model.removeResultAttr(output.getOperandNumber(), onnx::declaredTypeAttr);
  }
  while (Operation *last = outputs->getPrevNode())
    last->erase();
  body.getOperations().splice(body.begin(), graphOps.getOperations());
}

} // namespace onnxc::lower
