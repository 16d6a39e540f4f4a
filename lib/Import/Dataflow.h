// How the nodes of a file depend on each other, by the names of their tensors.

#pragma once

#include "lib/Support/LLVM.h"

#include <string>
#include <vector>

namespace google::protobuf {
template <typename Element>
class RepeatedPtrField;
} // namespace google::protobuf

namespace onnx {
class GraphProto;
class NodeProto;
} // namespace onnx

namespace onnxc {

/// The positions of the nodes, each after those that it depends on, unless
/// there is a cycle. The standard demands that order, but converters often
/// write another, and ONNX Runtime takes that.
std::vector<int> dataflowOrder(
    const google::protobuf::RepeatedPtrField<::onnx::NodeProto> &nodes);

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
