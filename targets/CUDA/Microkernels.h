// The GPU's ways to multiply a tile. A strategy asks for the one that suits its
// factors, and names no instruction itself.

#pragma once

#include "dialects/Graph/Ops.h"
#include "targets/CUDA/Gpu.h"

namespace onnxc::cuda {

/// Bytes are unsigned on the left and signed on the right, with sums of i32.
enum class FactorType : uint8_t { F32, Tf32, F16, Bf16, Bytes };

struct Microkernel {
  /// The threads that execute the instruction together.
  enum Scope : uint8_t {
    /// Each multiplies and adds for its own sums.
    Thread,
    /// It takes 16 rows by 8 columns, with both factors in registers.
    Warp,
    /// Four warps take 64 rows by all columns, and read shared memory while
    /// they
    /// go on. The tensor memory accelerator fills that where it can.
    WarpGroup
  };

  /// Of a factor in shared memory.
  Type elementType(MLIRContext *context) const;
  Type sumType(MLIRContext *context) const;
  bool takesHalves() const {
    return factors == FactorType::F16 || factors == FactorType::Bf16;
  }

  StringLiteral name;
  FactorType factors;
  Scope scope;
  /// The oldest that has it.
  Gpu gpu;
  /// The products that one instruction adds to each sum.
  int64_t kStep;
  /// For a warp group, {0} stands for the number of columns.
  const char *instruction = "";
};

/// For a product of floats, that of its precision.
const Microkernel &microkernelFor(Operation *op, const Gpu &gpu);

} // namespace onnxc::cuda
