// The types of a model's inputs, as the file and the options give them.

#pragma once

#include "lib/Import/Tensor.h"
#include "onnxc/options.h"

#include <map>
#include <onnx/onnx_pb.h>
#include <set>

namespace onnxc {

/// A container, or a builtin tensor type: see graph::ContainerType.
Type importItemType(const ::onnx::TypeProto &type, MLIRContext *context);

/// The inputs that no initializer stands in for.
SmallVector<const ::onnx::ValueInfoProto *>
trueInputs(const ::onnx::GraphProto &graph);

class InputTypes {
public:
  /// Reads the files of bound inputs, whose shapes pin the dimensions they
  /// name.
  InputTypes(const ::onnx::GraphProto &graph, ImportOptions options);

  /// The value that an input is bound to, or null.
  const HostValue *boundValue(const std::string &input) const {
    return bound.contains(input) ? &bound.at(input) : nullptr;
  }

  /// The tensor that kernels see. If that holds handles, also what they stand
  /// for: a container, or a tensor of unknown rank.
  std::pair<TensorType, Type> of(const ::onnx::ValueInfoProto &input,
                                 MLIRContext *context);
  /// What the file says of a computed value: see onnx::declaredTypeAttr.
  Type declared(const ::onnx::TypeProto &type, MLIRContext *context);

  /// Refuses options that name nothing in the model.
  void checkOptionsWereUsed() const;

private:
  void bind(const ::onnx::ValueInfoProto &input, HostValue value);
  /// Whether a dimension's name is empty, or only says that it is free.
  bool isPlaceholder(const std::string &name) const;
  Size named(const std::string &name, int64_t occurrence = 1);
  Size declaredDim(const std::string &name);
  Size unnamed(StringRef input, size_t axis);
  Shape shapeOf(const ::onnx::ValueInfoProto &input);

  ImportOptions options;
  std::map<std::string, HostValue> bound;
  std::set<std::string> declaredNames, dims, inputs;
  /// How many dimensions of the inputs have had each name.
  std::map<std::string, int64_t> occurrences;
};

} // namespace onnxc
