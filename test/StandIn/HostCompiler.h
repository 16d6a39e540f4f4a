// Machine code for retargeted kernels.

#pragma once

#include "test/StandIn/Thread.h"
#include "llvm/IR/Function.h"

namespace onnxc::standin {

enum class Effort { Quick, Optimized };

/// Gives a module the host's triple and data layout.
void targetHost(llvm::Module &module);

struct HostCode {
  Entry *entry = nullptr;
  /// Unmaps the code when it is destroyed.
  std::shared_ptr<void> owner;
};

/// Leaves `entry` as it is.
HostCode compileForHost(const llvm::Function &entry, Effort effort,
                        const Memory &memory);

} // namespace onnxc::standin
