// A function of type `onnxc_kernel`, being emitted.

#pragma once

#include "targets/CPU/Function.h"
#include "targets/CPU/Target.h"
#include "targets/Common/Tensors.h"

namespace onnxc::cpu {

class Kernel : public Function, public Tensors {
public:
  Kernel(Program &program, plan::KernelOp op, const Machine &machine);

  const Machine &machine;
  /// The tasks to do, and this thread's scratch memory.
  Int begin, end;
  Ptr workspace;
};

} // namespace onnxc::cpu
