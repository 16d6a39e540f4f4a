#include "dialects/Plan/Signature.h"
#include "dialects/Plan/State.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Symbols.h"
#include "llvm/ADT/StringSet.h"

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

Port portOf(StateAttr state) {
  Port port(
      TensorType::get(state.getBefore(), state.getBuffer().getElementType()),
      {});
  port.name = state.getLabel();
  return port;
}

Signature::Signature(func::FuncOp model) : states(statesOf(model)) {
  for (BlockArgument buffer : model.getArguments()) {
    unsigned position = buffer.getArgNumber();
    if (!model.getArgAttr(position, stateBufferAttr))
      (model.getArgAttr(position, outputAttr) ? outputs : inputs)
          .emplace_back(tensorIn(buffer), model.getArgAttrDict(position));
  }
  llvm::StringSet<> seen;
  auto addDims = [&](const Port &port) {
    for (const Size &size : port.type.getShape()) {
      const Size::Atom *symbol = size.asSymbol();
      if (symbol && seen.insert(symbol->name).second)
        (occurrenceOf(symbol->name) > 1 ? repeatedDims : dims).push_back(size);
    }
  };
  llvm::for_each(inputs, addDims);
  inputDimCount = dims.size();
  llvm::for_each(llvm::map_range(states, portOf), addDims);
}

Size Signature::after(const Size &dim) const {
  for (StateAttr state : states)
    for (auto [before, next] : llvm::zip(state.getBefore(), state.getAfter()))
      if (before == dim && next != dim)
        return next;
  return dim;
}

int64_t Signature::stateBytes() const {
  int64_t bytes = 0;
  for (StateAttr state : states)
    bytes += state.getBufferBytes() * state.getNumBuffers();
  return bytes;
}

} // namespace onnxc::plan
