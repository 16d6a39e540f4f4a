// A kernel of a loaded module: its limits, and its code.

#pragma once

#include "test/StandIn/Device.h"

namespace onnxc::standin {

class Kernel {
public:
  /// The module must outlive it. `addresses` are those of its global variables.
  Kernel(Device &device, const ParsedModule &module, const Entry &entry,
         const llvm::StringMap<uint64_t> &addresses);

  void setDynamicSharedLimit(int64_t bytes);

  /// Checks a launch against the limits, and copies its arguments.
  Launch prepare(Dim3 grid, Dim3 block, uint64_t dynamicSharedBytes,
                 void **parameters) const;

  /// Throws the first fault.
  void run(const Launch &launch);

private:
  Device &device;
  const Entry &entry;
  Program program;
  uint64_t dynamicSharedLimit;
  uint32_t numLaunches = 0;
};

} // namespace onnxc::standin
