#include "dialects/Plan/Signature.h"

namespace onnxc::plan {

Signature::Signature(func::FuncOp model) {
  for (BlockArgument buffer : model.getArguments()) {
    unsigned position = buffer.getArgNumber();
    auto name = model.getArgAttrOfType<StringAttr>(position, graph::nameAttr);
    (model.getArgAttr(position, outputAttr) ? outputs : inputs)
        .push_back({name ? name.str() : "", tensorIn(buffer)});
  }
  for (const Port &input : inputs)
    for (const Size &size : input.type.getShape())
      if (size.asSymbol() && !llvm::is_contained(dims, size))
        dims.push_back(size);
}

} // namespace onnxc::plan
