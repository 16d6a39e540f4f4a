// What the artifact needs from a plan, besides the code.

#pragma once

#include "dialects/Plan/Signature.h"
#include "targets/CPU/Target.h"
#include <set>

namespace onnxc {

struct Summary {
  /// Takes it from a finished plan. It lives as long as the plan's context.
  Summary(ModuleOp module, const cpu::CpuTarget &target);

  struct Launch {
    std::string kernel, strategy;
    SmallVector<StringRef> nodes;
  };
  struct Weight {
    ElementsAttr value;
    plan::PackingAttr packing; ///< Null if it is stored as it is.
    uint64_t offset;
  };

  plan::Signature signature;
  std::vector<Launch> launches;
  std::vector<Weight> weights;
  /// The constant strings, and the C functions of custom ops.
  SmallVector<StringRef> strings;
  std::set<std::string> customFunctions;
  uint64_t weightBytes = 0;
  /// The most for any input, or ONNXC_UNBOUNDED.
  uint64_t activationBytes = 0, workspaceBytes = 0;
};

} // namespace onnxc
