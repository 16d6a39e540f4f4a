// The inputs of run, bench and verify.

#include "tools/onnxc/Commands.h"
#include "llvm/Support/FileSystem.h"

#include <random>

namespace onnxc::cli {

std::string describe(const HostTensor &tensor) {
  return tensor.type->name.str() + toString(Shape(ArrayRef(tensor.shape)));
}

std::vector<HostTensor> readNumbered(StringRef folder, StringRef kind,
                                     size_t count) {
  auto path = [&](size_t index) {
    return formatv("{0}/{1}_{2}.pb", folder, kind, index).str();
  };
  if (llvm::sys::fs::exists(path(count)))
    invalid("'{0}' is one too many: the model has {1} {2}s", path(count), count,
            kind);
  std::vector<HostTensor> tensors;
  tensors.reserve(count);
  for (size_t index = 0; index < count; ++index)
    tensors.push_back(readTensorFile(path(index)));
  return tensors;
}

std::vector<HostTensor> readInputs(const Artifact &artifact,
                                   const RunFlags &flags) {
  if (!flags.data.empty())
    return readNumbered(flags.data, "input", artifact.inputs().size());

  auto names =
      llvm::map_to_vector(artifact.inputs(), [](const onnxc_port *port) {
        return std::string(port->name);
      });
  for (const std::string &name : llvm::make_first_range(flags.inputs))
    if (!llvm::is_contained(names, name))
      wrongUsage("the model has no input '{0}'; it has: {1}", name,
                 llvm::make_range(names.begin(), names.end()));
  std::vector<HostTensor> tensors;
  for (const std::string &name : names) {
    if (!flags.inputs.contains(name))
      wrongUsage("input '{0}' is missing; give --input {0}=FILE, or --data DIR",
                 name);
    tensors.push_back(readTensorFile(flags.inputs.at(name)));
  }
  return tensors;
}

std::vector<HostTensor>
randomInputs(const Artifact &artifact,
             function_ref<int64_t(const onnxc_dim &)> sizeOf) {
  std::mt19937 generator(0);
  std::normal_distribution<double> normal;
  std::vector<HostTensor> tensors;
  for (const onnxc_port *port : artifact.inputs()) {
    HostTensor &tensor = tensors.emplace_back();
    tensor.type = ElementType::find(port->type);
    for (const onnxc_dim &dim : ArrayRef(port->shape, port->rank))
      tensor.shape.push_back(dim.name ? sizeOf(dim) : dim.min);

    std::string bytes(countElements(tensor.shape) * tensor.type->bytes(), 0);
    for (size_t at = 0; at < bytes.size(); at += tensor.type->bytes()) {
      double wide = normal(generator);
      auto narrow = static_cast<float>(wide);
      if (port->type == ONNXC_FLOAT)
        std::memcpy(&bytes[at], &narrow, sizeof narrow);
      else if (port->type == ONNXC_DOUBLE)
        std::memcpy(&bytes[at], &wide, sizeof wide);
      else
        bytes[at] = static_cast<char>(wide > 0);
    }
    tensor.bytes = OwnedBytes::adopt(std::move(bytes));
  }
  return tensors;
}

} // namespace onnxc::cli
