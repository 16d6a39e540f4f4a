#include "lib/Import/State.h"

#include "dialects/Onnx/Ops.h"
#include "lib/Import/InputTypes.h"
#include "lib/Import/MergedDecoder.h"
#include "lib/Import/StateBounds.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

static SmallVector<StringRef> namesOf(ArrayAttr ports) {
  if (!ports)
    return {};
  return llvm::map_to_vector(ports, [](Attribute port) {
    return cast<DictionaryAttr>(port)
        .getAs<StringAttr>(graph::nameAttr)
        .getValue();
  });
}

/// The tensors that the caller would give, with the names of their dimensions.
static SmallVector<InputPort> tensorInputs(const ::onnx::GraphProto &graph,
                                           const ImportOptions &options,
                                           MLIRContext &context) {
  ImportOptions unbound = options;
  unbound.bindings.clear();
  InputTypes types(graph, unbound);
  SmallVector<InputPort> inputs;
  for (const ::onnx::ValueInfoProto *input : trueInputs(graph))
    if (!options.bindings.contains(input->name()))
      if (auto [type, container] = types.of(*input, &context); !container)
        inputs.push_back({input->name(), type});
  return inputs;
}

void prepareState(::onnx::GraphProto &graph, ImportOptions &options) {
  // A context of their own, since it keeps the bounds that a symbol first has.
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect>();
  SmallVector<InputPort> inputs = tensorInputs(graph, options, context);
  if (options.findsState) {
    auto names = llvm::map_to_vector(
        inputs, [](const InputPort &input) { return StringRef(input.name); });
    auto outputs = llvm::map_to_vector(graph.output(), [](const auto &output) {
      return StringRef(output.name());
    });
    options.state.merge(pairByNames(names, outputs));
    if (options.state.empty())
      wrongUsage("--state auto: no input has 'past' in its name where an "
                 "output has 'present', and no names are like 'state' and "
                 "'new_state'; pair them with --state INPUT=OUTPUT");
  }

  std::vector<std::string> unchanged = passUnchangedState(graph, options.state);
  const InputPort *cache = llvm::find_if(inputs, [&](const InputPort &input) {
    return options.state.contains(input.name) &&
           !llvm::is_contained(unchanged, input.name) &&
           !asStatic(
               input.type.getShape().drop_front(input.type.getRank() > 0));
  });
  if (options.findsState && cache != inputs.end() &&
      !options.bindings.contains("use_cache_branch"))
    chooseBranchByCache(graph, cache->name);
  boundDimensions(inputs, unchanged, options);
}

void markState(func::FuncOp model, const ImportOptions &options) {
  SmallVector<StringRef> inputs = namesOf(model.getArgAttrsAttr()),
                         outputs = namesOf(model.getResAttrsAttr());
  auto positionOf = [](StringRef name, ArrayRef<StringRef> names,
                       StringRef kind) {
    if (!llvm::is_contained(names, name))
      wrongUsage("--state: the model has no {0} '{1}'; it has: {2}", kind, name,
                 llvm::join(names, ", "));
    return static_cast<unsigned>(llvm::find(names, name) - names.begin());
  };
  for (const auto &[input, output] : options.state) {
    unsigned position = positionOf(output, outputs, "output");
    if (model.getResultAttr(position, graph::stateAttr))
      wrongUsage("--state: the output '{0}' is given twice", output);
    Attribute next = Builder(model).getI64IntegerAttr(position);
    model.setArgAttr(positionOf(input, inputs, "input"), graph::stateAttr,
                     next);
    model.setResultAttr(position, graph::stateAttr, next);
  }
  if (options.state.size() == outputs.size())
    wrongUsage("--state: the model would have no output left");

  SmallVector<InputPort> others;
  for (auto [position, name] : llvm::enumerate(inputs))
    if (!model.getArgAttr(position, graph::stateAttr) &&
        !model.getArgAttr(position, graph::containerAttr))
      others.push_back({name.str(), typeOf(model.getArgument(position))});
  for (const auto &[name, role] : findRoles(others))
    model.setArgAttr(positionOf(name, inputs, "input"), graph::roleAttr,
                     Builder(model).getStringAttr(stringifyInputRole(role)));
}

} // namespace onnxc
