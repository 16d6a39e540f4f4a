#include "test/StandIn/LoadedModule.h"

#include "test/StandIn/Ptx/Failure.h"

namespace onnxc::standin {

static std::string textOf(StringRef image) {
  if (image.starts_with("\177ELF"))
    throw Failure(CUDA_ERROR_NO_BINARY_FOR_GPU);
  return image.str();
}

LoadedModule::LoadedModule(Device &device, const char *image)
    : text(textOf(image)), module(text) {
  if (module.isSpecific ? module.target != device.capability
                        : module.target > device.capability)
    throw Failure(CUDA_ERROR_INVALID_PTX);

  llvm::StringMap<uint64_t> addresses;
  for (const Variable &variable : module.variables) {
    if (variable.space != Space::Global)
      continue;
    Allocation &own = variables.emplace_back(
        device.memory,
        std::max<uint64_t>(variable.bytes, variable.initializer.size()));
    std::fill_n(own.bytes(), own.size(), 0);
    llvm::copy(variable.initializer, own.bytes());
    std::fill_n(device.memory.writersOf(own.address()), own.size(),
                Memory::theHost);
    addresses[variable.name] = own.address();
  }
  for (const Entry &entry : module.entries) {
    try {
      kernels[entry.name] =
          std::make_shared<Kernel>(device, module, entry, addresses);
    } catch (const Failure &failure) {
      fail(failure.code, "kernel {0}: {1}", entry.name, failure.what());
    }
  }
}

std::weak_ptr<Kernel> LoadedModule::findKernel(StringRef name) const {
  if (std::shared_ptr<Kernel> kernel = kernels.lookup(name))
    return kernel;
  fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel {0}", name);
}

} // namespace onnxc::standin
