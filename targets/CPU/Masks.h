// Masked loads and stores on CPUs that have no registers for masks.

#pragma once

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace onnxc::cpu {

/// Turns a store of a known number of lanes into plain stores, which are
/// several times as fast. With AVX, it turns the accesses whose mask is not a
/// constant into AVX's own intrinsics.
///
/// AVX heeds only the sign of each lane of a mask, so LLVM 21 lets the other
/// bits be anything. But if a part of the mask proves constant after it was
/// split into registers, LLVM takes every lane that is not zero to be on, and
/// reads memory that was masked off. It leaves the intrinsics alone, except in
/// instcombine, which must not follow.
void selectMaskedMoves(llvm::Module &module,
                       const llvm::TargetMachine &generator);

} // namespace onnxc::cpu
