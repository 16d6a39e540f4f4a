// The tensors of a model's main graph by their names, for debugging.

#pragma once

#include "lib/Support/LLVM.h"

#include <string>
#include <vector>

namespace onnx {
class GraphProto;
} // namespace onnx

namespace onnxc {

/// Makes outputs of those that are none yet.
void exposeTensors(::onnx::GraphProto &graph, ArrayRef<std::string> names);

/// A tensor that a node makes.
struct NamedTensor {
  std::string name, op;
  std::string node; ///< Empty if that has no name.
  /// What the node or a subgraph of it reads.
  std::vector<std::string> sources;
};

/// Each comes after its sources.
std::vector<NamedTensor> readDataflow(StringRef path);

} // namespace onnxc
