// Gathers on CPUs that have no fast instruction for them.

#pragma once

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace onnxc::cpu {

/// Turns an unmasked gather of `base[indices + constant]` into a load for each
/// lane. LLVM would compute a vector of addresses and take that apart. Taking
/// the indices apart instead leaves the rest to the loads' addressing modes,
/// and lets gathers of neighbouring fields share the work.
void scalarizeGathers(llvm::Module &module,
                      const llvm::TargetMachine &generator);

} // namespace onnxc::cpu
