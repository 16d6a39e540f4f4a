// A kernel of a loaded module: its limits, and its code.

#pragma once

#include "test/StandIn/Grid.h"
#include "test/StandIn/HostCompiler.h"
#include "test/StandIn/Retarget.h"

#include <chrono>

namespace onnxc::standin {

class Kernel {
public:
  Kernel(Device &device, RetargetedKernel retargeted);

  void setDynamicSharedLimit(int64_t bytes);

  /// Checks a launch against the limits, and copies its arguments.
  Launch prepare(Dim3 grid, Dim3 block, uint64_t dynamicSharedBytes,
                 void **parameters) const;

  /// Throws the first fault.
  void run(const Launch &launch);

private:
  using Clock = std::chrono::steady_clock;

  void updateCode(Clock::time_point &since);
  llvm::StringRef name() const { return ir.entry->getName(); }

  Device &device;
  RetargetedKernel ir;
  uint64_t dynamicSharedLimit;
  uint32_t numLaunches = 0;

  HostCode code;
  /// How much longer the quick code may run before it is worth replacing.
  std::optional<Clock::duration> patience;
};

} // namespace onnxc::standin
