// A function of type `onnxc_kernel_function`, being emitted.

#pragma once

#include "targets/CPU/Function.h"
#include "targets/CPU/Target.h"
#include "targets/Common/Tensors.h"

namespace onnxc::cpu {

class Kernel : public Function, public Tensors {
public:
  Kernel(KernelModule &module, StringRef name, plan::KernelOp op,
         const Machine &machine);

  const Machine &machine;
  /// The tasks to do, and this thread's scratch memory.
  Int begin, end;
  Ptr workspace;
};

} // namespace onnxc::cpu
