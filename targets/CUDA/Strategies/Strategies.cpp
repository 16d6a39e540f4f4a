#include "targets/CUDA/Strategies/Strategies.h"

namespace onnxc::cuda {

std::vector<std::unique_ptr<CudaStrategy>> builtInStrategies(const Gpu &gpu) {
  std::vector<std::unique_ptr<CudaStrategy>> all;
  for (auto create :
       {createMatMulTiles, createMatMulVector, createBlockMatMulTiles,
        createBlockMatMulVector, createConvTiles, createConvDepthwise,
        createAttentionTiles})
    all.push_back(create(gpu));
  for (const RowAlgorithm &algorithm : rowAlgorithms())
    all.push_back(createRows(algorithm, gpu));
  return all;
}

} // namespace onnxc::cuda
