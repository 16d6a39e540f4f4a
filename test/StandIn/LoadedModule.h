// A module of PTX, with its variables in the device's memory.

#pragma once

#include "test/StandIn/Kernel.h"

namespace onnxc::standin {

class LoadedModule {
public:
  LoadedModule(Device &device, const char *image);

  /// The pointer expires when the module is unloaded.
  std::weak_ptr<Kernel> findKernel(StringRef name) const;

private:
  const std::string text;
  const ParsedModule module;
  std::vector<Allocation> variables;
  llvm::StringMap<std::shared_ptr<Kernel>> kernels;
};

} // namespace onnxc::standin
