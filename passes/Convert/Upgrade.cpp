#include "lib/Support/Error.h"
#include "passes/Convert/Steps.h"

namespace onnxc::convert {

static int64_t newestOpset() {
  return onnx::Schema::newestOpset("").value_or(0);
}

Attribute Upgrade::take(StringRef name) {
  NamedAttrList options(node.getOptions());
  Attribute value = options.erase(name);
  if (!value)
    return from.defaultOf(name, b.getContext());
  node.setOptionsAttr(options.getDictionary(b.getContext()));
  return value;
}

void Upgrade::set(StringRef name, Attribute value) {
  NamedAttrList options(node.getOptions());
  options.set(name, value);
  node.setOptionsAttr(options.getDictionary(b.getContext()));
}

void Upgrade::setInput(unsigned position, Value value) {
  while (node.getNumOperands() < position)
    node.getInputsMutable().append(onnx::AbsentOp::create(b).getResult());
  if (position < node.getNumOperands())
    node.setOperand(position, value);
  else
    node.getInputsMutable().append(value);
}

void Upgrade::moveToInput(StringRef name, unsigned position) {
  if (Attribute value = take(name))
    setInput(position, constant(value));
}

ArrayRef<Size> Upgrade::inputShape(unsigned position) const {
  return shapeOf(walk.lowered(node->getOperand(position)));
}

Type Upgrade::inputType(unsigned position) const {
  return walk.itemOf(node->getOperand(position)).kind();
}

SmallVector<int64_t> Upgrade::knownIntegers(unsigned position) const {
  auto known = graph::evaluate(walk.lowered(node->getOperand(position)));
  SmallVector<int64_t> integers;
  for (const graph::Number &number :
       known.value_or(SmallVector<graph::Number>())) {
    const auto *size = std::get_if<Size>(&number);
    double value = size ? size->bounds().hi : std::get<double>(number);
    if ((!size || size->isStatic()) && std::abs(value) < maxDimension)
      integers.push_back(static_cast<int64_t>(value));
  }
  if (!known || integers.size() != known->size())
    unsupported("converting it needs the value of its input '{0}'",
                from.inputName(position));
  return integers;
}

Value Upgrade::constant(Attribute numberOrList) {
  DenseElementsAttr value;
  if (auto list = dyn_cast<DenseI64ArrayAttr>(numberOrList))
    value = b.getI64TensorAttr(list);
  else if (auto reals = dyn_cast<DenseF32ArrayAttr>(numberOrList))
    value = DenseElementsAttr::get(
        RankedTensorType::get(reals.size(), b.getF32Type()),
        reals.asArrayRef());
  else
    value = DenseElementsAttr::get(
        RankedTensorType::get({}, cast<TypedAttr>(numberOrList).getType()),
        numberOrList);
  return onnx::InitializerOp::create(b, b.getType<onnx::UnknownType>(), value);
}

Value Upgrade::before(StringRef opType, ValueRange inputs,
                      ArrayRef<NamedAttribute> attributes) {
  return onnx::NodeOp::create(b, b.getType<onnx::UnknownType>(), "", opType,
                              newestOpset(), inputs,
                              b.getDictionaryAttr(attributes),
                              /*overload=*/nullptr, /*subgraphsCount=*/0)
      .getResult(0);
}

void Upgrade::after(unsigned output, StringRef opType, ValueRange moreInputs,
                    ArrayRef<NamedAttribute> attributes) {
  SmallVector<Value> inputs{node.getResult(output)};
  if (inputs.front().use_empty())
    return;
  llvm::append_range(inputs, moreInputs);
  Value result = before(opType, inputs, attributes);
  result.getDefiningOp()->moveAfter(node);
  inputs.front().replaceAllUsesExcept(result, result.getDefiningOp());
}

bool upgradeOnce(onnx::NodeOp node, onnx::Schema from,
                 const lower::Walk &walk) {
  std::optional<onnx::Schema> to = from.next();
  if (!to) {
    node.setVersion(newestOpset());
    return false;
  }

  Upgrade upgrade(node, from, walk);
  upgrade.take("consumed_inputs"); // A hint for memory, gone since opset 6.
  if (Step step = findStep(node.getOpType(), to->since()))
    step(upgrade);
  else
    for (NamedAttribute changed :
         from.defaultsChangedIn(*to, node.getContext()))
      if (!node.getOptions().contains(changed.getName()))
        upgrade.set(changed.getName(), changed.getValue());
  node.setVersion(to->since());

  try {
    onnx::Schema::of(node).value_or(*to).checkStructure(
        node); // The op may be another.
  } catch (const Error &error) {
    unsupported("converting it to opset {0} is not implemented: there, {1}",
                to->since(), error.what());
  }
  return true;
}

} // namespace onnxc::convert
