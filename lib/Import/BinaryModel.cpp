// Protobuf would copy each tensor into a string, which takes longer than all
// the passes. But parsing the fields of a message one after the other is the
// same as parsing them at once. So protobuf gets all fields but the large
// `raw_data` ones, and this file follows the messages that lead to those.

#include "lib/Import/BinaryModel.h"

#include "lib/Support/Limits.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace onnxc {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

/// A shorter field is cheaper to copy than to refer to.
constexpr size_t largeFieldBytes = 4096;

namespace {
class BinaryModelParser {
public:
  BinaryModelParser(StringRef file, StringRef location)
      : file(file), location(location) {}

  /// Adds the fields in `bytes` to a message, which may have messages within it
  /// to this depth.
  bool merge(StringRef bytes, Message &message, int depth);

private:
  void refer(::onnx::TensorProto &tensor, StringRef data) const;

  StringRef file, location;
};
} // namespace

static bool mergeByCopying(StringRef bytes, Message &message, int depth) {
  CodedInputStream stream(bytes.bytes_begin(), static_cast<int>(bytes.size()));
  stream.SetRecursionLimit(depth);
  return message.MergeFromCodedStream(&stream) &&
         stream.ConsumedEntireMessage();
}

void BinaryModelParser::refer(::onnx::TensorProto &tensor,
                              StringRef data) const {
  tensor.clear_raw_data();
  tensor.clear_external_data();
  tensor.set_data_location(::onnx::TensorProto::EXTERNAL);
  for (const auto &[key, value] :
       {std::pair("location", location.str()),
        {"offset", std::to_string(data.begin() - file.begin())},
        {"length", std::to_string(data.size())}}) {
    ::onnx::StringStringEntryProto *entry = tensor.add_external_data();
    entry->set_key(key);
    entry->set_value(value);
  }
}

bool BinaryModelParser::merge(StringRef bytes, Message &message, int depth) {
  auto *tensor = dynamic_cast<::onnx::TensorProto *>(&message);
  CodedInputStream stream(bytes.bytes_begin(), static_cast<int>(bytes.size()));
  StringRef rawData;
  size_t merged = 0;
  for (size_t start = 0; start < bytes.size();
       start = stream.CurrentPosition()) {
    uint32_t tag = stream.ReadTag(), length = 0;
    bool hasLength = WireFormatLite::GetTagWireType(tag) ==
                     WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
    if (hasLength ? !stream.ReadVarint32(&length) ||
                        !stream.Skip(static_cast<int>(length))
                  : !WireFormatLite::SkipField(&stream, tag))
      return false;
    size_t end = stream.CurrentPosition();
    int number = WireFormatLite::GetTagFieldNumber(tag);
    bool isRawData = hasLength && tensor &&
                     number == ::onnx::TensorProto::kRawDataFieldNumber;
    if (isRawData) // Of several, the last counts.
      rawData = {};
    if (length < largeFieldBytes)
      continue;
    const FieldDescriptor *field =
        message.GetDescriptor()->FindFieldByNumber(number);
    if (!isRawData && (!field || !field->message_type() || depth == 0))
      continue;

    if (!mergeByCopying(bytes.slice(merged, start), message, depth))
      return false;
    merged = end;
    StringRef content = bytes.slice(end - length, end);
    const auto *reflection = message.GetReflection();
    if (isRawData)
      rawData = content;
    else if (!merge(content,
                    field->is_repeated()
                        ? *reflection->AddMessage(&message, field)
                        : *reflection->MutableMessage(&message, field),
                    depth - 1))
      return false;
  }
  if (!mergeByCopying(bytes.substr(merged), message, depth))
    return false;
  if (!rawData.empty() &&
      tensor->data_location() != ::onnx::TensorProto::EXTERNAL)
    refer(*tensor, rawData);
  return true;
}

bool parseBinaryModel(StringRef file, std::optional<StringRef> location,
                      ::onnx::ModelProto &model) {
  if (file.size() > INT32_MAX)
    return false;
  return location ? BinaryModelParser(file, *location)
                        .merge(file, model, maxSyntaxNesting)
                  : mergeByCopying(file, model, maxSyntaxNesting);
}

} // namespace onnxc
