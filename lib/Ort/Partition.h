// Which nodes of a graph onnxc takes, and in what groups.

#pragma once

#include "lib/Ort/ModelWriter.h"

namespace onnxc::ort {

using Group = std::vector<Ort::ConstNode>;

/// Of a group of the graph's nodes, in topological order.
Boundary boundaryOf(const Group &group);

/// Whether a subgraph, and each one in it, reads only constants from outside.
/// ONNX Runtime would not pass any other such value to a fused node. So only
/// then can its If or Loop be taken whole.
bool isSelfContained(Ort::ConstGraph graph);

/// Groups that can each run as one node, and that the compiler accepts. It
/// calls `explain` with the reason for each set of nodes that it leaves.
std::vector<Group> partition(Ort::ConstGraph graph,
                             function_ref<void(const Twine &)> explain);

} // namespace onnxc::ort
