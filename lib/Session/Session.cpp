#include "lib/Session/Session.h"

#include "lib/Support/Error.h"

namespace onnxc {

void throwUnlessOk(onnxc_status status, const char *message) {
  if (status != ONNXC_OK)
    throw Error(status == ONNXC_OVER_BUDGET   ? Status::OverBudget
                : status == ONNXC_UNSUPPORTED ? Status::Unsupported
                                              : Status::Invalid,
                message);
}

ContextHandle createContext(const onnxc_model &model,
                            const onnxc_options &options) {
  char message[512] = "";
  onnxc_options told = options;
  told.message = message;
  told.message_capacity = sizeof message;
  onnxc_context *context = nullptr;
  throwUnlessOk(onnxc_create(&model, &told, &context), message);
  return {context, onnxc_destroy};
}

onnxc_value Session::refer(const HostValue &value) {
  if (value.kind != ONNXC_TENSOR) {
    std::vector<onnxc_value> &list = items.emplace_back();
    for (const HostValue &item : value.items)
      list.push_back(refer(item));
    return onnxc_container(static_cast<onnxc_kind>(value.kind), list.size(),
                           list.data());
  }
  const void *data = value.bytes.data.data();
  if (value.type->code == ONNXC_STRING) {
    std::vector<onnxc_string> &list = texts.emplace_back();
    for (const std::string &text : value.texts)
      list.push_back({text.data(), text.size()});
    data = list.data();
  }
  return onnxc_input(static_cast<onnxc_type>(value.type->code),
                     static_cast<int32_t>(value.shape.size()),
                     value.shape.data(), data);
}

Session::Session(const onnxc_model &model, const onnxc_options &options,
                 std::vector<HostValue> inputs)
    : tensors(std::move(inputs)),
      outputValues(model.output_count, onnxc_output(nullptr, 0)),
      handle(createContext(model, options)) {
  for (const HostValue &tensor : tensors)
    inputValues.push_back(refer(tensor));
  onnxc_status status = onnxc_measure(context(), inputValues.data(),
                                      outputValues.data(), nullptr);
  throwUnlessOk(status, onnxc_message(context()));
  for (onnxc_value &output : outputValues) {
    ArrayRef shape(output.shape, std::max(output.rank, 0));
    std::shared_ptr<char[]> &buffer = buffers.emplace_back();
    if (output.kind != ONNXC_TENSOR || output.type == ONNXC_STRING ||
        output.rank < 0 || llvm::is_contained(shape, -1))
      continue;
    output.capacity =
        countElements(shape) * ElementType::find(output.type)->bytes();
    buffer = allocateTensor(output.capacity);
    output.buffer = buffer.get();
  }
}

void Session::run() {
  if (onnxc_model_of(context())->state_count > 0)
    onnxc_rewind(context(), 0);
  onnxc_status status =
      onnxc_run(context(), inputValues.data(), outputValues.data());
  throwUnlessOk(status, onnxc_message(context()));
}

static HostValue viewOf(const onnxc_value &value) {
  HostValue result{.kind = value.kind};
  if (value.kind != ONNXC_TENSOR) {
    for (const onnxc_value &item :
         ArrayRef(static_cast<const onnxc_value *>(value.data), value.count))
      result.items.push_back(viewOf(item));
    return result;
  }
  result.type = ElementType::find(value.type);
  result.shape.assign(value.shape, value.shape + value.rank);
  auto count = static_cast<size_t>(countElements(result.shape));
  if (value.type == ONNXC_STRING)
    for (onnxc_string text :
         ArrayRef(static_cast<const onnxc_string *>(value.data), count))
      result.texts.emplace_back(text.data, text.length);
  else
    result.bytes.data = {static_cast<const char *>(value.data),
                         count * result.type->bytes()};
  return result;
}

std::vector<HostValue> Session::outputs() const {
  std::vector<HostValue> results;
  for (auto [value, buffer] : llvm::zip(outputValues, buffers))
    results.emplace_back(viewOf(value)).bytes.owner = buffer;
  return results;
}

} // namespace onnxc
