// `bench` for a decoder with state: times a prompt, and the tokens after it.

#include "tools/onnxc/Commands.h"

#include <chrono>

namespace onnxc::cli {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

namespace {
struct Timing {
  double promptMs, tokenMs;
  size_t steps;
};
} // namespace

static const onnxc_port *tokensOf(const Artifact &artifact) {
  for (auto [position, port] : llvm::enumerate(artifact.inputs()))
    if (onnxc_role_of(&artifact.model(), static_cast<int32_t>(position)) ==
            ONNXC_TOKENS &&
        port->rank == 2)
      return port;
  return nullptr;
}

bool canGenerate(const Artifact &artifact) {
  return tokensOf(artifact) &&
         llvm::any_of(artifact.outputs(), [](const onnxc_port *port) {
           return StringRef(port->name) == "logits";
         });
}

/// The prompts are done once the last sequence has its first token.
static Timing generateOnce(onnxc_context *context,
                           MutableArrayRef<onnxc_request> requests) {
  std::vector<Clock::time_point> times;
  requests.back().user = &times;
  requests.back().on_token = [](void *user, int64_t) {
    static_cast<decltype(times) *>(user)->push_back(Clock::now());
    return 0;
  };
  onnxc_rewind(context, 0);
  Clock::time_point start = Clock::now();
  onnxc_status status = onnxc_generate(context, requests.data(),
                                       static_cast<int32_t>(requests.size()));
  throwUnlessOk(status, onnxc_message(context));
  size_t steps = times.size() - 1;
  if (steps == 0)
    wrongUsage(
        "the prompt leaves no room for a token; shorten it with --prompt");
  return {Milliseconds(times.front() - start).count(),
          Milliseconds(times.back() - times.front()).count() /
              static_cast<double>(steps),
          steps};
}

/// By default a prompt takes at most half of the longest state.
static int64_t usualPrompt(const Artifact &artifact) {
  int64_t length = 128;
  for (const onnxc_port *port : artifact.state())
    for (const onnxc_dim &dim : ArrayRef(port->shape, port->rank))
      if (dim.name && dim.min == 0)
        length = std::clamp<int64_t>(dim.max / 2, 1, length);
  return length;
}

llvm::json::Object benchGeneration(const Artifact &artifact,
                                   const BenchFlags &flags, int64_t runs) {
  if (!tokensOf(artifact))
    wrongUsage("--prompt, --tokens and --sequences are for a model that has "
               "'input_ids', and was compiled with --state");
  const onnxc_model &model = artifact.model();
  int64_t length = flags.prompt.value_or(usualPrompt(artifact)),
          sequences = flags.sequences.value_or(1);
  if (sequences > onnxc_sequence_count(&model))
    wrongUsage("--sequences: the artifact keeps {0}; a range such as --dim "
               "batch=1..{1} gives it more",
               onnxc_sequence_count(&model), sequences);

  // An encoder's output is random, and as long as the prompt unless --dim says.
  std::map<std::string, int64_t> sizes = flags.dims;
  auto roleOf = [&](size_t i) {
    return onnxc_role_of(&model, static_cast<int32_t>(i));
  };
  for (auto [position, port] : llvm::enumerate(artifact.inputs()))
    if (roleOf(position) == ONNXC_FIRST_RUN && port->shape[1].name)
      sizes.try_emplace(port->shape[1].name,
                        std::min(length, port->shape[1].max));
  std::vector<HostValue> others = randomInputs(artifact, sizes, "--dim", 1);
  std::vector<onnxc_value> inputs;
  for (auto [position, tensor] : llvm::enumerate(others))
    inputs.push_back(
        roleOf(position) == ONNXC_DERIVED || tensor.type->code == ONNXC_STRING
            ? onnxc_left_out()
            : onnxc_input(static_cast<onnxc_type>(tensor.type->code),
                          static_cast<int32_t>(tensor.shape.size()),
                          tensor.shape.data(), tensor.bytes.data.data()));

  std::vector<int64_t> prompt(length, 1);
  std::vector<onnxc_request> requests(
      sequences, onnxc_request_for(prompt.data(), prompt.size(),
                                   flags.tokens.value_or(64) + 1));
  for (auto [index, request] : llvm::enumerate(requests)) {
    request.sequence = static_cast<int32_t>(index);
    request.inputs = inputs.data();
  }

  ContextHandle context =
      createContext(model, artifact.completed(flags.run.runtime));
  generateOnce(context.get(), requests);
  std::vector<Timing> timings(runs);
  for (Timing &timing : timings)
    timing = generateOnce(context.get(), requests);
  auto medianOf = [&](double Timing::*field) {
    std::ranges::sort(timings, {}, field);
    return timings[timings.size() / 2].*field;
  };
  double promptMs = medianOf(&Timing::promptMs),
         tokenMs = medianOf(&Timing::tokenMs),
         promptRate = static_cast<double>(sequences * length) * 1e3 / promptMs,
         tokenRate = static_cast<double>(sequences) * 1e3 / tokenMs;
  if (!flags.json)
    llvm::outs() << formatv(
        "a prompt of {0} tokens: {1:F4} ms, {2:F1} tokens/s\n"
        "{3} tokens after it: {4:F4} ms each, {5:F1} tokens/s\n",
        length, promptMs, promptRate, timings.front().steps, tokenMs,
        tokenRate);
  return llvm::json::Object{{"prompt", length},
                            {"prompt_ms", promptMs},
                            {"prompt_tokens_per_s", promptRate},
                            {"tokens", timings.front().steps},
                            {"token_ms", tokenMs},
                            {"tokens_per_s", tokenRate},
                            {"sequences", sequences}};
}

} // namespace onnxc::cli
