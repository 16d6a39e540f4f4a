// Some nodes of ONNX Runtime's graph, as an ONNX model for the compiler.

#pragma once

#include "lib/OnDemand/CachedCompiler.h"
#include "lib/Ort/Api.h"
#include "llvm/ADT/StringMap.h"

namespace onnxc::ort {

/// The values by which some nodes meet the rest of their graph.
struct Boundary {
  std::vector<Ort::ConstValueInfo> inputs, outputs;
  /// Initializers that no run can override.
  std::vector<Ort::ConstValueInfo> constants;
};

/// What a node reads, in its subgraphs too, and what it writes.
std::vector<Ort::ConstValueInfo> operandsOf(Ort::ConstNode node);
std::vector<Ort::ConstValueInfo> resultsOf(Ort::ConstNode node);

struct WrittenModel {
  std::string name, bytes;
  /// The large initializers, which stay in ONNX Runtime's memory.
  std::vector<StringRef> data;
  /// By the name that the model has for a node, the id of the given node that
  /// is or holds it.
  llvm::StringMap<size_t> owners;

  cache::Source source() const {
    return {.name = name, .bytes = bytes, .data = data};
  }
};

WrittenModel writeModel(Ort::ConstGraph graph, ArrayRef<Ort::ConstNode> nodes,
                        const Boundary &boundary);

} // namespace onnxc::ort
