// Sends a kernel's accesses of memory through the device's address space.

#pragma once

#include "test/StandIn/Memory.h"
#include "llvm/IR/Function.h"

namespace onnxc::standin {

/// load %p  ->  load translate(%p, size, alignment), and so for every access.
/// Atomic ones become plain, as no two threads run at once.
void checkAccesses(llvm::Function &entry);

/// Expands the calls that `checkAccesses` made, leaving them only for faults.
/// The code runs several times as fast, and takes far longer to compile.
void inlineChecks(llvm::Function &entry, const Memory &memory);

} // namespace onnxc::standin
