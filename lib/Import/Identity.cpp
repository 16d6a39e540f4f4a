#include "lib/Import/Identity.h"

#include "lib/Import/Tensor.h"
#include "lib/Support/Error.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/xxhash.h"

namespace onnxc {

namespace {

/// Lists the model's parts in one text, with a hash in place of each string.
class Digest {
public:
  explicit Digest(StringRef path) : external(path) {}

  void add(const ::onnx::ModelProto &model) {
    addAll(model.opset_import(), model.graph(), model.functions());
  }
  uint64_t result() const { return llvm::xxh3_64bits(text); }

private:
  template <typename... Parts>
  void addAll(const Parts &...parts) {
    (add(parts), ...);
  }
  template <std::ranges::sized_range List>
    requires(!std::convertible_to<List, StringRef>)
  void add(const List &list) {
    add(std::ranges::size(list));
    for (const auto &item : list)
      add(item);
  }
  void add(std::integral auto number) {
    llvm::support::endian::write<uint64_t>(os, number,
                                           llvm::endianness::little);
  }
  void add(float number) { add(llvm::bit_cast<uint32_t>(number)); }
  void add(StringRef bytes) { add(llvm::xxh3_64bits(bytes)); }

  void add(const ::onnx::OperatorSetIdProto &opset) {
    addAll(opset.domain(), opset.version());
  }
  void add(const ::onnx::ValueInfoProto &value) { add(value.name()); }
  void add(const ::onnx::GraphProto &graph) {
    addAll(graph.input(), graph.output(), graph.initializer(),
           graph.sparse_initializer(), graph.node());
  }
  void add(const ::onnx::FunctionProto &function) {
    addAll(function.domain(), function.name(), function.overload(),
           function.opset_import(), function.input(), function.output(),
           function.attribute_proto(), function.node());
  }
  void add(const ::onnx::NodeProto &node) {
    addAll(node.domain(), node.op_type(), node.overload(), node.input(),
           node.output(), node.attribute());
  }
  void add(const ::onnx::AttributeProto &a) {
    addAll(a.name(), a.ref_attr_name(), a.f(), a.i(), a.s(), a.floats(),
           a.ints(), a.strings(), a.tensors(), a.graphs());
    if (a.has_t())
      add(a.t());
    if (a.has_sparse_tensor())
      add(a.sparse_tensor());
    if (a.has_g())
      add(a.g());
  }
  void add(const ::onnx::SparseTensorProto &tensor) {
    addAll(tensor.dims(), tensor.indices(), tensor.values());
  }
  void add(::onnx::TensorProto tensor);

  ExternalData external;
  std::string text;
  llvm::raw_string_ostream os{text};
};

} // namespace

void Digest::add(::onnx::TensorProto tensor) {
  addAll(tensor.name(), tensor.data_type(), tensor.dims());
  try {
    HostValue value = takeTensor(tensor, external);
    addAll(StringRef(value.bytes.data.data(), value.bytes.data.size()),
           value.texts);
  } catch (const Error &) {
    add(0); // The importer reports it, if the model needs it.
  }
}

uint64_t identifyModel(const ::onnx::ModelProto &model, StringRef path) {
  Digest digest(path);
  digest.add(model);
  return digest.result();
}

} // namespace onnxc
