// The types of a model's inputs, as the file and the options give them.

#pragma once

#include "lib/Import/Import.h"
#include "lib/Import/Tensor.h"

#include <onnx/onnx_pb.h>
#include <set>

namespace onnxc {

class InputTypes {
public:
  /// Reads the files of bound inputs, whose shapes pin the dimensions they
  /// name.
  InputTypes(const ::onnx::GraphProto &graph, ImportOptions options);

  /// The value that an input is bound to, or null.
  const HostTensor *boundValue(const std::string &input) const {
    return bound.contains(input) ? &bound.at(input) : nullptr;
  }

  /// Inputs that are not tensors of a known element type stay unknown.
  Type of(const ::onnx::ValueInfoProto &input, MLIRContext *context);

  /// Refuses options that name nothing in the model.
  void checkOptionsWereUsed() const;

private:
  void bind(const ::onnx::ValueInfoProto &input, HostTensor value);
  Size named(const std::string &name);
  Size unnamed(StringRef input, size_t axis);
  Shape shapeOf(const ::onnx::ValueInfoProto &input);

  ImportOptions options;
  std::map<std::string, HostTensor> bound;
  std::set<std::string> declaredNames, dims, inputs;
};

} // namespace onnxc
