#include "targets/CUDA/Target.h"

namespace onnxc::cuda {

CudaTarget::CudaTarget(Gpu gpu, Filter isWanted,
                       ArrayRef<StrategyFactory> extra)
    : gpu(gpu) {
  for (auto &strategy : builtInStrategies(this->gpu))
    add(std::move(strategy), isWanted);
  for (StrategyFactory create : extra)
    add(create(this->gpu), isWanted);
}

bool CudaTarget::canRun(Operation *op) const {
  // A kernel's parameters may take 4 KiB.
  constexpr unsigned maxOperands = 200;
  return !isa<graph::MapOp>(op) || op->getNumOperands() <= maxOperands;
}

} // namespace onnxc::cuda
