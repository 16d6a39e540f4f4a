// Runs a compiled model in this process.

#pragma once

#include "lib/Import/Tensor.h"
#include "onnxc/runtime.h"

#include <deque>

namespace onnxc {

using ContextHandle = std::unique_ptr<onnxc_context, decltype(&onnxc_destroy)>;
ContextHandle createContext(const onnxc_model &model,
                            const onnxc_options &options);
void throwUnlessOk(onnxc_status status, const char *message);

/// A context with its inputs bound, and a buffer for each output whose size
/// they decide. Failures of the runtime throw.
class Session {
public:
  Session(const onnxc_model &model, const onnxc_options &options,
          std::vector<HostValue> inputs);

  /// Each run starts from an empty state.
  void run();
  /// Those of the last run. What the context holds lasts until the next.
  std::vector<HostValue> outputs() const;

  onnxc_context *context() const { return handle.get(); }

private:
  onnxc_value refer(const HostValue &value);

  std::vector<HostValue> tensors;
  /// What the values of strings and containers point to.
  std::deque<std::vector<onnxc_string>> texts;
  std::deque<std::vector<onnxc_value>> items;
  std::vector<std::shared_ptr<char[]>> buffers;
  std::vector<onnxc_value> inputValues, outputValues;
  ContextHandle handle;
};

} // namespace onnxc
