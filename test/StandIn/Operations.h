// The NVVM intrinsics that the stand-in carries out, as the PTX ISA has them.

#pragma once

#include "test/StandIn/Thread.h"
#include "llvm/IR/Intrinsics.h"

namespace onnxc::standin {

/// The threads that must reach an operation before it is carried out.
enum class Scope {
  Thread,
  /// The lanes in the mask that is the first operand.
  Members,
  Warp,
  Block,
};

struct Operation {
  llvm::Intrinsic::ID intrinsic;
  Scope scope;
  /// Sets the results of the threads in scope. It is given one of those, from
  /// which `warpOf` finds the rest.
  void (*execute)(Thread &);
};

/// Null if the intrinsic is not supported.
const Operation *findOperation(llvm::Intrinsic::ID intrinsic);

/// The 32 lanes of a thread's warp.
inline Thread *warpOf(Thread &thread) { return &thread - thread.laneid; }

} // namespace onnxc::standin
