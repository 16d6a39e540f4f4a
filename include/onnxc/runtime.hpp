// The C++20 interface of a compiled model: a thin layer over runtime.h.
//
//   onnxc::Context context(classifier_model());
//   auto outputs = context.run({{"image", pixels, {1, 3, 224, 224}}});
//   std::span<const float> scores = outputs[0].as<float>();

#ifndef ONNXC_RUNTIME_HPP
#define ONNXC_RUNTIME_HPP

#include "runtime.h"

#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace onnxc {

class Error : public std::runtime_error {
public:
  Error(onnxc_status status, const std::string &message)
      : std::runtime_error(message), status(status) {}

  onnxc_status status;
};

/// The ONNX type of a C++ type. Specialize it for your own, such as a half.
template <typename T>
constexpr onnxc_type typeOf = [] {
  if constexpr (std::is_same_v<T, onnxc_string>) {
    return ONNXC_STRING;
  } else if constexpr (std::is_same_v<T, bool>) {
    return ONNXC_BOOL;
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? ONNXC_FLOAT : ONNXC_DOUBLE;
  } else {
    static_assert(std::is_integral_v<T>, "specialize onnxc::typeOf for it");
    constexpr bool sign = std::is_signed_v<T>;
    return sizeof(T) == 1   ? (sign ? ONNXC_INT8 : ONNXC_UINT8)
           : sizeof(T) == 2 ? (sign ? ONNXC_INT16 : ONNXC_UINT16)
           : sizeof(T) == 4 ? (sign ? ONNXC_INT32 : ONNXC_UINT32)
                            : (sign ? ONNXC_INT64 : ONNXC_UINT64);
  }
}();

/// An input: a view of the caller's elements, which must outlive the run.
class Input {
public:
  template <std::ranges::contiguous_range Range>
  Input(const Range &elements, std::vector<int64_t> dimensions)
      : shape(std::move(dimensions)),
        value(onnxc_input(typeOf<std::ranges::range_value_t<Range>>,
                          static_cast<int32_t>(shape.size()), nullptr,
                          std::ranges::data(elements))) {
    double count = 1; // A double, so that the product cannot wrap.
    for (int64_t size : shape)
      count *= static_cast<double>(size);
    if (count != static_cast<double>(std::ranges::size(elements)))
      throw Error(ONNXC_INVALID_INPUT,
                  "an input has " +
                      std::to_string(std::ranges::size(elements)) +
                      " elements, and its shape another number");
  }
  /// For a container, or a tensor on a GPU.
  Input(const onnxc_value &value) : value(value) {}

  /// The same two with the name that the model has for it.
  template <std::ranges::contiguous_range Range>
  Input(std::string_view port, const Range &elements,
        std::vector<int64_t> dimensions)
      : Input(elements, std::move(dimensions)) {
    portName = port;
  }
  Input(std::string_view port, const onnxc_value &given)
      : value(given), portName(port) {}

  /// Empty if its position says which it is.
  const std::string &name() const { return portName; }

  onnxc_value get() const {
    onnxc_value whole = value;
    whole.shape = value.shape ? value.shape : shape.data();
    return whole;
  }

private:
  std::vector<int64_t> shape;
  onnxc_value value;
  std::string portName;
};

/// A view of a result. Elements that the context owns are valid until the next
/// call on that context.
class Output {
public:
  /// An output whose elements the context will own.
  Output() = default;
  /// An output that the run writes to `buffer`.
  template <std::ranges::contiguous_range Range>
  Output(Range &&buffer)
    requires std::ranges::borrowed_range<Range>
      : value(onnxc_output(std::ranges::data(buffer),
                           std::as_writable_bytes(std::span(buffer)).size())) {}

  std::span<const int64_t> shape() const {
    return {value.shape, static_cast<size_t>(value.rank)};
  }

  template <typename T>
  std::span<const T> as() const {
    if (value.kind != ONNXC_TENSOR || value.type != typeOf<T>)
      throw Error(ONNXC_INVALID_ARGUMENT,
                  "the output is not a tensor of that type");
    size_t count = 1;
    for (int64_t size : shape())
      count *= static_cast<size_t>(size);
    return {static_cast<const T *>(value.data), count};
  }

  onnxc_value value = onnxc_output(nullptr, 0);
};

/// The metadata of the ONNX file. The strings point into the artifact.
struct ModelMetadata {
  explicit ModelMetadata(const onnxc_model *model) {
    auto view = [](onnxc_string text) {
      return std::string_view(text.data, text.length);
    };
    const onnxc_metadata &own = *onnxc_metadata_of(model);
    producerName = view(own.producer_name);
    producerVersion = view(own.producer_version);
    domain = view(own.domain);
    description = view(own.description);
    graphName = view(own.graph_name);
    graphDescription = view(own.graph_description);
    version = own.version;
    for (auto [key, value] : std::span(own.properties, own.property_count))
      properties.emplace(view(key), view(value));
  }

  std::string_view producerName, producerVersion, domain, description;
  std::string_view graphName, graphDescription;
  int64_t version = ONNXC_NO_VERSION;
  /// The model's `metadata_props`.
  std::map<std::string_view, std::string_view> properties;
};

/// What to generate for one sequence. `onnxc_request` explains the members.
struct Request {
  std::vector<int64_t> prompt;
  size_t maxTokens = SIZE_MAX;
  std::vector<int64_t> stopTokens = {};
  float temperature = 0;
  int32_t topK = 0;
  float topP = 0;
  std::optional<uint64_t> seed = {};
  /// Ends the request if it returns true. What it throws ends the call.
  std::function<bool(int64_t token)> onToken = {};
  /// The model's other inputs, by name.
  std::vector<Input> inputs = {};
  /// By default, the request's position in the call.
  std::optional<int32_t> sequence = {};
};

struct Generation {
  std::vector<int64_t> tokens;
  onnxc_finish finish = ONNXC_UNFINISHED;
};

/// Owns an `onnxc_context`. Each method throws an Error if it fails.
class Context {
public:
  explicit Context(const onnxc_model *model,
                   onnxc_options options = onnxc_default_options()) {
    char message[512] = "";
    options.message = message;
    options.message_capacity = sizeof message;
    onnxc_context *context = nullptr;
    if (onnxc_status status = onnxc_create(model, &options, &context))
      throw Error(status, message);
    handle.reset(context);
  }

  /// Runs the model. The outputs are in the model's order, and so are those
  /// inputs that have no name. Inputs that follow from the state may be left
  /// out. If `outputs` is empty, the context owns all results.
  std::vector<Output> run(const std::vector<Input> &inputs,
                          std::vector<Output> outputs = {}) {
    const onnxc_model &model = *onnxc_model_of(get());
    if (outputs.empty())
      outputs.resize(static_cast<size_t>(model.output_count));
    std::vector<onnxc_value> values = inOrder(inputs);
    if (std::cmp_not_equal(outputs.size(), model.output_count))
      refuseCounts();
    size_t inputCount = values.size();
    for (const Output &output : outputs)
      values.push_back(output.value);
    check(onnxc_run(get(), values.data(), values.data() + inputCount));
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i].value = values[inputCount + i];
    return outputs;
  }

  Generation generate(const Request &request) {
    return generate(std::span(&request, 1)).front();
  }
  /// For several sequences as one batch: see `onnxc_generate`.
  std::vector<Generation> generate(std::span<const Request> requests) {
    std::vector<Receiver> receivers(requests.size());
    std::vector<onnxc_request> plain;
    for (size_t i = 0; i < requests.size(); ++i) {
      receivers[i] = {get(), &requests[i],
                      inOrder(requests[i].inputs, /*hasTokens=*/false)};
      plain.push_back(receivers[i].plainRequest(static_cast<int32_t>(i)));
    }
    onnxc_status status =
        onnxc_generate(get(), plain.data(), static_cast<int32_t>(plain.size()));
    std::vector<Generation> results;
    for (size_t i = 0; i < plain.size(); ++i) {
      if (receivers[i].thrown)
        std::rethrow_exception(receivers[i].thrown);
      results.push_back({std::move(receivers[i].tokens),
                         static_cast<onnxc_finish>(plain[i].finish)});
    }
    check(status);
    return results;
  }

  /// The position of an output in what `run` returns.
  size_t outputIndex(std::string_view name) const {
    const onnxc_model &model = *onnxc_model_of(get());
    return find(name, model.outputs, model.output_count, "output");
  }

  ModelMetadata metadata() const {
    return ModelMetadata(onnxc_model_of(get()));
  }

  /// Ends the run in progress. Any thread may call it.
  void cancel() const { onnxc_cancel(get()); }

  int64_t stateLength() const { return onnxc_state_length(get()); }
  int64_t sequenceLength(int32_t sequence) const {
    return onnxc_sequence_length(get(), sequence);
  }
  /// Later calls apply to these sequences alone, or with none to all.
  void select(const std::vector<int32_t> &sequences = {}) {
    check(onnxc_select(get(), sequences.data(),
                       static_cast<int32_t>(sequences.size())));
  }
  void copySequence(int32_t from, int32_t to) {
    check(onnxc_copy_sequence(get(), from, to));
  }
  void rewind(int64_t length = 0) { check(onnxc_rewind(get(), length)); }
  std::vector<std::byte> saveState() {
    size_t bytes = 0;
    check(onnxc_save_state(get(), nullptr, 0, &bytes));
    std::vector<std::byte> saved(bytes);
    check(onnxc_save_state(get(), saved.data(), bytes, nullptr));
    return saved;
  }
  void restoreState(std::span<const std::byte> saved) {
    check(onnxc_restore_state(get(), saved.data(), saved.size()));
  }

  /// For calling the C API: `context.check(NAME_run(context.get(), ...))`.
  onnxc_context *get() const { return handle.get(); }
  void check(onnxc_status status) const {
    if (status != ONNXC_OK)
      throw Error(status, onnxc_message(get()));
  }

private:
  /// Collects the tokens of a request.
  struct Receiver {
    onnxc_context *context = nullptr;
    const Request *request = nullptr;
    std::vector<onnxc_value> inputs;
    std::vector<int64_t> tokens = {};
    std::exception_ptr thrown = {};

    onnxc_request plainRequest(int32_t position) {
      onnxc_request plain = onnxc_request_for(
          request->prompt.data(), request->prompt.size(), request->maxTokens);
      plain.stop_tokens = request->stopTokens.data();
      plain.stop_count = request->stopTokens.size();
      plain.inputs = inputs.data();
      plain.on_token = receive;
      plain.user = this;
      plain.seed =
          request->seed == 0U ? ONNXC_SEED_ZERO : request->seed.value_or(0);
      plain.temperature = request->temperature;
      plain.top_p = request->topP;
      plain.top_k = request->topK;
      plain.sequence = request->sequence.value_or(position);
      return plain;
    }

    /// An exception cannot pass through the runtime.
    static int receive(void *user, int64_t token) {
      Receiver &self = *static_cast<Receiver *>(user);
      try {
        self.tokens.push_back(token);
        return self.request->onToken && self.request->onToken(token);
      } catch (...) {
        self.thrown = std::current_exception();
        onnxc_cancel(self.context);
        return 1;
      }
    }
  };

  static size_t find(std::string_view name, const onnxc_port *const *ports,
                     int32_t count, const std::string &kind) {
    std::string names;
    for (int32_t i = 0; i < count; ++i) {
      if (name == ports[i]->name)
        return static_cast<size_t>(i);
      names.append(i ? ", " : "; it has: ").append(ports[i]->name);
    }
    throw Error(ONNXC_INVALID_ARGUMENT, "the model has no " + kind + " '" +
                                            std::string(name) + "'" + names);
  }

  [[noreturn]] void refuseCounts() const {
    const onnxc_model &model = *onnxc_model_of(get());
    throw Error(ONNXC_INVALID_ARGUMENT,
                "the model has " + std::to_string(model.input_count) +
                    " inputs and " + std::to_string(model.output_count) +
                    " outputs");
  }

  std::vector<onnxc_value> inOrder(const std::vector<Input> &inputs,
                                   bool hasTokens = true) const {
    const onnxc_model &model = *onnxc_model_of(get());
    std::vector<onnxc_value> values(static_cast<size_t>(model.input_count));
    std::vector<bool> isGiven(values.size());
    bool hasNames = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string &name = inputs[i].name();
      hasNames |= !name.empty();
      size_t at = name.empty()
                      ? i
                      : find(name, model.inputs, model.input_count, "input");
      if (at >= values.size())
        refuseCounts();
      if (isGiven[at])
        refuseInput(at, "is given twice");
      isGiven[at] = true;
      values[at] = inputs[i].get();
    }
    for (size_t i = 0; i < values.size(); ++i) {
      onnxc_role role = onnxc_role_of(&model, static_cast<int32_t>(i));
      if (!isGiven[i] &&
          (role == ONNXC_GIVEN || (role == ONNXC_TOKENS && hasTokens)))
        hasNames || !hasTokens ? refuseInput(i, "is missing") : refuseCounts();
    }
    return values;
  }

  [[noreturn]] void refuseInput(size_t position, const char *reason) const {
    throw Error(ONNXC_INVALID_ARGUMENT,
                std::string("input '") +
                    onnxc_model_of(get())->inputs[position]->name + "' " +
                    reason);
  }

  struct Destroy {
    void operator()(onnxc_context *context) const { onnxc_destroy(context); }
  };
  std::unique_ptr<onnxc_context, Destroy> handle;
};

} // namespace onnxc

#endif
