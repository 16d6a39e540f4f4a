// The part of the walk that deals with the model as a whole: its inputs, its
// outputs, and what is left in it for the next pass.

#include "lib/Support/Symbols.h"
#include "passes/Lower/Families.h"
#include "passes/Lower/Walk.h"

namespace onnxc::lower {

bool hasState(Operation *op) {
  while (op && !isa<func::FuncOp>(op))
    op = op->getParentOp();
  return op && llvm::any_of(op->getRegion(0).getArguments(), [](Value input) {
           return nextValueOf(input).has_value();
         });
}

static Shape dimsOfInputs(func::FuncOp model) {
  Shape sizes;
  for (Type type : model.getArgumentTypes())
    if (auto tensor = dyn_cast<TensorType>(type))
      llvm::append_range(sizes, tensor.getShape());
  return symbolsIn(sizes);
}

void Walk::visitInput(BlockArgument input) {
  auto type = dyn_cast<TensorType>(input.getType());
  if (!type)
    invalid("it has no type");
  auto declared = model.getArgAttrOfType<TypeAttr>(input.getArgNumber(),
                                                   graph::containerAttr);
  Type kind = declared ? declared.getValue() : type;
  const ElementType *element = ElementType::find(innermostElement(kind));
  if (!element->isSupported())
    unsupported("the type {0} is not implemented", element->name);
  graph::Builder b = builderAt(input.getLoc());
  values[input] = isa<UnrankedTensorType>(kind)
                      ? unbox(b, b(input), kind)
                      : Item(b(input), dyn_cast<ContainerType>(kind));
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
  if (Item x = itemOf(output); x.container || x.open)
    model.setResultAttr(position, graph::containerAttr,
                        TypeAttr::get(itemTypeOf(x)));
  else
    model.removeResultAttr(
        position, StringAttr::get(model.getContext(), graph::containerAttr));
}

LogicalResult Walk::run() {
  auto nameIn = [](StringAttr name) { return name ? name.str() : ""; };
  auto subjectOfInput = [&](BlockArgument input) -> Subject {
    return {input.getLoc(), "input",
            nameIn(model.getArgAttrOfType<StringAttr>(input.getArgNumber(),
                                                      graph::nameAttr))};
  };
  // A state is laid out by the dimensions that its input has.
  if (!hasState(model))
    inputDims = dimsOfInputs(model);
  for (BlockArgument input : model.getArguments())
    attempt(subjectOfInput(input), [&] { visitInput(input); });
  for (BlockArgument input : model.getArguments())
    if (values.lookup(input).open)
      attempt(subjectOfInput(input), [&] { narrowInputRank(input); });

  Block &body = model.front();
  visitOps(body);

  Operation *outputs = body.getTerminator();
  for (unsigned position : llvm::seq(outputs->getNumOperands()))
    attempt({outputs->getLoc(), "output",
             nameIn(model.getResultAttrOfType<StringAttr>(position,
                                                          graph::nameAttr))},
            [&] { visitOutput(position, outputs->getOperand(position)); });
  model.setType(FunctionType::get(model.getContext(), body.getArgumentTypes(),
                                  outputs->getOperandTypes()));
  problems.report();
  bool hasErrors = problems.hasErrorsSince(0);
  if (hasErrors && unexamined > 0)
    emitRemark(model.getLoc()) << "of the " << unexamined
                               << " nodes that depend on these, only the ops "
                                  "and attributes were checked";
  return success(!hasErrors);
}

void Walk::mergeInputDims() {
  // Each dimension becomes the first of its name that it is known to equal.
  llvm::StringMap<Shape> byName;
  llvm::StringMap<Size> merged;
  for (const Size &dim : inputDims) {
    StringRef name = dim.asSymbol()->name;
    Shape &distinct = byName[firstOccurrence(name)];
    const Size *first = llvm::find_if(distinct, [&](const Size &earlier) {
      return dims.simplify(earlier) == dims.simplify(dim);
    });
    if (first == distinct.end())
      distinct.push_back(dim);
    else
      merged[name] = *first;
  }
  auto merge = [&](const Size &size) {
    return size.substitute([&](const Size::Atom &symbol) {
      auto found = merged.find(symbol.name);
      return found == merged.end() ? toSize(symbol) : found->second;
    });
  };

  // What the names do not say remains to be checked.
  std::vector<KnownDims::Reason> reasons = dims.reasons().vec();
  for (KnownDims::Reason &reason : reasons) {
    reason.lhs = merge(reason.lhs);
    reason.rhs = merge(reason.rhs);
  }
  std::erase_if(reasons, [](const KnownDims::Reason &reason) {
    return reason.lhs == reason.rhs;
  });
  addChecks(OpBuilder::atBlockBegin(&model.front()), reasons);

  if (merged.empty())
    return;
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](TensorType type) {
    Shape shape = llvm::map_to_vector(type.getShape(), merge);
    return TensorType::get(shape, type.getElementType());
  });
  replacer.addReplacement([&](graph::SizeAttr size) {
    return graph::SizeAttr::get(size.getContext(), merge(size.getValue()));
  });
  replacer.recursivelyReplaceElementsIn(model, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

void Walk::commit() {
  Block &body = model.front();
  Operation *outputs = body.getTerminator();
  SmallVector<DictionaryAttr> described;
  for (OpOperand &output : outputs->getOpOperands()) {
    graph::Builder b = builderAt(output.get().getLoc());
    Item x = itemOf(output.get()).in(b);
    output.set(x.open ? box(b, x) : x);
    NamedAttrList attributes(
        model.getResultAttrDict(output.getOperandNumber()));
    attributes.erase(onnx::declaredTypeAttr);
    described.push_back(attributes.getDictionary(model.getContext()));
  }
  model.setAllResultAttrs(described);
  model.setType(FunctionType::get(model.getContext(), body.getArgumentTypes(),
                                  outputs->getOperandTypes()));
  while (Operation *last = outputs->getPrevNode())
    last->erase();
  body.getOperations().splice(body.begin(), graphOps.getOperations());
  if (SmallVector<Attribute> texts = strings.all(); !texts.empty())
    model->setAttr(graph::stringsAttr,
                   ArrayAttr::get(model.getContext(), texts));
}

} // namespace onnxc::lower
