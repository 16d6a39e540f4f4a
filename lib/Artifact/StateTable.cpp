#include "lib/Artifact/StateTable.h"

#include "lib/Runtime/Program.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Symbols.h"

namespace onnxc {

using graph::InputRole;

static int64_t positionIn(ArrayRef<Size> sizes,
                          const std::optional<Size> &one) {
  const Size *found = llvm::find(sizes, one);
  return found == sizes.end() ? -1 : found - sizes.begin();
}

static Address describeTensors(ConstantData &data, SizeTable &sizes,
                               const plan::Signature &signature) {
  int64_t offset = 0;
  return data.array(signature.states, [&](plan::StateAttr state) {
    int64_t first = offset, second = first + (state.getNumBuffers() - 1) *
                                                 state.getBufferBytes();
    offset = second + state.getBufferBytes();
    Address capacity =
        data.array(state.getBuffer().getShape(), [](const Size &size) {
          return ConstantData::int64(size.constantTerm());
        });
    return data.record(
        "onnxc_state_tensor",
        {{"kind", state.isCache()   ? ONNXC_STATE_CACHE
                  : state.getOnce() ? ONNXC_STATE_WRITTEN_ONCE
                                    : ONNXC_STATE_REPLACED},
         {"offsets", ConstantData::join({ConstantData::int64(first),
                                         ConstantData::int64(second)})},
         {"capacity", capacity},
         {"batch_axis", positionIn(state.getBefore(), signature.batch)},
         {"axis", state.getAxis().value_or(0)},
         {"is_trimmed", state.getTrimmed()},
         {"window", state.getWindow()},
         {"added", sizes(state.getNumAdded())},
         {"most_added", saturate(state.getNumAdded().bounds().hi)}});
  });
}

static Datum describeDerivation(const ConstantData &data,
                                std::optional<InputRole> role) {
  using enum InputRole;
  bool countsNewTokens = role == TotalLength || role == LastPosition;
  return data.record(
      "onnxc_derivation",
      {{"constant", role == LastPosition ? -1 : role == Mask || role == Ones},
       {"per_past", role == Positions || role == PastLength || countsNewTokens},
       {"per_new", countsNewTokens},
       {"per_index", role == Positions},
       {"spans_context", role == Mask}});
}

/// Sequences can share an input that has no batch, but no such output.
static Size partBytesOf(const plan::Signature &signature,
                        const plan::Port &port, bool isInput) {
  ArrayRef<Size> shape = port.type.getShape();
  if (!port.isDirect() || (!isInput && !signature.isShared(product(shape))))
    return ONNXC_INDIVISIBLE;
  if (std::optional<Size> elements = signature.partOf(shape))
    return *elements * byteWidth(port.type.getElementType());
  return isInput && positionIn(symbolsIn(shape), signature.batch) < 0
             ? 0
             : ONNXC_INDIVISIBLE;
}

Datum describeState(ConstantData &data, SizeTable &sizes, func::FuncOp model,
                    const Summary &summary) {
  const plan::Signature &signature = summary.signature;
  bool hasState = !signature.states.empty();
  ArrayRef<Size> dims = hasState ? ArrayRef(signature.dims) : ArrayRef<Size>();
  auto after = [&](const Size &dim) { return sizes(signature.after(dim)); };
  auto isLength = [&](const Size &dim) {
    return ConstantData::int64(signature.after(dim) != dim);
  };
  Shape parts;
  std::vector<Datum> derivations;
  if (hasState) {
    for (const plan::Port &input : signature.inputs) {
      parts.push_back(partBytesOf(signature, input, /*isInput=*/true));
      derivations.push_back(describeDerivation(data, input.role));
    }
    for (const plan::Port &output : signature.outputs)
      parts.push_back(partBytesOf(signature, output, /*isInput=*/false));
  }
  auto orNone = [](std::optional<size_t> position) {
    return position ? static_cast<int64_t>(*position) : -1;
  };
  std::optional<size_t> tokens = signature.tokens();
  return data.record(
      "onnxc_state_layout",
      {{"calls",
        hasState ? data.variable("onnxc_runtime_state_calls") : Address()},
       {"tensors", describeTensors(data, sizes, signature)},
       {"is_length", data.array(dims, isLength)},
       {"sizes_after", data.array(dims, after)},
       {"batch", positionIn(dims, signature.batch)},
       {"runs_in_lockstep", model->hasAttr(plan::lockstepAttr)},
       {"port_parts", sizes.list(parts)},
       {"derivations", data.array(derivations)},
       {"tokens", orNone(tokens)},
       {"logits", orNone(signature.logits())},
       {"takes_single_tokens",
        tokens && signature.inputs[*tokens].role == InputRole::SingleTokens},
       {"model_identity", summary.modelIdentity}});
}

} // namespace onnxc
