#include "lib/Import/State.h"

#include "dialects/Onnx/Ops.h"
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

/// The output that exporters pair with this input; empty if there is none.
static std::string presentFor(StringRef input, ArrayRef<StringRef> outputs) {
  for (StringRef past : {"past_key_values", "past"}) {
    auto [before, after] = input.split(past);
    if (std::string name = (before + "present" + after).str();
        input.contains(past) && llvm::is_contained(outputs, name))
      return name;
  }
  return "";
}

void pairState(func::FuncOp model, const ImportOptions &options) {
  SmallVector<StringRef> inputs = namesOf(model.getArgAttrsAttr()),
                         outputs = namesOf(model.getResAttrsAttr());
  std::map<std::string, std::string> pairs = options.state;
  for (StringRef input :
       options.findsState ? ArrayRef(inputs) : ArrayRef<StringRef>())
    if (std::string output = presentFor(input, outputs); !output.empty())
      pairs.emplace(input, output);
  if (options.findsState && pairs.empty())
    wrongUsage("--state auto: no input has 'past' in its name where an output "
               "has 'present'; pair them with --state INPUT=OUTPUT");

  auto positionOf = [](StringRef name, ArrayRef<StringRef> names,
                       StringRef kind) {
    if (!llvm::is_contained(names, name))
      wrongUsage("--state: the model has no {0} '{1}'; it has: {2}", kind, name,
                 llvm::join(names, ", "));
    return static_cast<unsigned>(llvm::find(names, name) - names.begin());
  };
  for (const auto &[input, output] : pairs) {
    unsigned position = positionOf(output, outputs, "output");
    if (model.getResultAttr(position, graph::stateAttr))
      wrongUsage("--state: the output '{0}' is given twice", output);
    Attribute next = Builder(model).getI64IntegerAttr(position);
    model.setArgAttr(positionOf(input, inputs, "input"), graph::stateAttr,
                     next);
    model.setResultAttr(position, graph::stateAttr, next);
  }
  if (pairs.size() == outputs.size())
    wrongUsage("--state: the model would have no output left");
}

} // namespace onnxc
