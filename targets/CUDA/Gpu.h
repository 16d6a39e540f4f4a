// The GPU that code is generated for.

#pragma once

#include "lib/Support/LLVM.h"

#include <memory>

namespace llvm {
class TargetMachine;
} // namespace llvm

namespace onnxc::cuda {

constexpr int64_t warpSize = 32;
/// So many blocks give nearly each multiprocessor of a large GPU one.
constexpr int64_t enoughBlocks = 100;

struct Gpu {
  /// An empty name means sm_80. Throws for one that is not supported.
  static Gpu describe(StringRef name);

  std::unique_ptr<llvm::TargetMachine> createTargetMachine() const;

  std::string name() const {
    return "sm_" + std::to_string(architecture) + (isSpecific ? "a" : "");
  }
  /// The oldest version of PTX that has all instructions that kernels use, so
  /// that old drivers accept it.
  std::string features() const {
    return isSpecific ? "+ptx84" : architecture <= 90 ? "+ptx78" : "";
  }

  /// `cp.async`, and tensor cores for bf16 and TF32.
  bool hasAmpereFeatures() const { return architecture >= 80; }
  /// The shared memory that a block may use on this GPU, and on each later one
  /// that runs its PTX.
  int64_t sharedBytes() const {
    return isSpecific ? 227 << 10 : hasAmpereFeatures() ? 99 << 10 : 64 << 10;
  }

  /// The compute capability, times ten.
  int64_t architecture = 0;
  /// Whether it is sm_90a, whose code has `wgmma` and runs on no later GPU.
  bool isSpecific = false;
};

} // namespace onnxc::cuda
