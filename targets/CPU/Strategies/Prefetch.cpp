#include "targets/CPU/Strategies/Prefetch.h"

namespace onnxc::cpu {

void prefetchLine(Kernel &k, Ptr address, bool isUrgent) {
  if (k.machine.isBare())
    return;
  LLVM::Prefetch::create(k, address.address, /*rw=*/0,
                         /*hint=*/isUrgent ? 3 : 2, /*cache=*/1);
}

bool isCold(const Kernel &k, const Memory &tensor) {
  return !k.machine.isBare() &&
         2 * tensor.type.getNumBytes().typical() >= k.machine.cacheBytes;
}

SmallVector<const Memory *> coldEpilogueTensors(Kernel &k, Operation *anchor) {
  const Memory &result = k.output();
  if (!isCold(k, result))
    return {};
  SmallVector<const Memory *> tensors{&result};
  for (Value argument : k.op.getBody().getArguments())
    if (!llvm::is_contained(anchor->getOperands(), argument) &&
        argument.getType() == result.type &&
        k.memoryOf(argument).layout == result.layout)
      tensors.push_back(&k.memoryOf(argument));
  return tensors;
}

} // namespace onnxc::cpu
