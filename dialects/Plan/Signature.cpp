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
  if (auto given = dyn_cast_or_null<StringAttr>(list.get(graph::roleAttr)))
    role = graph::symbolizeInputRole(given);
}

bool Port::hasTokens() const {
  using enum graph::InputRole;
  return role == Tokens || role == SingleTokens || role == Embeddings;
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

static bool countsSequences(const Signature &signature, const Size &dim) {
  auto [least, most] = dim.bounds();
  auto leads = [&](const Port &input) {
    return input.type.getRank() > 0 && input.type.getShape().front() == dim;
  };
  auto hasItOnce = [&](StateAttr state) {
    return llvm::count(state.getBefore(), dim) == 1;
  };
  return least <= 1 && most <= maxSequences && signature.after(dim) == dim &&
         (llvm::any_of(signature.inputs, leads) ||
          StringRef(dim.asSymbol()->name).contains_insensitive("batch")) &&
         !signature.states.empty() && llvm::all_of(signature.states, hasItOnce);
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
  for (const Size &dim : ArrayRef(dims).take_front(inputDimCount))
    if (!batch && countsSequences(*this, dim))
      batch = dim;
}

int64_t Signature::maxSequences() const {
  return batch ? static_cast<int64_t>(batch->bounds().hi) : !states.empty();
}

/// The inputs that the caller must give have one shape for all sequences.
bool Signature::isShared(const Size &size) const {
  return llvm::all_of(symbolsIn(size), [&](const Size &dim) {
    return dim == batch || llvm::any_of(inputs, [&](const Port &input) {
             return !input.mayBeLeftOut() &&
                    llvm::is_contained(input.type.getShape(), dim);
           });
  });
}

std::optional<Size> Signature::partOf(ArrayRef<Size> shape) const {
  shape = shape.drop_while([](const Size &size) { return size == 1; });
  if (!batch || shape.empty())
    return std::nullopt;
  Size rows = withValue(shape.front(), *batch, 1);
  if (rows * *batch != shape.front() ||
      llvm::is_contained(symbolsIn(shape.drop_front()), *batch))
    return std::nullopt;
  return rows * product(shape.drop_front());
}

std::optional<size_t> Signature::tokens() const {
  const Port *found = llvm::find_if(inputs, std::mem_fn(&Port::hasTokens));
  return found == inputs.end() ? std::nullopt
                               : std::optional(found - inputs.begin());
}

/// They are `[batch, tokens, words]`, perhaps for the last token alone.
std::optional<size_t> Signature::logits() const {
  const Port *named = llvm::find_if(
      outputs, [](const Port &output) { return output.name == "logits"; });
  size_t position = named == outputs.end() ? 0 : named - outputs.begin();
  if (!tokens() || outputs.empty() || !outputs[position].isDirect())
    return std::nullopt;
  TensorType type = outputs[position].type;
  bool fits =
      (type.getRank() == 2 || type.getRank() == 3) &&
      (type.getElementType().isF32() || isHalf(type.getElementType())) &&
      type.getShape().front() == inputs[*tokens()].type.getShape().front() &&
      type.getShape().back().asStatic().value_or(0) > 0;
  return fits ? std::optional(position) : std::nullopt;
}

Size Signature::after(const Size &dim) const {
  for (StateAttr state : states)
    for (auto [before, next] :
         llvm::zip(state.getBefore(), state.getKeptShape()))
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
