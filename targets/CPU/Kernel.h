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

  /// Tells LLVM that there are no more tasks than these.
  void promiseTasks(int64_t most);
  /// Makes what has been emitted do so many tasks, whichever it is asked for.
  void doAllTasks(const Size &count);

  const Machine &machine;
  /// The tasks to do, and this thread's scratch memory.
  Int begin, end;
  Ptr workspace;
};

} // namespace onnxc::cpu
