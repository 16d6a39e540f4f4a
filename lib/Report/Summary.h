// What the artifact needs from a plan, besides the code.

#pragma once

#include "dialects/Plan/Signature.h"
#include "lib/Import/Metadata.h"
#include "lib/Report/MemoryMap.h"
#include "targets/CUDA/Target.h"
#include <set>

namespace onnxc {

struct Summary {
  /// Takes it from a finished plan. It lives as long as the plan's context.
  explicit Summary(ModuleOp module, const MemoryAccounting &options = {});

  struct Launch {
    std::string kernel, strategy;
    SmallVector<StringRef> nodes;
    /// For a transfer, the device that is not the host.
    plan::DeviceAttr device = plan::host;
  };
  struct Weight {
    ElementsAttr value;
    plan::PackingAttr packing; ///< Null if it is stored as it is.
    uint64_t offset;
  };

  plan::Signature signature;
  Metadata metadata;
  std::vector<Launch> launches;
  std::vector<Weight> weights;
  /// The constant strings, and the C functions of custom ops.
  SmallVector<StringRef> strings;
  std::set<std::string> customFunctions;
  uint64_t weightBytes = 0;
  /// The name of the weights file; empty if they are embedded.
  std::string weightsFile;
  /// A hash of the content of that file.
  uint64_t weightsIdentity = 0;
  /// And one of each of its blocks.
  std::vector<uint64_t> weightsHashes;
  bool streamsWeights = false;

  /// What a saved state names the model by.
  uint64_t modelIdentity = 0;
  bool flushesDenormals = false;

  MemoryMap memory;
  /// The first and `threads` times the second hold the arena for any input,
  /// exactly so for one thread. Or both are ONNXC_UNBOUNDED.
  uint64_t activationBytes = 0, workspaceBytes = 0;

  /// What there is only if the plan is for a GPU.
  struct Device {
    MemoryMap memory;
    /// Whether a run is its transfers in, the GPU's kernels, and its transfers
    /// out.
    bool isOneGraph;
    cuda::DeviceCode code = {};
  };
  std::optional<Device> gpu;
};

} // namespace onnxc
