#include "lib/Import/Dataflow.h"

#include "lib/Import/ModelFile.h"
#include "lib/Support/Error.h"

namespace onnxc {

static void addSources(const ::onnx::NodeProto &node,
                       std::vector<std::string> &sources) {
  llvm::append_range(sources, node.input());
  for (const ::onnx::AttributeProto &attribute : node.attribute())
    for (const ::onnx::NodeProto &inner : attribute.g().node())
      addSources(inner, sources);
}

static std::vector<NamedTensor> tensorsOf(const ::onnx::GraphProto &graph) {
  std::vector<NamedTensor> tensors;
  for (const ::onnx::NodeProto &node : graph.node())
    for (const std::string &name : node.output())
      if (!name.empty())
        addSources(
            node,
            tensors.emplace_back(name, node.op_type(), node.name()).sources);
  return tensors;
}

std::vector<NamedTensor> readDataflow(StringRef path) {
  return tensorsOf(readModelFile(path).graph());
}

void exposeTensors(::onnx::GraphProto &graph, ArrayRef<std::string> names) {
  for (const std::string &name : names) {
    auto isNamed = [&](const auto &value) { return value.name() == name; };
    std::vector<NamedTensor> made = tensorsOf(graph);
    if (!llvm::is_contained(
            llvm::map_range(made, std::mem_fn(&NamedTensor::name)), name) &&
        llvm::none_of(graph.input(), isNamed) &&
        llvm::none_of(graph.initializer(), isNamed)) {
      auto node = llvm::find_if(
          made, [&](const NamedTensor &tensor) { return tensor.node == name; });
      wrongUsage("--expose: the main graph has no tensor '{0}'{1}", name,
                 node == made.end()
                     ? ""
                     : "; the node of that name makes '" + node->name + "'");
    }
    if (llvm::none_of(graph.output(), isNamed))
      graph.add_output()->set_name(name);
  }
}

} // namespace onnxc
