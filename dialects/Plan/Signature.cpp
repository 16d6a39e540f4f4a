#include "dialects/Plan/Signature.h"
#include "lib/Support/ElementType.h"

namespace onnxc::plan {

Port::Port(TensorType type, DictionaryAttr attributes) : type(type) {
  NamedAttrList list(attributes);
  if (auto given = dyn_cast_or_null<StringAttr>(list.get(graph::nameAttr)))
    name = given.str();
  if (auto given = dyn_cast_or_null<TypeAttr>(list.get(graph::containerAttr)))
    container = dyn_cast<graph::ContainerType>(given.getValue());
}

bool Port::isDirect() const {
  return !container && !isString(type.getElementType()) &&
         !dependsOnData(type.getShape());
}

Signature::Signature(func::FuncOp model) {
  for (BlockArgument buffer : model.getArguments()) {
    unsigned position = buffer.getArgNumber();
    (model.getArgAttr(position, outputAttr) ? outputs : inputs)
        .emplace_back(tensorIn(buffer), model.getArgAttrDict(position));
  }
  for (const Port &input : inputs)
    for (const Size &size : input.type.getShape())
      if (size.asSymbol() && !llvm::is_contained(dims, size))
        dims.push_back(size);
}

} // namespace onnxc::plan
