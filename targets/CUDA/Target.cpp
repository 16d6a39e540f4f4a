#include "targets/CUDA/Target.h"

#include "targets/CUDA/Strategies/Strategies.h"

namespace onnxc::cuda {

CudaTarget::CudaTarget(Gpu gpu, function_ref<bool(StringRef)> isWanted)
    : gpu(gpu) {
  for (auto create : {createMatMulTiles, createMatMulVector, createConvTiles,
                      createConvDepthwise, createAttentionTiles,
                      createSoftmaxRows, createNormalizeRows})
    if (auto strategy = create(this->gpu);
        !isWanted || isWanted(strategy->name))
      all.push_back(owned.emplace_back(std::move(strategy)).get());
}

} // namespace onnxc::cuda
