#include "targets/CUDA/Microkernels.h"

#include "mlir/IR/Builders.h"

namespace onnxc::cuda {

/// Of those that a GPU has, the last is the fastest.
static ArrayRef<Microkernel> microkernels() {
  using enum FactorType;
  using enum Microkernel::Scope;
  // clang-format off
  static constexpr Microkernel table[] = {
    // name             factors scope      GPU        K
    {"cuda.fma",        F32,    Thread,    {75},        1},
    {"cuda.mad.int8",   Bytes,  Thread,    {75},        1},
    {"cuda.mma.f16.k8", F16,    Warp,      {75},        8, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"},
    {"cuda.mma.f16",    F16,    Warp,      {80},       16, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"},
    {"cuda.mma.bf16",   Bf16,   Warp,      {80},       16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"},
    {"cuda.mma.tf32",   Tf32,   Warp,      {80},        8, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"},
    {"cuda.mma.int8",   Bytes,  Warp,      {80},       32, "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32"},
    {"cuda.wgmma.f16",  F16,    WarpGroup, {90, true}, 16, "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.f16.f16"},
    {"cuda.wgmma.bf16", Bf16,   WarpGroup, {90, true}, 16, "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.bf16.bf16"},
    {"cuda.wgmma.int8", Bytes,  WarpGroup, {90, true}, 32, "wgmma.mma_async.sync.aligned.m64n{0}k32.s32.u8.s8"},
  };
  // clang-format on
  return table;
}

Type Microkernel::elementType(MLIRContext *context) const {
  mlir::Builder b(context);
  return factors == FactorType::F16     ? Type(b.getF16Type())
         : factors == FactorType::Bf16  ? Type(b.getBF16Type())
         : factors == FactorType::Bytes ? Type(b.getI8Type())
                                        : Type(b.getF32Type());
}

Type Microkernel::sumType(MLIRContext *context) const {
  mlir::Builder b(context);
  return factors == FactorType::Bytes ? Type(b.getI32Type()) : b.getF32Type();
}

static FactorType factorTypeOf(Operation *op) {
  Type precision = precisionOf(op);
  return multipliesBytes(op)               ? FactorType::Bytes
         : !precision || precision.isF32() ? FactorType::F32
         : precision.isF16()               ? FactorType::F16
         : precision.isBF16()              ? FactorType::Bf16
                                           : FactorType::Tf32;
}

const Microkernel &microkernelFor(Operation *op, const Gpu &gpu) {
  for (const Microkernel &row : llvm::reverse(microkernels()))
    if (row.factors == factorTypeOf(op) &&
        row.gpu.architecture <= gpu.architecture &&
        (gpu.isSpecific || !row.gpu.isSpecific))
      return row;
  return microkernels().front();
}

} // namespace onnxc::cuda
