// Turns a kernel for nvptx64 into a function for the host.

#pragma once

#include "test/StandIn/Thread.h"
#include "llvm/IR/Function.h"

#include <optional>

namespace onnxc::standin {

struct RetargetedKernel {
  /// An Entry. It uses no global value but intrinsics and the hooks.
  llvm::Function *entry = nullptr;
  std::vector<unsigned> parameterBytes;
  /// Dynamic shared memory starts where the static ends.
  uint64_t staticSharedBytes = 0, localBytes = 0;
  uint64_t maxThreads = 1024;
  std::optional<Dim3> requiredBlock;
  bool flushesDenormals = false;
};

using GlobalAddresses = llvm::DenseMap<const llvm::GlobalVariable *, uint64_t>;

/// Replaces `kernel` with a function of the same name. `addresses` places the
/// module's variables, but for the shared ones. Throws if the kernel uses
/// anything that the stand-in does not support.
RetargetedKernel retarget(llvm::Function &kernel,
                          const GlobalAddresses &addresses);

} // namespace onnxc::standin
