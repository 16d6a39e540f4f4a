#include "lib/Import/MergedDecoder.h"

#include <onnx/defs/attr_proto_util.h>

namespace onnxc {

using ::onnx::GraphProto;
using ::onnx::NodeProto;
using ::onnx::TensorProto;

static NodeProto makeNode(const std::string &op, ArrayRef<std::string> inputs,
                          const std::string &output) {
  NodeProto node;
  node.set_op_type(op);
  node.set_name(output);
  node.mutable_input()->Assign(inputs.begin(), inputs.end());
  node.add_output(output);
  return node;
}

/// Null if no node of the graph gives that value.
static NodeProto *producerOf(GraphProto &graph, const std::string &value) {
  for (NodeProto &node : *graph.mutable_node())
    if (llvm::is_contained(node.output(), value))
      return &node;
  return nullptr;
}

static bool isEmptyConstant(const NodeProto &node) {
  return node.op_type() == "Constant" && node.attribute_size() == 1 &&
         llvm::is_contained(node.attribute(0).t().dims(), 0);
}

std::vector<std::string>
passUnchangedState(GraphProto &graph,
                   const std::map<std::string, std::string> &pairs) {
  std::vector<std::string> states;
  for (const auto &[past, present] : pairs) {
    NodeProto *choice = producerOf(graph, present);
    if (!choice || choice->op_type() != "If")
      continue;
    int position = static_cast<int>(llvm::find(choice->output(), present) -
                                    choice->output().begin());
    for (::onnx::AttributeProto &branch : *choice->mutable_attribute()) {
      if (branch.name() != "then_branch" ||
          position >= branch.g().output_size())
        continue;
      std::string given = branch.g().output(position).name();
      NodeProto *node = producerOf(*branch.mutable_g(), given);
      if (node && isEmptyConstant(*node))
        *node = makeNode("Identity", past, given);
      if (node && node->op_type() == "Identity" &&
          llvm::is_contained(node->input(), past))
        states.push_back(past);
    }
  }
  return states;
}

void chooseBranchByCache(GraphProto &graph, const std::string &cache) {
  const std::string flag = "use_cache_branch", count = flag + "/count",
                    scalar = flag + "/scalar", shape = flag + "/shape";
  auto input = std::ranges::find(*graph.mutable_input(), flag,
                                 &::onnx::ValueInfoProto::name);
  if (input == graph.mutable_input()->end() ||
      input->type().tensor_type().elem_type() != TensorProto::BOOL)
    return;
  int rank = input->type().tensor_type().shape().dim_size();
  graph.mutable_input()->erase(input);

  TensorProto &ones = *graph.add_initializer();
  ones.set_name(shape);
  ones.set_data_type(TensorProto::INT64);
  ones.add_dims(rank);
  for (int axis = 0; axis < rank; ++axis)
    ones.add_int64_data(1);
  *graph.add_node() = makeNode("Size", cache, count);
  NodeProto &cast = *graph.add_node() = makeNode("Cast", count, scalar);
  *cast.add_attribute() =
      ::onnx::MakeAttribute("to", int64_t{TensorProto::BOOL});
  *graph.add_node() = makeNode("Reshape", {scalar, shape}, flag);
}

} // namespace onnxc
