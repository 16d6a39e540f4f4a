// It writes protobuf's wire format itself, since a second copy of protobuf in
// the host's process would clash with the host's. The comments name the fields
// of onnx.proto.

#include "lib/Ort/ModelWriter.h"

#include "llvm/Support/LEB128.h"

#include <map>
#include <set>

namespace onnxc::ort {

static std::vector<Ort::ConstValueInfo>
withoutOmitted(std::vector<Ort::ConstValueInfo> values) {
  std::erase(values, nullptr);
  return values;
}

std::vector<Ort::ConstValueInfo> operandsOf(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> operands = node.GetInputs();
  llvm::append_range(operands, node.GetImplicitInputs());
  return withoutOmitted(std::move(operands));
}

std::vector<Ort::ConstValueInfo> resultsOf(Ort::ConstNode node) {
  return withoutOmitted(node.GetOutputs());
}

namespace {
struct Message {
  Message &number(unsigned field, int64_t value) {
    return varint(field << 3).varint(value);
  }
  Message &real(unsigned field, float value) {
    varint(field << 3 | 5);
    bytes.append(reinterpret_cast<const char *>(&value), sizeof value);
    return *this;
  }
  Message &text(unsigned field, StringRef value) {
    varint(field << 3 | 2).varint(value.size()).bytes.append(value);
    return *this;
  }
  Message &nested(unsigned field, const Message &value) {
    return text(field, value.bytes);
  }
  Message &varint(uint64_t value) {
    uint8_t encoded[10];
    bytes.append(encoded, encoded + llvm::encodeULEB128(value, encoded));
    return *this;
  }

  std::string bytes;
};

class Writer {
public:
  Message graph(ArrayRef<Ort::ConstNode> nodes, const Boundary &boundary);

  WrittenModel model;
  std::set<std::string> domains{""};

private:
  Message node(Ort::ConstNode node);
  Message attribute(Ort::ConstOpAttr attribute);
  Message subgraph(Ort::ConstGraph graph);
  Message tensor(StringRef name, Ort::ConstValue value, bool staysAlive);

  /// The id of the outermost node that is being written.
  std::optional<size_t> owner;
  uint64_t dataBytes = 0;
};
} // namespace

static Message writeType(Ort::ConstTypeInfo type) {
  switch (type.GetONNXType()) {
  case ONNX_TYPE_TENSOR: {
    auto info = type.GetTensorTypeAndShapeInfo();
    Message tensor, shape;
    for (auto [size, name] :
         llvm::zip(info.GetShape(), info.GetSymbolicDimensions()))
      shape.nested(/*dim*/ 1, size >= 0 ? Message().number(/*value*/ 1, size)
                                        : Message().text(/*param*/ 2, name));
    tensor.number(/*elem_type*/ 1, info.GetElementType());
    // Before 1.24 a scalar looks like a tensor of any rank, so it becomes one.
    if (hostApi >= 24 ? info.HasShape() : !shape.bytes.empty())
      tensor.nested(/*shape*/ 2, shape);
    return Message().nested(/*tensor_type*/ 1, tensor);
  }
  case ONNX_TYPE_SEQUENCE: {
    Ort::TypeInfo item = type.GetSequenceTypeInfo().GetSequenceElementType();
    return Message().nested(/*sequence_type*/ 4,
                            Message().nested(1, writeType(item.GetConst())));
  }
  default: // It is inside a subgraph, where the compiler infers it.
    return {};
  }
}

static Message writeValueInfo(Ort::ConstValueInfo value) {
  Message info = Message().text(/*name*/ 1, value.GetName());
  if (Ort::ConstTypeInfo type = value.TypeInfo())
    info.nested(/*type*/ 2, writeType(type));
  return info;
}

Message Writer::tensor(StringRef name, Ort::ConstValue value, bool staysAlive) {
  constexpr size_t mostInlineBytes = 1024, alignment = 64;
  Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  Message proto;
  for (int64_t size : info.GetShape())
    proto.number(/*dims*/ 1, size);
  proto.number(/*data_type*/ 2, info.GetElementType()).text(/*name*/ 8, name);
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
    for (size_t index : llvm::seq(info.GetElementCount()))
      proto.text(/*string_data*/ 6, value.GetStringTensorElement(index));
    return proto;
  }
  StringRef bytes(static_cast<const char *>(value.GetTensorRawData()),
                  value.GetTensorSizeInBytes());
  if (!staysAlive || bytes.size() <= mostInlineBytes)
    return proto.text(/*raw_data*/ 9, bytes);

  auto locate = [&](StringRef key, StringRef text) {
    proto.nested(/*external_data*/ 13, Message().text(1, key).text(2, text));
  };
  locate("location", cache::Source::dataFile);
  locate("offset", std::to_string(dataBytes));
  static constexpr char zeros[alignment] = {};
  StringRef padding(zeros, -bytes.size() % alignment);
  llvm::append_values(model.data, bytes, padding);
  dataBytes += bytes.size() + padding.size();
  return proto.number(/*data_location*/ 14, /*EXTERNAL*/ 1);
}

template <typename T>
static T valueOf(Ort::ConstOpAttr attribute) {
  T value{};
  check(attribute.GetValue(value));
  return value;
}

template <typename T>
static std::vector<T> valuesOf(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  check(attribute.GetValueArray(values));
  return values;
}

Message Writer::attribute(Ort::ConstOpAttr attribute) {
  constexpr unsigned type = 20;
  Message proto = Message().text(/*name*/ 1, attribute.GetName());
  switch (attribute.GetType()) {
  case ORT_OP_ATTR_FLOAT:
    return proto.number(type, 1).real(/*f*/ 2, valueOf<float>(attribute));
  case ORT_OP_ATTR_INT:
    return proto.number(type, 2).number(/*i*/ 3, valueOf<int64_t>(attribute));
  case ORT_OP_ATTR_STRING:
    return proto.number(type, 3).text(/*s*/ 4, valueOf<std::string>(attribute));
  case ORT_OP_ATTR_TENSOR: {
    Ort::Value value;
    check(attribute.GetTensorAttributeAsOrtValue(value));
    return proto.number(type, 4).nested(
        /*t*/ 5, tensor("", value.GetConst(), /*staysAlive=*/false));
  }
  case ORT_OP_ATTR_FLOATS:
    for (float value : valuesOf<float>(attribute))
      proto.real(/*floats*/ 7, value);
    return proto.number(type, 6);
  case ORT_OP_ATTR_INTS:
    for (int64_t value : valuesOf<int64_t>(attribute))
      proto.number(/*ints*/ 8, value);
    return proto.number(type, 7);
  case ORT_OP_ATTR_STRINGS:
    for (const std::string &value : valuesOf<std::string>(attribute))
      proto.text(/*strings*/ 9, value);
    return proto.number(type, 8);
  default:
    unsupported("ONNX Runtime does not show its attribute '{0}'",
                attribute.GetName());
  }
}

Message Writer::node(Ort::ConstNode node) {
  std::optional<size_t> outer = owner;
  owner = outer.value_or(node.GetId());
  std::string name =
      formatv("{0}#{1}", node.GetName(), model.owners.size()).str();
  model.owners[name] = *owner;
  domains.insert(node.GetDomain());

  Message proto;
  for (Ort::ConstValueInfo input : node.GetInputs())
    proto.text(/*input*/ 1, input ? input.GetName() : "");
  for (Ort::ConstValueInfo output : node.GetOutputs())
    proto.text(/*output*/ 2, output ? output.GetName() : "");
  proto.text(/*name*/ 3, name)
      .text(/*op_type*/ 4, node.GetOperatorType())
      .text(/*domain*/ 7, node.GetDomain());

  // In the order of their names, so that equal graphs give equal bytes.
  std::map<std::string, Ort::ConstGraph> subgraphs;
  for (const auto &[key, body] : node.GetSubgraphs())
    subgraphs[key] = body;
  std::map<std::string, Ort::ConstOpAttr> attributes;
  for (Ort::ConstOpAttr each : node.GetAttributes())
    attributes[each.GetName()] = each;
  for (const auto &[key, each] : attributes)
    proto.nested(/*attribute*/ 5,
                 !subgraphs.contains(key)
                     ? attribute(each)
                     : Message()
                           .text(/*name*/ 1, key)
                           .number(/*type*/ 20, /*GRAPH*/ 5)
                           .nested(/*g*/ 6, subgraph(subgraphs[key])));
  owner = outer;
  return proto;
}

Message Writer::subgraph(Ort::ConstGraph body) {
  Boundary boundary{body.GetInputs(), body.GetOutputs(),
                    body.GetInitializers()};
  std::erase_if(boundary.constants, [](Ort::ConstValueInfo value) {
    return value.IsFromOuterScope();
  });
  llvm::sort(boundary.constants,
             [](Ort::ConstValueInfo a, Ort::ConstValueInfo b) {
               return a.GetName() < b.GetName();
             });
  return graph(body.GetNodes(), boundary);
}

Message Writer::graph(ArrayRef<Ort::ConstNode> nodes,
                      const Boundary &boundary) {
  Message proto;
  for (Ort::ConstNode each : nodes)
    proto.nested(/*node*/ 1, node(each));
  for (Ort::ConstValueInfo constant : boundary.constants) {
    Ort::ConstValue value;
    check(constant.GetInitializer(value));
    proto.nested(/*initializer*/ 5,
                 tensor(constant.GetName(), value, /*staysAlive=*/true));
  }
  for (Ort::ConstValueInfo input : boundary.inputs)
    proto.nested(/*input*/ 11, writeValueInfo(input));
  for (Ort::ConstValueInfo output : boundary.outputs)
    proto.nested(/*output*/ 12, writeValueInfo(output));
  return proto;
}

WrittenModel writeModel(Ort::ConstGraph graph, ArrayRef<Ort::ConstNode> nodes,
                        const Boundary &boundary) {
  Writer writer;
  Message proto;
  // Some ops mean what their producer meant by them.
  proto.number(/*ir_version*/ 1, graph.GetOnnxIRVersion())
      .text(/*producer_name*/ 2,
            graph.GetModelMetadata()
                .GetProducerNameAllocated(Ort::AllocatorWithDefaultOptions())
                .get())
      .nested(/*graph*/ 7, writer.graph(nodes, boundary));
  std::map<std::string, int64_t> opsets;
  for (const auto &[domain, version] : graph.GetOperatorSets())
    if (writer.domains.contains(domain))
      opsets[domain] = version;
  for (const auto &[domain, version] : opsets)
    proto.nested(/*opset_import*/ 8,
                 Message().text(1, domain).number(2, version));

  std::string path = graph.GetModelPath();
  writer.model.name = path.empty() ? "a model in memory" : path;
  writer.model.bytes = std::move(proto.bytes);
  return std::move(writer.model);
}

} // namespace onnxc::ort
