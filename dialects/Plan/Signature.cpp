#include "dialects/Plan/Signature.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Symbols.h"

namespace onnxc::plan {

Port::Port(TensorType type, DictionaryAttr attributes) : type(type) {
  NamedAttrList list(attributes);
  if (auto given = dyn_cast_or_null<StringAttr>(list.get(graph::nameAttr)))
    name = given.str();
  if (auto given = dyn_cast_or_null<TypeAttr>(list.get(graph::containerAttr))) {
    container = dyn_cast<graph::ContainerType>(given.getValue());
    unranked = dyn_cast<UnrankedTensorType>(given.getValue());
  }
}

bool Port::isDirect() const {
  return !container && !unranked && !isString(type.getElementType()) &&
         !dependsOnData(type.getShape());
}

Signature::Signature(func::FuncOp model) {
  for (BlockArgument buffer : model.getArguments()) {
    NamedAttrList attributes(model.getArgAttrDict(buffer.getArgNumber()));
    auto sizes = [&](StringRef name) {
      return dyn_cast_or_null<graph::SizesAttr>(attributes.get(name));
    };
    Port port(tensorIn(buffer), attributes.getDictionary(model.getContext()));
    if (sizes(beforeAttr) && sizes(afterAttr)) {
      port.type = TensorType::get(sizes(beforeAttr).getValue(),
                                  port.type.getElementType());
      state.push_back({port, Shape(sizes(afterAttr).getValue()),
                       cast<BufferType>(buffer.getType()),
                       attributes.get(appendsAttr) != nullptr});
    } else if (state.empty()) {
      (attributes.get(outputAttr) ? outputs : inputs).push_back(port);
    }
  }
  auto addDims = [&](const Port &port) {
    for (const Size &size : port.type.getShape()) {
      if (!size.asSymbol())
        continue;
      Shape &list =
          occurrenceOf(size.asSymbol()->name) > 1 ? repeatedDims : dims;
      if (!llvm::is_contained(list, size))
        list.push_back(size);
    }
  };
  llvm::for_each(inputs, addDims);
  inputDimCount = dims.size();
  llvm::for_each(state, addDims);
}

Size Signature::after(const Size &dim) const {
  for (const KeptTensor &kept : state)
    for (auto [before, next] : llvm::zip(kept.type.getShape(), kept.after))
      if (before == dim && next != dim)
        return next;
  return dim;
}

int64_t Signature::stateBytes() const {
  int64_t bytes = 0;
  for (const KeptTensor &kept : state)
    bytes += kept.roomBytes() * (kept.isAppended ? 1 : 2);
  return bytes;
}

} // namespace onnxc::plan
