#include "lib/Ort/ExecutionProvider.h"

#include "lib/Ort/ContextNode.h"
#include "lib/Ort/Partition.h"

namespace onnxc::ort {

ExecutionProvider::ExecutionProvider(Ort::ConstSessionOptions options,
                                     const OrtLogger *logger)
    : OrtEp{}, settings(options), logger(logger) {
  ort_version_supported = oldestApi;
  GetName = [](const OrtEp *) noexcept { return providerName; };
  GetCapability = [](OrtEp *self, const OrtGraph *graph,
                     OrtEpGraphSupportInfo *claims) noexcept {
    return guarded([&] {
      static_cast<ExecutionProvider *>(self)->claimNodes(Ort::ConstGraph(graph),
                                                         claims);
    });
  };
  Compile = [](OrtEp *self, const OrtGraph **graphs, const OrtNode **fused,
               size_t count, OrtNodeComputeInfo **kernels,
               OrtNode **contextNodes) noexcept {
    return guarded([&] {
      std::vector<std::unique_ptr<Kernel>> made;
      for (size_t index : llvm::seq(count))
        made.push_back(static_cast<ExecutionProvider *>(self)->compile(
            Ort::ConstGraph(graphs[index]), Ort::ConstNode(fused[index]),
            contextNodes ? &contextNodes[index] : nullptr));
      for (auto [index, kernel] : llvm::enumerate(made))
        kernels[index] = kernel.release();
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp *, OrtNodeComputeInfo **kernels,
                               size_t count) noexcept {
    for (OrtNodeComputeInfo *kernel : ArrayRef(kernels, count))
      delete static_cast<Kernel *>(kernel);
  };
}

void ExecutionProvider::log(const Twine &message) const {
  logger.LogMessage(ORT_LOGGING_LEVEL_INFO, providerName, 0, "",
                    message.str().c_str());
}

/// ONNX Runtime 1.23 does not show a provider the parent.
static bool isSubgraph(Ort::ConstGraph graph) {
  if (hostApi >= 24)
    return graph.GetParentNode() != nullptr;
  Ort::AllocatorWithDefaultOptions allocator;
  return graph.GetName() !=
         graph.GetModelMetadata().GetGraphNameAllocated(allocator).get();
}

void ExecutionProvider::claimNodes(Ort::ConstGraph graph,
                                   OrtEpGraphSupportInfo *claims) {
  // ONNX Runtime asks about a subgraph first, and then about its node. It keeps
  // no EPContext nodes in subgraphs, and older releases give the fused nodes of
  // two graphs one name.
  bool takesSubgraphs =
      hostApi >= 26 && !settings.writesContext && !settings.trustsContext;
  if (isSubgraph(graph) && (!takesSubgraphs || isSelfContained(graph)))
    return;
  std::vector<Group> groups;
  for (Ort::ConstNode node : graph.GetNodes())
    if (isOwnContextNode(node))
      groups.push_back({node});
  // What else an EPContext model has was left when it was written.
  if (groups.empty())
    groups = partition(
        graph, [&](const Twine &reason) { log("onnxc leaves " + reason); });

  groupCount = groups.size();
  OrtNodeFusionOptions fusion{.ort_version_supported = oldestApi,
                              .drop_constant_initializers = true};
  for (const Group &group : groups) {
    SmallVector<const OrtNode *> nodes(group.begin(), group.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(
        claims, nodes.data(), nodes.size(), &fusion));
    log("onnxc takes a group of " + Twine(nodes.size()) + " nodes");
  }
}

static std::vector<std::string> namesOf(ArrayRef<Ort::ConstValueInfo> values) {
  std::vector<std::string> names;
  for (Ort::ConstValueInfo value : values)
    names.push_back(value ? value.GetName() : "");
  return names;
}

std::unique_ptr<Kernel> ExecutionProvider::compile(Ort::ConstGraph graph,
                                                   Ort::ConstNode fused,
                                                   OrtNode **contextNode) {
  Settings own = settings;
  own.memoryBudget = llvm::divideCeil(settings.memoryBudget, groupCount);
  Group nodes = graph.GetNodes();
  if (Ort::ConstNode first = nodes.front(); isOwnContextNode(first))
    return std::make_unique<Kernel>(
        loadContextNode(first, graph.GetModelPath(), own), fused,
        namesOf(first.GetInputs()), namesOf(first.GetOutputs()), own);

  Boundary boundary = boundaryOf(nodes);
  WrittenModel model = writeModel(graph, nodes, boundary);
  if (own.memoryBudget)
    own.flags.push_back("--memory-budget=" + std::to_string(own.memoryBudget));
  cache::Compiled compiled =
      cache::CachedCompiler(model.source()).compile(own.flags);

  std::vector<std::string> inputs = namesOf(boundary.inputs),
                           outputs = namesOf(boundary.outputs);
  if (own.writesContext && contextNode)
    *contextNode = writeContextNode(fused.GetName(), compiled, inputs, outputs,
                                    graph.GetModelPath(), own)
                       .release();
  return std::make_unique<Kernel>(
      std::make_unique<Library>(std::move(compiled)), fused, inputs, outputs,
      own);
}

} // namespace onnxc::ort
