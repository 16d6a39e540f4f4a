// The inputs of run, bench and verify.

#include "tools/onnxc/Commands.h"
#include "llvm/Support/FileSystem.h"

#include <random>

namespace onnxc::cli {

std::vector<HostValue> randomInputs(const Artifact &artifact,
                                    const std::map<std::string, int64_t> &sizes,
                                    StringRef flag, int64_t usual) {
  SmallVector<onnxc_dim> dims;
  for (const onnxc_port *port : artifact.inputs())
    llvm::copy_if(ArrayRef(port->shape, std::max(port->rank, 0)),
                  std::back_inserter(dims),
                  [](const onnxc_dim &dim) { return dim.name; });
  for (const std::string &name : llvm::make_first_range(sizes))
    if (llvm::none_of(dims,
                      [&](const onnxc_dim &dim) { return name == dim.name; }))
      wrongUsage("{0}: the artifact has no free dimension '{1}'", flag, name);
  return randomInputs(artifact, [&](const onnxc_dim &dim) {
    auto given = sizes.find(dim.name);
    return given != sizes.end() ? given->second
                                : std::clamp(usual, dim.min, dim.max);
  });
}

std::string describe(const HostValue &value) {
  if (value.kind == ONNXC_TENSOR)
    return value.type->name.str() + toString(Shape(ArrayRef(value.shape)));
  return formatv(
      "{0} of {1}",
      stringifyContainerKind(static_cast<graph::ContainerKind>(value.kind)),
      value.kind == ONNXC_MAP ? value.items[0].shape[0]
                              : std::ssize(value.items));
}

const llvm::fltSemantics *floatFormat(const ElementType &type) {
  static MLIRContext context(MLIRContext::Threading::DISABLED);
  auto real = dyn_cast<FloatType>(type.get(&context));
  return real ? &real.getFloatSemantics() : nullptr;
}

double realAt(const HostValue &tensor, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, &tensor.bytes.data[index * tensor.type->bytes()],
              tensor.type->bytes());
  if (tensor.type->code == ONNXC_FLOAT)
    return llvm::bit_cast<float>(static_cast<uint32_t>(bits));
  return APFloat(*floatFormat(*tensor.type),
                 APInt(64, bits).trunc(tensor.type->bits))
      .convertToDouble();
}

static std::string numberedFile(StringRef folder, StringRef kind,
                                size_t index) {
  return formatv("{0}/{1}_{2}.pb", folder, kind, index);
}

std::vector<std::string> numberedFiles(StringRef folder, StringRef kind) {
  std::vector<std::string> files;
  while (llvm::sys::fs::exists(numberedFile(folder, kind, files.size())))
    files.push_back(numberedFile(folder, kind, files.size()));
  return files;
}

std::vector<HostValue> readNumbered(StringRef folder, StringRef kind,
                                    ArrayRef<const onnxc_port *> ports) {
  size_t count = ports.size();
  auto path = [&](size_t index) { return numberedFile(folder, kind, index); };
  if (llvm::sys::fs::exists(path(count)))
    invalid("'{0}' is one too many: the model has {1} {2}s", path(count), count,
            kind);
  std::vector<HostValue> tensors;
  tensors.reserve(count);
  for (size_t index = 0; index < count; ++index)
    tensors.push_back(readValueFile(path(index), ports[index]->kind));
  return tensors;
}

std::vector<HostValue> readInputs(const Artifact &artifact,
                                  const RunFlags &flags) {
  if (!flags.data.empty())
    return readNumbered(flags.data, "input", artifact.inputs());

  auto names =
      llvm::map_to_vector(artifact.inputs(), [](const onnxc_port *port) {
        return std::string(port->name);
      });
  for (const std::string &name : llvm::make_first_range(flags.inputs))
    if (!llvm::is_contained(names, name))
      wrongUsage("the model has no input '{0}'; it has: {1}", name,
                 llvm::make_range(names.begin(), names.end()));
  std::vector<HostValue> tensors;
  for (auto [name, port] : llvm::zip(names, artifact.inputs())) {
    if (!flags.inputs.contains(name))
      wrongUsage("input '{0}' is missing; give --input {0}=FILE, or --data DIR",
                 name);
    tensors.push_back(readValueFile(flags.inputs.at(name), port->kind));
  }
  return tensors;
}

FileClaims claimsOfRun(const Artifact &artifact, const RunFlags &flags,
                       ArrayRef<HostValue> inputs) {
  FileClaims claims;
  claims.read(artifact.files(flags.runtime));
  for (const HostValue &input : inputs)
    claims.read(input.files);
  return claims;
}

std::vector<HostValue>
randomInputs(const Artifact &artifact,
             function_ref<int64_t(const onnxc_dim &)> sizeOf) {
  std::mt19937 generator(0);
  std::normal_distribution<double> normal;
  std::vector<HostValue> tensors;
  for (const onnxc_port *port : artifact.inputs()) {
    if (port->kind != ONNXC_TENSOR)
      wrongUsage(
          "input '{0}' is not a tensor, and cannot be random; give --data DIR",
          port->name);
    if (port->rank < 0)
      wrongUsage("input '{0}' has no fixed rank, and cannot be random; give "
                 "--data DIR, or compile with --shape",
                 port->name);
    HostValue &tensor = tensors.emplace_back();
    tensor.type = ElementType::find(port->type);
    for (const onnxc_dim &dim : ArrayRef(port->shape, port->rank))
      tensor.shape.push_back(dim.name ? sizeOf(dim) : dim.min);

    const llvm::fltSemantics *format = floatFormat(*tensor.type);
    std::string bytes;
    for (int64_t left = countElements(tensor.shape); left > 0; --left) {
      double real = normal(generator);
      uint64_t bits = real > 0;
      if (format) {
        APFloat rounded(
            APFloat::semanticsHasSignedRepr(*format) ? real : std::abs(real));
        bool isInexact = false;
        rounded.convert(*format, APFloat::rmNearestTiesToEven, &isInexact);
        bits = rounded.bitcastToAPInt().getZExtValue();
      }
      if (port->type == ONNXC_STRING)
        tensor.texts.push_back(std::to_string(bits));
      else
        bytes.append(reinterpret_cast<const char *>(&bits),
                     tensor.type->bytes());
    }
    tensor.bytes = OwnedBytes::adopt(std::move(bytes));
  }
  return tensors;
}

} // namespace onnxc::cli
