// An op that the user has bound to a C function.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// What the file leaves unsaid of an output is as in the first input.
static TensorType outputType(Type declared, ArrayRef<Item> inputs,
                             size_t position) {
  if (auto whole = dyn_cast<TensorType>(declared))
    return whole;
  if (inputs.empty() || !inputs[0])
    invalid(
        "the model does not declare the type and the shape of its output {0}",
        position);
  return TensorType::get(inputs[0].shape(), isa<NoneType>(declared)
                                                ? inputs[0].elementType()
                                                : declared);
}

/// An output whose shape is open comes back as a handle.
Results lowerCustomOp(onnx::NodeOp node, graph::Builder &b, Strings &strings,
                      ArrayRef<Item> inputs) {
  constexpr size_t maxOperands = 1024;
  if (inputs.size() + node.getNumResults() + node.getOptions().size() >
      maxOperands)
    unsupported(
        "a custom op can have at most {0} inputs, outputs and attributes",
        maxOperands);
  auto names = llvm::map_to_vector(node.getOptions(), [](NamedAttribute a) {
    return a.getName().getValue();
  });
  SmallVector<Expr> operands{strings.constant(b, std::ssize(names), names)};
  Shape parameters{std::ssize(inputs), node.getNumResults()};
  for (const Item &input : inputs) {
    if (input.container)
      unsupported("a custom op can take only tensors, not {0}",
                  describeType(input.container));
    parameters.push_back(input ? 1 : 0);
    if (input)
      operands.push_back(input);
  }
  for (NamedAttribute attribute : node.getOptions())
    operands.push_back(storedTensor(b, strings, attribute.getValue()));

  SmallVector<TensorType> declared, types;
  for (auto [position, type] :
       llvm::enumerate(node->getAttrOfType<ArrayAttr>(onnx::declaredTypeAttr)
                           .getAsValueRange<TypeAttr>())) {
    declared.push_back(outputType(type, inputs, position));
    const ElementType *element =
        ElementType::find(declared.back().getElementType());
    if (!element->isSupported())
      unsupported("the type {0} is not implemented", element->name);
    bool isOpen =
        isa<TensorType>(type) && dependsOnData(declared.back().getShape());
    parameters.push_back(isOpen ? element->code : 0);
    types.push_back(isOpen ? TensorType::get({}, b.getI64Type())
                           : declared.back());
  }

  SmallVector<Expr> outputs =
      b.call(Purity::Call, "custom", operands, types, parameters);
  cast<graph::CallOp>(b.getBlock()->back())
      .setFunctionAttr(
          node->getAttrOfType<StringAttr>(onnx::customFunctionAttr));
  Results results;
  for (auto [output, type] : llvm::zip(outputs, declared)) {
    auto sizes = llvm::map_to_vector(type.getShape(), [](const Size &size) {
      return size.asStatic().value_or(ShapedType::kDynamic);
    });
    results.push_back(
        typeOf(output) == type
            ? output
            : unbox(b, output,
                    RankedTensorType::get(sizes, type.getElementType())));
  }
  return results;
}

} // namespace onnxc::lower
