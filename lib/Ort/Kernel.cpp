#include "lib/Ort/Kernel.h"

#include "lib/Ort/PoolExecutor.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringMap.h"

#include <cstring>
#include <deque>
#include <dlfcn.h>

namespace onnxc::ort {

Library::Library(const std::string &path, std::string weights)
    : weights(std::move(weights)) {
  load(path);
}

Library::Library(cache::Compiled given) : weights(given.weights) {
  load(compiled.emplace(std::move(given)).library);
}

Library::Library(StringRef code) { load(memory.emplace(code).path()); }

void Library::load(const std::string &path) {
  handle = {dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose};
  void *function = handle ? dlsym(handle.get(), ONNXC_ENTRY_SYMBOL) : nullptr;
  if (!function)
    invalid("cannot load a compiled model: {0}", StringRef(dlerror()));
  entry = reinterpret_cast<const onnxc_model *(*)()>(function)();
  if (entry->abi_version > ONNXC_ABI_VERSION)
    unsupported("a compiled model has ABI version {0}, and this provider knows "
                "up to {1}",
                entry->abi_version, ONNXC_ABI_VERSION);
}

[[noreturn]] static void fail(onnxc_status status, const char *message) {
  bool isWrong = status == ONNXC_INVALID_INPUT;
  throw Ort::Exception(message, isWrong ? ORT_INVALID_ARGUMENT : ORT_FAIL);
}

class Kernel::Runner {
public:
  explicit Runner(const Kernel &kernel);
  Runner(const Runner &) = delete;
  ~Runner() { onnxc_destroy(context); }

  void run(Ort::KernelContext call);

private:
  /// For as many threads as the executor has.
  void renewContext();
  void bindInput(size_t port, Ort::ConstValue value);
  static void copyOutput(const onnxc_value &result, Ort::UnownedValue tensor);

  const Kernel &kernel;
  PoolExecutor executor;
  onnxc_context *context = nullptr;
  std::vector<onnxc_value> inputs, outputs;
  /// What the inputs point to.
  std::vector<std::vector<int64_t>> shapes;
  std::deque<std::string> texts;
  std::deque<std::vector<onnxc_string>> strings;
};

Kernel::Runner::Runner(const Kernel &kernel)
    : kernel(kernel), executor(kernel.settings),
      inputs(kernel.inputPositions.size()),
      outputs(kernel.outputPositions.size()), shapes(inputs.size()) {
  renewContext();
}

void Kernel::Runner::renewContext() {
  onnxc_destroy(std::exchange(context, nullptr));
  char message[512] = "";
  onnxc_options options = onnxc_default_options();
  options.executor = &executor;
  options.memory_budget = kernel.settings.memoryBudget;
  options.flush_denormals = kernel.settings.flushesDenormals;
  options.message = message;
  options.message_capacity = sizeof message;
  if (!kernel.library->weights.empty())
    options.weights_path = kernel.library->weights.c_str();
  if (onnxc_status status =
          onnxc_create(&kernel.library->model(), &options, &context))
    fail(status, message);
}

void Kernel::Runner::bindInput(size_t port, Ort::ConstValue value) {
  std::vector<int64_t> &shape = shapes[port];
  ONNXTensorElementDataType element{};
  if (hostApi >= 24) { // This allocates nothing.
    Ort::Value::Shape own{};
    value.GetTensorElementTypeAndShapeDataReference(element, own);
    shape.assign(own.shape, own.shape + own.shape_len);
  } else {
    Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
    element = info.GetElementType();
    shape = info.GetShape();
  }
  auto type = static_cast<onnxc_type>(element);
  const void *data = value.GetTensorRawData();
  if (type == ONNXC_STRING) {
    std::vector<onnxc_string> &elements = strings.emplace_back();
    for (size_t index :
         llvm::seq(value.GetTensorTypeAndShapeInfo().GetElementCount())) {
      const std::string &text =
          texts.emplace_back(value.GetStringTensorElement(index));
      elements.push_back({text.data(), text.size()});
    }
    data = elements.data();
  }
  inputs[port] =
      onnxc_input(type, static_cast<int32_t>(shape.size()), shape.data(), data);
}

void Kernel::Runner::copyOutput(const onnxc_value &result,
                                Ort::UnownedValue tensor) {
  if (result.type != ONNXC_STRING) {
    if (size_t bytes = tensor.GetTensorSizeInBytes())
      std::memcpy(tensor.GetTensorMutableRawData(), result.data, bytes);
    return;
  }
  ArrayRef elements(static_cast<const onnxc_string *>(result.data),
                    tensor.GetTensorTypeAndShapeInfo().GetElementCount());
  for (auto [index, text] : llvm::enumerate(elements))
    std::copy_n(text.data, text.length,
                tensor.GetResizedStringTensorElementBuffer(index, text.length));
}

void Kernel::Runner::run(Ort::KernelContext call) {
  auto require = [&](onnxc_status status) {
    if (status != ONNXC_OK)
      fail(status, onnxc_message(context));
  };
  if (executor.recount(call.GetOrtKernelContext()) || !context)
    renewContext();
  texts.clear();
  strings.clear();
  for (auto [port, position] : llvm::enumerate(kernel.inputPositions))
    bindInput(port, call.GetInput(position));

  // The run writes straight into each output whose shape is known before it.
  llvm::fill(outputs, onnxc_output(nullptr, 0));
  require(onnxc_measure(context, inputs.data(), outputs.data(), nullptr));
  for (auto [output, position] : llvm::zip(outputs, kernel.outputPositions)) {
    if (output.type == ONNXC_STRING || output.rank < 0 ||
        llvm::is_contained(ArrayRef(output.shape, output.rank), -1))
      continue;
    Ort::UnownedValue tensor =
        call.GetOutput(position, output.shape, output.rank);
    output = onnxc_output(tensor.GetTensorMutableRawData(),
                          tensor.GetTensorSizeInBytes());
  }
  onnxc_status status = ONNXC_OK;
  executor.serve(call.GetOrtKernelContext(), [&] {
    status = onnxc_run(context, inputs.data(), outputs.data());
  });
  require(status);
  for (auto [output, position] : llvm::zip(outputs, kernel.outputPositions))
    if (!output.buffer)
      copyOutput(output, call.GetOutput(position, output.shape, output.rank));
}

static std::vector<size_t>
positionsIn(const std::vector<Ort::ConstValueInfo> &values,
            ArrayRef<std::string> names) {
  llvm::StringMap<size_t> byName;
  for (auto [position, value] : llvm::enumerate(values))
    if (value)
      byName[value.GetName()] = position;
  std::vector<size_t> positions;
  for (const std::string &name : names) {
    if (!byName.contains(name))
      invalid("ONNX Runtime's fused node lacks the value '{0}'", name);
    positions.push_back(byName[name]);
  }
  return positions;
}

Kernel::Kernel(std::unique_ptr<Library> loaded, Ort::ConstNode fused,
               ArrayRef<std::string> inputs, ArrayRef<std::string> outputs,
               Settings settings)
    : OrtNodeComputeInfo{}, library(std::move(loaded)),
      settings(std::move(settings)),
      inputPositions(positionsIn(fused.GetInputs(), inputs)),
      outputPositions(positionsIn(fused.GetOutputs(), outputs)) {
  const onnxc_model &model = library->model();
  if (std::ssize(inputs) != model.input_count ||
      std::ssize(outputs) != model.output_count)
    invalid("the compiled model of node '{0}' has other inputs or outputs",
            fused.GetName());
  ort_version_supported = oldestApi;
  CreateState = [](OrtNodeComputeInfo *, OrtNodeComputeContext *,
                   void **state) -> OrtStatus * {
    *state = nullptr;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo *self, void *, OrtKernelContext *call) {
    return guarded([&] {
      static_cast<Kernel *>(self)->compute(Ort::KernelContext(call));
    });
  };
  ReleaseState = [](OrtNodeComputeInfo *, void *) {};
  idle.push_back(std::make_unique<Runner>(*this));
}

Kernel::~Kernel() = default;

/// Concurrent runs get a context each. Under a budget they take turns instead.
void Kernel::compute(Ort::KernelContext call) {
  std::unique_lock lock(mutex);
  if (settings.memoryBudget)
    return idle.back()->run(call);
  if (idle.empty())
    idle.push_back(std::make_unique<Runner>(*this));
  std::unique_ptr<Runner> runner = std::move(idle.back());
  idle.pop_back();
  lock.unlock();
  auto giveBack = llvm::make_scope_exit([&] {
    lock.lock();
    idle.push_back(std::move(runner));
  });
  runner->run(call);
}

} // namespace onnxc::ort
