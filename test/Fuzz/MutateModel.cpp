#include "test/Fuzz/MutateModel.h"

#include "llvm/ADT/STLExtras.h"

#include <onnx/defs/schema.h>
#include <random>

namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class Mutator {
public:
  Mutator(onnx::ModelProto &model, unsigned seed) : random(seed) {
    collect(model);
  }

  void mutate() {
    if (!nodes.empty() && below(4) == 0)
      addAttribute(*pick(nodes));
    else if (!fields.empty())
      mutateField(pick(fields));
  }

private:
  struct Field {
    Message &message;
    const FieldDescriptor *descriptor;
  };

  void collect(Message &message);
  void addAttribute(onnx::NodeProto &node);
  void mutateField(Field field);
  std::string mutatedText(std::string text, const FieldDescriptor *field);
  int64_t mutatedNumber(int64_t number);

  int below(size_t count) { return static_cast<int>(random() % count); }
  template <typename List>
  typename List::value_type pick(const List &list) {
    return list[below(list.size())];
  }

  std::minstd_rand random;
  std::vector<Field> fields;
  std::vector<onnx::NodeProto *> nodes;
  std::vector<std::string> names{""};
};

} // namespace

void Mutator::collect(Message &message) {
  if (auto *node =
          google::protobuf::DynamicCastMessage<onnx::NodeProto>(&message)) {
    nodes.push_back(node);
    llvm::append_range(names, node->input());
    llvm::append_range(names, node->output());
  }
  const auto *reflection = message.GetReflection();
  std::vector<const FieldDescriptor *> present;
  reflection->ListFields(message, &present);
  for (const FieldDescriptor *field : present) {
    if (field->name() != "name" && field->name() != "producer_name")
      fields.push_back({message, field});
    if (field->message_type() && !field->is_repeated())
      collect(*reflection->MutableMessage(&message, field));
    else if (field->message_type())
      for (int i = 0; i < reflection->FieldSize(message, field); ++i)
        collect(*reflection->MutableRepeatedMessage(&message, field, i));
  }
}

int64_t Mutator::mutatedNumber(int64_t number) {
  static const std::vector<int64_t> extremes{
      INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, 1 << 16, int64_t{1} << 40};
  switch (below(4)) {
  case 0:
    return pick(extremes);
  case 1:
    return number ^ (1 << below(5));
  default:
    return below(8) - 3;
  }
}

/// One that the op's schema knows.
void Mutator::addAttribute(onnx::NodeProto &node) {
  const onnx::OpSchema *schema =
      onnx::OpSchemaRegistry::Schema(node.op_type(), node.domain());
  if (!schema || schema->attributes().empty())
    return node.add_input(pick(names));
  const auto &[name, known] = *std::next(schema->attributes().begin(),
                                         below(schema->attributes().size()));
  onnx::AttributeProto &attribute = *node.add_attribute();
  attribute = known.default_value;
  attribute.set_name(name);
  attribute.set_type(known.type);
  if (known.type == onnx::AttributeProto::INT)
    attribute.set_i(mutatedNumber(attribute.i()));
  if (known.type == onnx::AttributeProto::INTS)
    for (int left = below(5); left > 0; --left)
      attribute.add_ints(mutatedNumber(1));
}

std::string Mutator::mutatedText(std::string text,
                                 const FieldDescriptor *field) {
  static const auto schemas = onnx::OpSchemaRegistry::get_all_schemas();
  if (field->name() == "op_type")
    return schemas[below(schemas.size())].Name();
  if (field->name() == "input" || field->name() == "output")
    return pick(names);
  if (field->name() == "raw_data" && text.size() >= sizeof(int64_t)) {
    int64_t number = mutatedNumber(1);
    std::memcpy(&text[below(text.size() / sizeof number) * sizeof number],
                &number, sizeof number);
  } else if (!text.empty()) {
    text.resize(LLVMFuzzerMutate(text.data(), text.size(), text.size()));
  }
  return text;
}

void Mutator::mutateField(Field field) {
  auto [message, f] = field;
  const auto *r = message.GetReflection();
  int count = f->is_repeated() ? r->FieldSize(message, f) : 0;
  int i = count ? below(count) : 0;
  bool grows = count && below(5) == 0;
  if (count && !grows && below(5) == 0) {
    r->SwapElements(&message, f, i, count - 1);
    return below(3) ? r->RemoveLast(&message, f) : void();
  }
  switch (f->cpp_type()) {
  case FieldDescriptor::CPPTYPE_INT64: {
    int64_t number = mutatedNumber(count ? r->GetRepeatedInt64(message, f, i)
                                         : r->GetInt64(message, f));
    return grows   ? r->AddInt64(&message, f, number)
           : count ? r->SetRepeatedInt64(&message, f, i, number)
                   : r->SetInt64(&message, f, number);
  }
  case FieldDescriptor::CPPTYPE_INT32: // An element type, for the most part.
    return count ? r->SetRepeatedInt32(&message, f, i, below(300))
                 : r->SetInt32(&message, f, below(28));
  case FieldDescriptor::CPPTYPE_FLOAT: {
    float real = pick(std::array{0.F, -1.F, 1e-40F, 3e38F, INFINITY, NAN});
    return count ? r->SetRepeatedFloat(&message, f, i, real)
                 : r->SetFloat(&message, f, real);
  }
  case FieldDescriptor::CPPTYPE_STRING: {
    std::string text = mutatedText(count ? r->GetRepeatedString(message, f, i)
                                         : r->GetString(message, f),
                                   f);
    return grows   ? r->AddString(&message, f, text)
           : count ? r->SetRepeatedString(&message, f, i, text)
                   : r->SetString(&message, f, text);
  }
  case FieldDescriptor::CPPTYPE_MESSAGE:
    if (count) {
      Message &entry = *r->MutableRepeatedMessage(&message, f, i);
      if (auto *dim = google::protobuf::DynamicCastMessage<
              onnx::TensorShapeProto::Dimension>(&entry);
          dim && !grows)
        return dim->set_dim_param(below(2) ? "n" : "m");
      return r->AddMessage(&message, f)->CopyFrom(entry);
    }
    [[fallthrough]];
  default:
    return r->ClearField(&message, f);
  }
}

size_t mutateModel(char *data, size_t size, size_t room, unsigned seed) {
  onnx::ModelProto model;
  if (seed % 8 == 0 || !model.ParseFromString({data, size}))
    return LLVMFuzzerMutate(data, size, room);
  Mutator(model, seed / 8).mutate();
  size_t bytes = model.ByteSizeLong();
  return bytes <= room && model.SerializeToArray(data, static_cast<int>(room))
             ? bytes
             : size;
}
