#include "targets/CUDA/Target.h"

#include "targets/CUDA/Strategies/Strategies.h"

namespace onnxc::cuda {

CudaTarget::CudaTarget(Gpu gpu, Filter isWanted,
                       ArrayRef<StrategyFactory> extra)
    : gpu(gpu) {
  for (auto create :
       {createMatMulTiles, createMatMulVector, createBlockMatMulTiles,
        createBlockMatMulVector, createConvTiles, createConvDepthwise,
        createAttentionTiles})
    add(create(this->gpu), isWanted);
  for (const RowAlgorithm &algorithm : rowAlgorithms())
    add(createRows(algorithm, this->gpu), isWanted);
  for (StrategyFactory create : extra)
    add(create(this->gpu), isWanted);
}

bool CudaTarget::canRun(Operation *op) const {
  // A kernel's parameters may take 4 KiB.
  constexpr unsigned maxOperands = 200;
  return !isa<graph::MapOp>(op) || op->getNumOperands() <= maxOperands;
}

} // namespace onnxc::cuda
