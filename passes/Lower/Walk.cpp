#include "passes/Lower/Walk.h"

#include "lib/Support/ElementType.h"
#include "passes/Lower/Coverage.h"
#include "passes/Lower/Families.h"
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
    auto entries = llvm::split(rule.attributes, ' ');
    auto entry = llvm::find_if(entries, [&](StringRef listed) {
      return listed.split('=').first == name || listed == "*";
    });
    StringRef values = entry == entries.end() ? "" : (*entry).split('=').second;
    if (entry == entries.end() ||
        (!values.empty() && !llvm::is_contained(llvm::split(values, '|'),
                                                spell(given.getValue()))))
      unsupported("its attribute {0} = {1} is not implemented", name,
                  spell(given.getValue()));
  }
}

Item Walk::itemOf(Value value) const {
  if (ofOpenRank.contains(value))
    unsupported("the rank of a value depends on the branch of an If, and must "
                "be known at compile time");
  if (Item result = values.lookup(value))
    return result;
  throw InputUnknown();
}

graph::Builder Walk::builderAt(Location location) {
  graph::Builder b(location, model.getContext());
  b.setInsertionPointToEnd(current);
  return b;
}

void Walk::bind(Value original, Item result) {
  values[original] = result;
  original.setType(typeOf(result));
}

void Walk::forget(Block &block) {
  for (Value argument : block.getArguments())
    values.erase(argument);
  for (Operation &op : block) {
    firstVersions.erase(&op);
    for (Value result : op.getResults()) {
      values.erase(result);
      ofOpenRank.erase(result);
    }
  }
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

/// Many passes follow a view back to its root, so a long chain ends in a copy.
static Expr withShortViews(graph::Builder &b, Expr x) {
  constexpr int maxViews = 32;
  Value source = x;
  for (int count = 0; count < maxViews; ++count) {
    if (!belongsTo<graph::View>(source.getDefiningOp()))
      return x;
    source = source.getDefiningOp()->getOperand(0);
  }
  return b.map(x.shape(), [&](ArrayRef<Expr> at) { return x.read(at); });
}

/// A custom op has no schema. Returns whether the node was replaced instead.
bool Walk::lowerNode(onnx::NodeOp node, std::optional<onnx::Schema> schema) {
  graph::Builder b = builderAt(node.getLoc());
  SmallVector<Item> inputs;
  for (unsigned position : llvm::seq(node.getNumOperands())) {
    Value input = node.findInput(position);
    if (input && !values.contains(input))
      visitBodies(node);
    Item item = !input ? Item()
                : ofOpenRank.contains(input) && ignoresOpenRank(node, position)
                    ? values[input]
                    : itemOf(input);
    inputs.push_back(input ? Item(b(item), item.container) : item);
  }

  std::optional<Results> results;
  if (schema) {
    auto wanted = llvm::map_to_vector(
        node.getOutputs(), [](Value output) { return !output.use_empty(); });
    Node n(*schema, node.getOptions(), b, strings, inputs, wanted);
    const ControlFlow *control = findControlFlow(*schema);
    results = control ? (this->*control->visit)(node, n) : n.lower();
  } else {
    results = lowerCustomOp(node, b, strings, inputs);
  }
  if (!results)
    return true;

  for (OpResult output : node.getOutputs()) {
    unsigned position = output.getResultNumber();
    if (position < results->size() && (*results)[position] &&
        !isa<NoneType>(output.getType())) {
      Item result = (*results)[position];
      checkRank(result.rank());
      Expr tensor = b.withShortSizes(result);
      // A copy would hide which items a container has.
      bind(output, {result.container ? tensor : withShortViews(b, tensor),
                    result.container});
    } else if (schema && !output.use_empty()) {
      unsupported("its output '{0}' is not implemented",
                  schema->outputName(position));
    }
  }
  return false;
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
  if (node->hasAttr(onnx::customFunctionAttr))
    return lowerNode(node, std::nullopt);
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  if (!schema && node.getDomain().empty())
    unsupported("the standard has no such op in this opset");
  if (schema)
    schema->checkStructure(node);
  if (!schema || !hasLowering(*schema)) {
    visitBodies(node);
    unsupported("the op is not implemented{0}",
                schema ? "" : "; --custom-op can bind it to a C function");
  }
  if (node.getDomain().empty() && schema->next())
    invalid("it must be converted to the newest opset first");
  if (const Rule *rule = findRule(*schema).first)
    checkAttributes(node, *schema, *rule);
  return lowerNode(node, schema);
}

bool Walk::visit(Operation *op) {
  std::string name = llvm::join(nodeNames(op->getLoc()), ", ");
  if (auto stored = dyn_cast<onnx::InitializerOp>(op);
      stored && !op->use_empty())
    attempt(op->getLoc(), "initializer '" + name + "'", [&] {
      graph::Builder b = builderAt(op->getLoc());
      bind(stored, storedTensor(b, strings, stored.getValue()));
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
  if (depth > maxNesting)
    unsupported("its subgraphs nest more than {0} deep", maxNesting);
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
    invalid("it has no type");
  auto declared = model.getArgAttrOfType<TypeAttr>(input.getArgNumber(),
                                                   graph::containerAttr);
  auto container =
      declared ? dyn_cast<ContainerType>(declared.getValue()) : nullptr;
  const ElementType *element =
      ElementType::find(innermostElement(container ? Type(container) : type));
  if (!element->isSupported())
    unsupported("the type {0} is not implemented", element->name);
  graph::Builder b(input.getLoc(), model.getContext());
  values[input] = {b(input), container};
}

void Walk::visitOutput(unsigned position, Value output) {
  if (!values.contains(output))
    return;
  auto declared =
      model.getResultAttrOfType<TypeAttr>(position, onnx::declaredTypeAttr);
  Type actual = itemOf(output).kind();
  if (declared && declared.getValue() != actual)
    invalid("it is declared as {0}, and computed as {1}",
            describeType(declared.getValue()), describeType(actual));
  if (isa<ContainerType>(actual))
    model.setResultAttr(position, graph::containerAttr, TypeAttr::get(actual));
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
  SmallVector<DictionaryAttr> described;
  for (OpOperand &output : outputs->getOpOperands()) {
    output.set(lowered(output.get()));
    NamedAttrList attributes(
        model.getResultAttrDict(output.getOperandNumber()));
    attributes.erase(onnx::declaredTypeAttr);
    described.push_back(attributes.getDictionary(model.getContext()));
  }
  model.setAllResultAttrs(described);
  while (Operation *last = outputs->getPrevNode())
    last->erase();
  body.getOperations().splice(body.begin(), graphOps.getOperations());
  if (SmallVector<Attribute> texts = strings.all(); !texts.empty())
    model->setAttr(graph::stringsAttr,
                   ArrayAttr::get(model.getContext(), texts));
}

} // namespace onnxc::lower
