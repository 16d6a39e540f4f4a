#include "passes/Lower/Walk.h"

#include "lib/Support/ElementType.h"
#include "passes/Lower/Node.h"
#include "llvm/ADT/StringExtras.h"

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
            SoftmaxOp>(op) &&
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
  b.setInsertionPointToEnd(&graphOps);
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

  Operation *last = graphOps.empty() ? nullptr : &graphOps.back();
  Node view(node, schema, b, inputs);
  Results results = rule.lower(view);
  for (Operation &made : llvm::make_range(last ? std::next(last->getIterator())
                                               : graphOps.begin(),
                                          graphOps.end()))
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

bool Walk::visitNode(onnx::NodeOp node, Rewrite rewrite) {
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  if (!schema && node.getDomain().empty())
    unsupported("the standard has no such op in this opset");
  if (schema)
    schema->checkStructure(node);
  if (!schema || !node.getDomain().empty() || !findRule(node.getOpType()))
    unsupported("the op is not implemented");
  if (rewrite && rewrite(node, *schema))
    return true;
  if (schema->since() !=
      onnx::Schema::find("", node.getOpType(), INT64_MAX)->since())
    invalid("it must be converted to the newest opset first");
  lowerNode(node, *schema);
  return false;
}

bool Walk::visit(Operation *op, Rewrite rewrite) {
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
          [&] { changed = visitNode(node, rewrite); });
  // No op with a subgraph is implemented, but what is in one is still listed.
  for (Region &subgraph : node.getSubgraphs())
    for (Operation &inner : subgraph.front())
      if (auto nested = dyn_cast<onnx::NodeOp>(inner);
          nested && !findRule(nested.getOpType()))
        visit(nested, nullptr);
  return changed;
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

LogicalResult Walk::run(Rewrite rewrite) {
  auto quoted = [](StringAttr name) {
    return "'" + (name ? name.str() : "") + "'";
  };
  for (BlockArgument input : model.getArguments())
    attempt(input.getLoc(),
            "input " + quoted(model.getArgAttrOfType<StringAttr>(
                           input.getArgNumber(), graph::nameAttr)),
            [&] { visitInput(input); });

  Block &body = model.front();
  for (Operation *op = &body.front(); op;) {
    Operation *before = op->getPrevNode();
    if (!visit(op, rewrite))
      op = op->getNextNode();
    else
      op = before ? before->getNextNode() : &body.front();
  }

  Operation *outputs = body.getTerminator();
  for (unsigned position : llvm::seq(outputs->getNumOperands()))
    attempt(outputs->getLoc(),
            "output " + quoted(model.getResultAttrOfType<StringAttr>(
                            position, graph::nameAttr)),
            [&] { visitOutput(position, outputs->getOperand(position)); });
  model.setType(FunctionType::get(model.getContext(), body.getArgumentTypes(),
                                  outputs->getOperandTypes()));
  if (unexamined > 0)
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
