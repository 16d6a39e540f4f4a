// `inspect --json`: what a program must know of a model before it compiles it.

#include "lib/Compiler/Setup.h"
#include "lib/Config/JsonFile.h"
#include "lib/Import/Import.h"
#include "lib/Import/ModelFile.h"
#include "mlir/Pass/PassManager.h"
#include "passes/Passes.h"
#include "tools/onnxc/Commands.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

namespace onnxc::cli {

namespace json = llvm::json;

/// As ONNX's specification spells it. It is empty if the file gives none.
static std::string spellDeclared(const ::onnx::TypeProto &type) {
  auto element = [](int32_t code) {
    return StringRef(::onnx::TensorProto::DataType_Name(code)).lower();
  };
  if (type.has_sequence_type())
    return "seq(" + spellDeclared(type.sequence_type().elem_type()) + ")";
  if (type.has_optional_type())
    return "optional(" + spellDeclared(type.optional_type().elem_type()) + ")";
  if (type.has_map_type())
    return formatv("map({0},{1})", element(type.map_type().key_type()),
                   spellDeclared(type.map_type().value_type()));
  int32_t code = type.tensor_type().elem_type();
  return code ? "tensor(" + element(code) + ")" : "";
}

static json::Value describeDeclared(const ::onnx::ValueInfoProto &port) {
  json::Array shape;
  for (const auto &dim : port.type().tensor_type().shape().dim())
    if (dim.has_dim_value() && dim.dim_value() >= 0)
      shape.push_back(dim.dim_value());
    else if (!dim.dim_param().empty())
      shape.push_back(jsonText(dim.dim_param()));
    else
      shape.push_back(nullptr);
  return json::Object{{"name", jsonText(port.name())},
                      {"type", spellDeclared(port.type())},
                      {"shape", port.type().tensor_type().has_shape()
                                    ? json::Value(std::move(shape))
                                    : nullptr}};
}

static json::Array findRefusedNodes(ModuleOp module) {
  json::Array refused;
  ScopedDiagnosticHandler handler(
      module.getContext(), [&](Diagnostic &diagnostic) {
        if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
          return;
        auto nodes =
            llvm::map_to_vector(nodeNames(diagnostic.getLocation()), jsonText);
        refused.push_back(
            json::Object{{"nodes", json::Array(nodes)},
                         {"message", jsonText(diagnostic.str())}});
      });
  Environment environment = environmentFor({});
  PassManager manager(module.getContext());
  manager.enableVerifier(false);
  manager.addPass(createInlineAndConvert(environment));
  std::ignore = manager.run(module);
  return refused;
}

void describeModel(const InspectFlags &flags) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  ImportedModel model = importModel(context, flags.file, flags.import);
  json::Array external;
  for (StringRef file : llvm::drop_begin(model.files))
    external.push_back(jsonText(
        file.drop_front(llvm::sys::path::parent_path(flags.file).size())
            .ltrim('/')));

  ::onnx::ModelProto proto = readModelFile(flags.file);
  llvm::StringSet<> initialized;
  for (const ::onnx::TensorProto &tensor : proto.graph().initializer())
    initialized.insert(tensor.name());
  json::Array inputs, overridable, outputs;
  for (const ::onnx::ValueInfoProto &input : proto.graph().input())
    if (!initialized.contains(input.name()))
      inputs.push_back(describeDeclared(input));
    else if (proto.ir_version() >= 4) // Until then, all had to be listed.
      overridable.push_back(describeDeclared(input));
  for (const ::onnx::ValueInfoProto &output : proto.graph().output())
    outputs.push_back(describeDeclared(output));

  json::Value description =
      json::Object{{"version", 1},
                   {"inputs", std::move(inputs)},
                   {"overridable_initializers", std::move(overridable)},
                   {"outputs", std::move(outputs)},
                   {"external_data", std::move(external)},
                   {"refused", findRefusedNodes(*model.module)}};
  llvm::outs() << formatv("{0:2}\n", description);
}

} // namespace onnxc::cli
