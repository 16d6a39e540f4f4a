#include "lib/Import/Dataflow.h"

#include "lib/Import/ModelFile.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/DenseSet.h"

namespace onnxc {

using Nodes = google::protobuf::RepeatedPtrField<::onnx::NodeProto>;

/// Its inputs, and what its subgraphs capture.
static SmallVector<StringRef> sourcesOf(const ::onnx::NodeProto &node) {
  auto sources = llvm::to_vector_of<StringRef>(node.input());
  for (const ::onnx::AttributeProto &attribute : node.attribute()) {
    const ::onnx::GraphProto &graph = attribute.g();
    DenseSet<StringRef> own;
    SmallVector<StringRef> used;
    for (const ::onnx::ValueInfoProto &input : graph.input())
      own.insert(input.name());
    for (const ::onnx::TensorProto &tensor : graph.initializer())
      own.insert(tensor.name());
    for (const ::onnx::NodeProto &inner : graph.node()) {
      own.insert_range(inner.output());
      used.append(sourcesOf(inner));
    }
    for (const ::onnx::ValueInfoProto &output : graph.output())
      used.push_back(output.name());
    llvm::copy_if(used, std::back_inserter(sources),
                  [&](StringRef name) { return own.insert(name).second; });
  }
  return sources;
}

/// A depth-first search with a stack of its own, since chains are long.
std::vector<int> dataflowOrder(const Nodes &nodes) {
  DenseMap<StringRef, int> makers;
  for (int position : llvm::seq(nodes.size()))
    for (const std::string &name : nodes[position].output())
      if (!name.empty())
        makers.try_emplace(name, position);

  std::vector<int> order;
  std::vector<bool> isSeen(nodes.size());
  std::vector<std::pair<int, SmallVector<StringRef>>> waiting;
  auto enter = [&](int position) {
    if (!isSeen[position])
      waiting.emplace_back(position, sourcesOf(nodes[position]));
    isSeen[position] = true;
  };
  for (int root : llvm::seq(nodes.size()))
    for (enter(root); !waiting.empty();) {
      auto &[position, sources] = waiting.back();
      if (sources.empty()) {
        order.push_back(position);
        waiting.pop_back();
      } else if (auto maker = makers.find(sources.pop_back_val());
                 maker != makers.end()) {
        enter(maker->second);
      }
    }
  return order;
}

static std::vector<NamedTensor> tensorsOf(const ::onnx::GraphProto &graph) {
  std::vector<NamedTensor> tensors;
  for (int position : dataflowOrder(graph.node())) {
    const ::onnx::NodeProto &node = graph.node(position);
    SmallVector<StringRef> sources = sourcesOf(node);
    for (const std::string &name : node.output())
      if (!name.empty())
        tensors.push_back({name,
                           node.op_type(),
                           node.name(),
                           {sources.begin(), sources.end()}});
  }
  return tensors;
}

std::vector<NamedTensor> readDataflow(StringRef path) {
  return tensorsOf(readModelFile(path).graph());
}

void exposeTensors(::onnx::GraphProto &graph, ArrayRef<std::string> names) {
  if (names.empty())
    return;
  std::vector<NamedTensor> made = tensorsOf(graph);
  for (const std::string &name : names) {
    auto isNamed = [&](const auto &value) { return value.name() == name; };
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
