#include "passes/Convert/Repair.h"

namespace onnxc::convert {

bool isRetired(onnx::Schema schema) {
  // No op of the standard is deprecated from the start.
  return schema.since() == 1 && schema.isDeprecated();
}

static void warnIfRetired(onnx::NodeOp node, onnx::Schema schema) {
  if (!isRetired(schema))
    return;
  InFlightDiagnostic warning = emitWarning(node.getLoc());
  warning << "the standard has no " << schema.name();
  if (std::optional<onnx::Schema> standard = schema.next())
    warning << " before opset " << standard->since();
  warning << "; ONNX Runtime's definition is used";
}

/// ONNX Runtime makes an initializer of a Constant, whatever its opset.
static void allowAnyConstant(onnx::NodeOp node) {
  constexpr int64_t allForms = 12;
  if (node.getQualifiedName() != "Constant" ||
      node.getVersionAttr().getInt() >= allForms ||
      node.getOptions().contains("value") ||
      node.getOptions().contains("sparse_value"))
    return;
  emitWarning(node.getLoc())
      << "a Constant has an attribute of a later opset; it is read as there";
  node.setVersion(allForms);
}

static void repairWindow(onnx::NodeOp node, NamedAttrList &options) {
  for (StringRef name : {"auto_pad", "dilations", "strides"}) {
    auto text = dyn_cast_or_null<StringAttr>(options.get(name));
    auto list = dyn_cast_or_null<DenseI64ArrayAttr>(options.get(name));
    if ((text && text.empty()) || (list && list.empty())) {
      emitWarning(node.getLoc())
          << "the attribute '" << name << "' is empty; its default is used";
      options.erase(name);
    }
  }

  auto mode = dyn_cast_or_null<StringAttr>(options.get("auto_pad"));
  auto pads = dyn_cast_or_null<DenseI64ArrayAttr>(options.get("pads"));
  if (node.getOpType().ends_with("Pool") && mode && mode != "NOTSET" && pads &&
      llvm::any_of(pads.asArrayRef(), [](int64_t pad) { return pad != 0; })) {
    emitWarning(node.getLoc())
        << "a pooling op has both auto_pad and pads; auto_pad decides";
    options.erase("pads");
  }
}

void repair(onnx::NodeOp node) {
  std::optional<onnx::Schema> schema = onnx::Schema::of(node);
  if (!schema)
    return;
  warnIfRetired(node, *schema);
  allowAnyConstant(node);

  NamedAttrList options;
  // The standard leaves names that start so to the notes of tools.
  for (NamedAttribute given : node.getOptions())
    if (!given.getName().getValue().starts_with("__"))
      options.push_back(given);
  if (schema->defaultOf("auto_pad", node.getContext()))
    repairWindow(node, options);
  if (options.getAttrs().size() < node.getOptions().size())
    node.setOptionsAttr(options.getDictionary(node.getContext()));
}

} // namespace onnxc::convert
