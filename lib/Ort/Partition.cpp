#include "lib/Ort/Partition.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

#include <map>

namespace onnxc::ort {

/// The ids of nodes.
using NodeSet = llvm::DenseSet<size_t>;

Boundary boundaryOf(const Group &group) {
  NodeSet members;
  for (Ort::ConstNode node : group)
    members.insert(node.GetId());
  Boundary boundary;
  llvm::StringSet<> known;
  for (Ort::ConstNode node : group) {
    for (Ort::ConstValueInfo operand : operandsOf(node))
      if (known.insert(operand.GetName()).second)
        (operand.IsConstantInitializer() ? boundary.constants : boundary.inputs)
            .push_back(operand);
    for (Ort::ConstValueInfo result : resultsOf(node)) {
      known.insert(result.GetName());
      if (result.IsGraphOutput() ||
          llvm::any_of(result.GetConsumers(), [&](const auto &use) {
            return !members.contains(use.node.GetId());
          }))
        boundary.outputs.push_back(result);
    }
  }
  return boundary;
}

/// A node's stage is how often a path to it has left the taken nodes. No path
/// leaves one stage and comes back to it, so each can be fused.
static std::vector<Group> groupByStage(const Group &nodes,
                                       const NodeSet &left) {
  DenseMap<size_t, unsigned> stages;
  NodeSet constant;
  for (Ort::ConstNode node : nodes) {
    unsigned stage = 0;
    bool isLeft = left.contains(node.GetId()), isConstant = !isLeft;
    for (Ort::ConstValueInfo operand : operandsOf(node)) {
      Ort::ConstNode producer = operand.GetProducerNode().node;
      isConstant &= producer ? constant.contains(producer.GetId())
                             : operand.IsConstantInitializer();
      if (producer)
        stage = std::max<unsigned>(
            stage, stages.lookup(producer.GetId()) +
                       (isLeft && !left.contains(producer.GetId())));
    }
    stages[node.GetId()] = stage;
    if (isConstant)
      constant.insert(node.GetId());
  }

  // What prepares weights, as DequantizeLinear does, goes with its first user.
  for (Ort::ConstNode node : llvm::reverse(nodes)) {
    if (!constant.contains(node.GetId()))
      continue;
    SmallVector<unsigned> latest;
    for (Ort::ConstValueInfo result : resultsOf(node))
      for (const auto &use : result.GetConsumers())
        latest.push_back(stages.lookup(use.node.GetId()) -
                         left.contains(use.node.GetId()));
    if (!latest.empty())
      stages[node.GetId()] = *llvm::min_element(latest);
  }

  std::map<unsigned, Group> groups;
  for (Ort::ConstNode node : nodes)
    if (!left.contains(node.GetId()))
      groups[stages[node.GetId()]].push_back(node);
  std::vector<Group> ordered;
  for (Group &group : llvm::make_second_range(groups))
    ordered.push_back(std::move(group));
  return ordered;
}

static bool hasOnlySelfContainedGraphs(Ort::ConstNode node) {
  return llvm::all_of(node.GetSubgraphs(), [](const auto &named) {
    return isSelfContained(named.sub_graph);
  });
}

bool isSelfContained(Ort::ConstGraph graph) {
  auto isCaptured = [](Ort::ConstValueInfo value) {
    return value.IsFromOuterScope() && !value.IsConstantInitializer();
  };
  return llvm::all_of(graph.GetNodes(), [&](Ort::ConstNode node) {
    return llvm::none_of(operandsOf(node), isCaptured) &&
           hasOnlySelfContainedGraphs(node);
  });
}

/// A provider's kernel can take and give only tensors. ONNX Runtime packs those
/// of under a byte, and onnxc does not.
static bool canCrossBoundary(Ort::ConstValueInfo value) {
  Ort::ConstTypeInfo type = value.TypeInfo();
  if (!type || type.GetONNXType() != ONNX_TYPE_TENSOR)
    return false;
  auto element = type.GetTensorTypeAndShapeInfo().GetElementType();
  return element != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED &&
         element < ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4;
}

namespace {
class Partitioner {
public:
  Partitioner(Ort::ConstGraph graph, function_ref<void(const Twine &)> explain)
      : graph(graph), explain(explain) {}

  /// Leaving a node makes new boundaries, and lets the compiler see the nodes
  /// behind it. So it goes round until nothing changes.
  std::vector<Group> run() {
    Group nodes = graph.GetNodes();
    for (Ort::ConstNode node : nodes)
      if (!node.GetEpName().empty() || node.GetOperatorType() == "EPContext" ||
          !hasOnlySelfContainedGraphs(node))
        left.insert(node.GetId());
    while (true) {
      std::vector<Group> groups = groupByStage(nodes, left);
      size_t before = left.size();
      for (const Group &group : groups)
        examine(group);
      if (left.size() == before)
        return groups;
    }
  }

private:
  void examine(const Group &group) {
    size_t before = left.size();
    Boundary boundary = boundaryOf(group);
    leaveAtBoundary(group, boundary);
    if (left.size() == before)
      leaveRefused(group, boundary);
  }

  void leaveAtBoundary(const Group &group, const Boundary &boundary);
  void leaveRefused(const Group &group, const Boundary &boundary);

  Ort::ConstGraph graph;
  function_ref<void(const Twine &)> explain;
  NodeSet left;
};
} // namespace

void Partitioner::leaveAtBoundary(const Group &group,
                                  const Boundary &boundary) {
  llvm::StringSet<> stuck;
  for (const auto *values : {&boundary.inputs, &boundary.outputs})
    for (Ort::ConstValueInfo value : *values)
      if (!canCrossBoundary(value))
        stuck.insert(value.GetName());
  if (stuck.empty())
    return;
  auto isStuck = [&](Ort::ConstValueInfo value) {
    return stuck.contains(value.GetName());
  };
  for (Ort::ConstNode node : group)
    if (llvm::any_of(operandsOf(node), isStuck) ||
        llvm::any_of(resultsOf(node), isStuck)) {
      left.insert(node.GetId());
      explain("node '" + node.GetName() + "' (" + node.GetOperatorType() +
              "): a provider cannot pass a value of its type");
    }
}

void Partitioner::leaveRefused(const Group &group, const Boundary &boundary) {
  auto leaveAll = [&](const Twine &reason) {
    for (Ort::ConstNode node : group)
      left.insert(node.GetId());
    explain(Twine(group.size()) + " nodes: " + reason);
  };
  if (boundary.outputs.empty())
    return leaveAll("nothing reads their results");

  WrittenModel model;
  try {
    model = writeModel(graph, group, boundary);
  } catch (const std::exception &error) {
    return leaveAll(error.what());
  }
  std::string described;
  try {
    described = cache::CachedCompiler(model.source()).description();
  } catch (const Error &error) {
    if (error.status != Status::Unsupported)
      throw;
    return leaveAll(error.what());
  }

  llvm::json::Value description = llvm::cantFail(llvm::json::parse(described));
  for (const auto &refusal : *description.getAsObject()->getArray("refused")) {
    StringRef reason = refusal.getAsObject()->getString("message").value_or("");
    bool isPlaced = false;
    for (const auto &name : *refusal.getAsObject()->getArray("nodes"))
      if (auto owner = model.owners.find(name.getAsString().value_or(""));
          owner != model.owners.end()) {
        left.insert(owner->second);
        isPlaced = true;
      }
    if (!isPlaced)
      return leaveAll(reason);
    explain(reason);
  }
}

std::vector<Group> partition(Ort::ConstGraph graph,
                             function_ref<void(const Twine &)> explain) {
  return Partitioner(graph, explain).run();
}

} // namespace onnxc::ort
