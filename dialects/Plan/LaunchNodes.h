// Launches that share a kernel stand for different nodes of the model. So where
// a kernel can fail, it names the node by a position among those of the launch
// that is running:
//
//   %row = graph.checked_index %id in <100> for "launch.nodes[1]"

#pragma once

#include "lib/Support/LLVM.h"

#include <optional>
#include <string>

namespace onnxc::plan {

constexpr StringLiteral launchNodesPrefix = "launch.nodes[";

inline std::string referToLaunchNode(size_t position) {
  return (launchNodesPrefix + Twine(position) + "]").str();
}

/// None if `node` is the name itself.
inline std::optional<int64_t> launchNodePosition(StringRef node) {
  uint32_t position = 0;
  if (!node.consume_front(launchNodesPrefix) || !node.consume_back("]") ||
      node.getAsInteger(10, position))
    return std::nullopt;
  return position;
}

} // namespace onnxc::plan
