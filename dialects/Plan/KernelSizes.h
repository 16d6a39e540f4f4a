// Rewrites the sizes in a kernel.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/IR/OwningOpRef.h"

namespace onnxc::plan {

/// In its types, its layouts and the attributes of its ops.
void replaceSizes(KernelOp kernel, function_ref<Size(const Size &)> replace);

/// A copy of a kernel that does the same in runs where `mismatch` is zero.
struct Unbroadcast {
  OwningOpRef<KernelOp> kernel;
  Size mismatch;
};

/// Where two free sizes broadcast, either may turn out to be one, so a stride
/// is known only in the run. That keeps loops apart and turns loads into
/// gathers. This gives the kernel for the usual case, that the sizes agree;
/// none if that would be no faster.
std::optional<Unbroadcast> unbroadcast(KernelOp kernel);

} // namespace onnxc::plan
