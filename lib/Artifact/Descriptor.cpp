#include "lib/Artifact/Descriptor.h"

#include "lib/Artifact/SizeTable.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Symbols.h"
#include "onnxc/runtime.h"

namespace onnxc {

static Datum describeDim(ConstantData &data, const Size &size,
                         ArrayRef<Size> dims) {
  Size shown = withDeclaredNames(size);
  const Size *dim = llvm::find(dims, shown);
  Address name =
      size.isStatic()       ? Address()
      : dependsOnData(size) ? data.string("?")
      : shown.asSymbol()
          ? data.string(shown.asSymbol()->name)
          : data.string(formatv("{0}", shown.isStatic() ? size : shown).str());
  auto [lo, hi] = size.bounds();
  return data.record("onnxc_dim",
                     {{"name", name},
                      {"min", saturate(std::max(lo, 0.0))},
                      {"max", saturate(std::max(hi, 0.0))},
                      {"index", dim != dims.end() ? dim - dims.begin() : -1}});
}

/// `type` is the port's tensor, or an item of a container: see ContainerType.
static Address describePort(ConstantData &data, StringRef name, Type type,
                            graph::ContainerType container,
                            ArrayRef<Size> dims) {
  if (!type)
    return {};
  Size unknown = Size::symbol(std::string(1, runTimeMark));
  std::optional<Shape> shape;
  if (auto tensor = dyn_cast<TensorType>(type))
    shape.emplace(tensor.getShape());
  else if (container)
    shape = Shape{unknown};
  else if (auto ranked = dyn_cast<RankedTensorType>(type))
    shape = llvm::map_to_vector(ranked.getShape(), [&](int64_t size) {
      return size < 0 ? unknown : size;
    });

  auto dim = [&](const Size &size) { return describeDim(data, size, dims); };
  auto inner = [&](Type item) {
    return describePort(data, name, item,
                        dyn_cast_or_null<graph::ContainerType>(item), dims);
  };
  Type element = innermostElement(container ? container : type);
  return data.add(
      data.record("onnxc_port",
                  {{"name", data.string(name)},
                   {"kind", container ? llvm::to_underlying(container.getKind())
                                      : ONNXC_TENSOR},
                   {"type", ElementType::find(element)->code},
                   {"rank", shape ? std::ssize(*shape) : -1},
                   {"shape", data.array(shape.value_or(Shape()), dim)},
                   {"item", inner(container ? container.getItem() : nullptr)},
                   {"keys", inner(container ? container.getKey() : nullptr)}}));
}

static Address describeMetadata(ConstantData &data, const Metadata &metadata) {
  auto text = [&](StringRef bytes) {
    return data.record("onnxc_string", {{"data", data.string(bytes)},
                                        {"length", bytes.size()}});
  };
  auto property = [&](const auto &pair) {
    return data.record("onnxc_property", {{"key", text(pair.first)},
                                          {"value", text(pair.second)}});
  };
  return data.add(
      data.record("onnxc_metadata",
                  {{"struct_size", data.sizeOf("onnxc_metadata")},
                   {"producer_name", text(metadata.producerName)},
                   {"producer_version", text(metadata.producerVersion)},
                   {"domain", text(metadata.domain)},
                   {"description", text(metadata.description)},
                   {"graph_name", text(metadata.graphName)},
                   {"graph_description", text(metadata.graphDescription)},
                   {"version", metadata.version.value_or(ONNXC_NO_VERSION)},
                   {"property_count", metadata.properties.size()},
                   {"properties", data.array(metadata.properties, property)}}));
}

static Address describeLaunch(ConstantData &data,
                              const Summary::Launch &launch) {
  auto name = [&](StringRef node) { return data.pointer(data.string(node)); };
  return data.add(data.record(
      "onnxc_launch", {{"kernel", data.string(launch.kernel)},
                       {"strategy", data.string(launch.strategy)},
                       {"node_count", launch.nodes.size()},
                       {"nodes", data.array(launch.nodes, name)},
                       {"device", launch.device ? ONNXC_CUDA : ONNXC_CPU}}));
}

static onnxc_role roleOf(const plan::Port &input) {
  return !input.role                                ? ONNXC_GIVEN
         : input.hasTokens()                        ? ONNXC_TOKENS
         : input.role == graph::InputRole::FirstRun ? ONNXC_FIRST_RUN
                                                    : ONNXC_DERIVED;
}

Datum describeModel(ConstantData &data, StringRef name, const Summary &summary,
                    ArrayRef<cpu::Machine> machines) {
  const plan::Signature &signature = summary.signature;
  const MemoryMap &memory = summary.memory;
  const std::optional<Summary::Device> &gpu = summary.gpu;
  auto dim = [&](const Size &size) {
    return describeDim(data, size, signature.dims);
  };
  auto port = [&](const plan::Port &port) {
    return data.pointer(describePort(
        data, port.name, port.unranked ? Type(port.unranked) : Type(port.type),
        port.container, signature.dims));
  };
  auto launch = [&](const Summary::Launch &launch) {
    return data.pointer(describeLaunch(data, launch));
  };
  std::string roles;
  for (const plan::Port &input : signature.inputs)
    roles += static_cast<char>(roleOf(input));

  return data.record(
      "onnxc_model",
      {{"struct_size", data.sizeOf("onnxc_model")},
       {"abi_version", ONNXC_ABI_VERSION},
       {"functions", data.variable("onnxc_runtime_functions")},
       {"name", data.string(name)},
       {"compiler_version", data.string(ONNXC_VERSION)},
       {"triple", data.string(machines.front().triple)},
       {"cpu", data.string(namesOf(machines))},
       {"input_count", signature.inputs.size()},
       {"output_count", signature.outputs.size()},
       {"dim_count", signature.dims.size()},
       {"launch_count", summary.launches.size()},
       {"inputs", data.array(signature.inputs, port)},
       {"outputs", data.array(signature.outputs, port)},
       {"dims", data.array(signature.dims, dim)},
       {"launches", data.array(summary.launches, launch)},
       {"weights_bytes", summary.weightBytes},
       {"activation_bytes", summary.activationBytes},
       {"workspace_bytes", summary.workspaceBytes},
       {"arena_alignment", plan::bufferAlignment},
       {"memory_budget", memory.budget.value_or(0)},
       {"fixed_bytes", memory.weights + memory.state + memory.contextBytes},
       {"thread_bytes", threadBytes},
       {"weights_file", summary.weightsFile.empty()
                            ? Address()
                            : data.string(summary.weightsFile)},
       {"gpu", gpu ? data.string(gpu->code.gpu.name()) : Address()},
       {"cuda_memory_budget", gpu ? gpu->memory.budget.value_or(0) : 0},
       {"cuda_fixed_bytes",
        gpu ? gpu->memory.weights + gpu->memory.state + gpu->memory.runtime
            : 0},
       {"cuda_arena_bytes", !gpu ? 0
                            : gpu->memory.isArenaBounded
                                ? gpu->memory.activations
                                : ONNXC_UNBOUNDED},
       {"state_count", signature.states.size()},
       {"state",
        data.array(llvm::map_to_vector(signature.states, plan::portOf), port)},
       {"state_bytes", signature.stateBytes()},
       {"metadata", describeMetadata(data, summary.metadata)},
       {"sequence_count", signature.maxSequences()},
       {"input_roles", data.blob(roles, 1)}});
}

} // namespace onnxc
