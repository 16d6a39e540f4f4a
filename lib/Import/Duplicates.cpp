#include "lib/Import/Duplicates.h"

#include "dialects/Onnx/Ops.h"
#include "llvm/ADT/StringSet.h"

namespace onnxc {

namespace {
/// The names of one scope, which it is shown from last to first.
struct LaterNames {
  /// `nameOf` gives nothing for an item that is to stay in any case.
  template <typename List, typename NameOf>
  void dropRedefined(List &items, NameOf nameOf) {
    std::reverse(items.pointer_begin(), items.pointer_end());
    auto end = std::remove_if(items.begin(), items.end(), [&](auto &item) {
      std::optional<std::string> name = nameOf(item);
      if (!name || names.insert(*name).second)
        return false;
      emitWarning(NameLoc::get(StringAttr::get(&context, *name)))
          << what << " is defined twice; the last definition counts";
      return true;
    });
    items.erase(end, items.end());
    std::reverse(items.pointer_begin(), items.pointer_end());
  }

  MLIRContext &context;
  StringRef what;
  llvm::StringSet<> names;
};
} // namespace

void dropRedefinedConstants(::onnx::GraphProto &graph, MLIRContext &context) {
  LaterNames later{context, "an initializer", {}};
  later.dropRedefined(*graph.mutable_node(), [](const ::onnx::NodeProto &node) {
    bool isConstant = node.op_type() == "Constant" && node.domain().empty() &&
                      node.output_size() == 1;
    return isConstant ? std::optional(node.output(0)) : std::nullopt;
  });
  later.dropRedefined(
      *graph.mutable_initializer(),
      [](const ::onnx::TensorProto &tensor) { return tensor.name(); });
}

void dropRedefinedFunctions(::onnx::ModelProto &model, MLIRContext &context) {
  LaterNames{context, "a function", {}}.dropRedefined(
      *model.mutable_functions(), [](const ::onnx::FunctionProto &function) {
        return onnx::functionName(function.domain(), function.name(),
                                  function.overload());
      });
}

} // namespace onnxc
