// Inputs and outputs in files, as ONNX's test layout has them.

#include "lib/Import/File.h"
#include "lib/Import/Tensor.h"
#include "lib/Support/Error.h"

#include <onnx/onnx_pb.h>
// This one needs the macros of the first.
#include "llvm/Support/Endian.h"
#include <onnx/onnx-data.pb.h>

namespace onnxc {

using ::onnx::MapProto;
using ::onnx::OptionalProto;
using ::onnx::SequenceProto;
using ::onnx::TensorProto;

//===--- Reading ----------------------------------------------------------===//

static HostValue takeValue(TensorProto &proto, ExternalData &external) {
  return takeTensor(proto, external);
}
static HostValue takeValue(MapProto &proto, ExternalData &external);

static HostValue takeValue(SequenceProto &proto, ExternalData &external) {
  HostValue sequence{.kind = ONNXC_SEQUENCE};
  for (TensorProto &item : *proto.mutable_tensor_values())
    sequence.items.push_back(takeValue(item, external));
  for (MapProto &item : *proto.mutable_map_values())
    sequence.items.push_back(takeValue(item, external));
  return sequence;
}

static HostValue takeValue(OptionalProto &proto, ExternalData &external) {
  HostValue optional{.kind = ONNXC_OPTIONAL};
  if (proto.has_tensor_value())
    optional.items.push_back(
        takeValue(*proto.mutable_tensor_value(), external));
  else if (proto.has_sequence_value())
    optional.items.push_back(
        takeValue(*proto.mutable_sequence_value(), external));
  return optional;
}

/// A file has a tensor for each value, and the C interface one for them all.
static HostValue takeValue(MapProto &proto, ExternalData &external) {
  TensorProto keys;
  keys.set_data_type(proto.key_type() == TensorProto::STRING
                         ? TensorProto::STRING
                         : TensorProto::INT64);
  keys.add_dims(proto.keys_size() + proto.string_keys_size());
  *keys.mutable_int64_data() = proto.keys();
  *keys.mutable_string_data() = proto.string_keys();

  HostValue values{ElementType::find(ONNXC_FLOAT),
                   {proto.values().tensor_values_size()}};
  std::string bytes;
  for (auto [index, value] :
       llvm::enumerate(takeValue(*proto.mutable_values(), external).items)) {
    if (!value.type || countElements(value.shape) != 1 ||
        (index > 0 && value.type != values.type))
      invalid("the values of a map must be scalars of one type");
    values.type = value.type;
    bytes += asText(value.bytes);
    llvm::append_range(values.texts, value.texts);
  }
  values.bytes = OwnedBytes::adopt(std::move(bytes));
  return {.kind = ONNXC_MAP, .items = {takeTensor(keys, external), values}};
}

template <typename Proto>
static HostValue decodeProto(StringRef bytes, ExternalData &external) {
  Proto proto;
  if (proto.ParseFromString(bytes))
    return takeValue(proto, external);
  if (std::optional<StringRef> kind = recognize(bytes))
    invalid("it is {0}", *kind);
  invalid("it is not an ONNX {0}, or it is cut off",
          StringRef(proto.GetTypeName()).split('.').second);
}

static bool isNpy(StringRef path) { return path.ends_with_insensitive(".npy"); }

HostValue readValueFile(StringRef path, int32_t kind) {
  OwnedBytes file = readFile(path);
  try {
    constexpr std::array byKind{
        decodeProto<TensorProto>, decodeProto<SequenceProto>,
        decodeProto<OptionalProto>, decodeProto<MapProto>};
    ExternalData external(path);
    HostValue value =
        isNpy(path) ? decodeNpy(file) : byKind.at(kind)(asText(file), external);
    value.files = {path.str()};
    llvm::append_range(value.files, external.paths());
    return value;
  } catch (const Error &error) {
    throw Error(error.status,
                formatv("cannot read '{0}': {1}", path, error.what()));
  }
}

//===--- Writing ----------------------------------------------------------===//

static void fill(TensorProto &proto, const HostValue &tensor) {
  proto.set_data_type(tensor.type->code);
  proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  for (const std::string &text : tensor.texts)
    proto.add_string_data(text);
  unsigned bits = std::min(tensor.type->bits, 8U);
  std::string packed(llvm::divideCeil(tensor.bytes.data.size() * bits, 8), 0);
  for (auto [index, byte] : llvm::enumerate(tensor.bytes.data)) {
    char &place = packed[index * bits / 8];
    place = static_cast<char>(place | (byte & llvm::maxUIntN(bits))
                                          << index * bits % 8);
  }
  if (tensor.type->code != ONNXC_STRING)
    proto.set_raw_data(std::move(packed));
}

static void fill(MapProto &proto, const HostValue &map) {
  const HostValue &keys = map.items[0], &values = map.items[1];
  proto.set_key_type(keys.type->code);
  proto.mutable_values()->set_elem_type(SequenceProto::TENSOR);
  for (int64_t i = 0; i < keys.shape[0]; ++i) {
    if (keys.type->code == ONNXC_STRING)
      proto.add_string_keys(keys.texts[i]);
    else
      proto.add_keys(llvm::support::endian::read64le(&keys.bytes.data[8 * i]));
    HostValue value{values.type};
    if (size_t width = values.type->bytes(); values.texts.empty())
      value.bytes.data = values.bytes.data.slice(i * width, width);
    else
      value.texts = {values.texts[i]};
    fill(*proto.mutable_values()->add_tensor_values(), value);
  }
}

static void fill(SequenceProto &proto, const HostValue &sequence) {
  proto.set_elem_type(SequenceProto::TENSOR);
  for (const HostValue &item : sequence.items)
    if (item.kind == ONNXC_MAP) {
      proto.set_elem_type(SequenceProto::MAP);
      fill(*proto.add_map_values(), item);
    } else if (item.kind == ONNXC_TENSOR) {
      fill(*proto.add_tensor_values(), item);
    } else {
      unsupported(
          "writing a sequence of sequences or optionals is not implemented");
    }
}

static void fill(OptionalProto &proto, const HostValue &optional) {
  for (const HostValue &item : optional.items)
    if (item.kind == ONNXC_TENSOR) {
      proto.set_elem_type(OptionalProto::TENSOR);
      fill(*proto.mutable_tensor_value(), item);
    } else {
      proto.set_elem_type(OptionalProto::SEQUENCE);
      fill(*proto.mutable_sequence_value(), item);
    }
}

template <typename Proto>
static std::string encodeProto(StringRef name, const HostValue &value) {
  // Of two values for one field a parser keeps the last, so none sees the mark.
  Proto mark, proto;
  mark.set_name("written by onnxc");
  proto.set_name(name.str());
  fill(proto, value);
  return mark.SerializeAsString() + proto.SerializeAsString();
}

std::string encodeValueFile(StringRef path, StringRef name,
                            const HostValue &value) {
  if (isNpy(path))
    return encodeNpy(value);
  constexpr std::array byKind{
      encodeProto<TensorProto>, encodeProto<SequenceProto>,
      encodeProto<OptionalProto>, encodeProto<MapProto>};
  return byKind.at(value.kind)(name, value);
}

} // namespace onnxc
