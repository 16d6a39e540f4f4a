// The provider of one session. ONNX Runtime asks it which nodes it takes, and
// then has it compile each group of those.

#pragma once

#include "lib/Ort/Kernel.h"

namespace onnxc::ort {

class ExecutionProvider : public OrtEp {
public:
  ExecutionProvider(Ort::ConstSessionOptions options, const OrtLogger *logger);

private:
  void claimNodes(Ort::ConstGraph graph, OrtEpGraphSupportInfo *claims);
  /// Sets `*contextNode` if the settings ask for an EPContext model.
  std::unique_ptr<Kernel> compile(Ort::ConstGraph graph, Ort::ConstNode fused,
                                  OrtNode **contextNode);
  void log(const Twine &message) const;

  Settings settings;
  Ort::Logger logger;
  /// The number of groups in the latest graph, which share the memory budget
  /// equally.
  size_t groupCount = 0;
};

} // namespace onnxc::ort
