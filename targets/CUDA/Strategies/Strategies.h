// The kernel generators of the GPU.

#pragma once

#include "targets/CUDA/Target.h"
#include "targets/Common/Products.h"
#include "targets/Common/RowAlgorithms.h"

namespace onnxc::cuda {

std::unique_ptr<CudaStrategy> createMatMulTiles(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createMatMulVector(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createBlockMatMulTiles(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createBlockMatMulVector(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createConvTiles(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createConvDepthwise(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createAttentionTiles(const Gpu &gpu);
std::unique_ptr<CudaStrategy> createRows(const RowAlgorithm &algorithm,
                                         const Gpu &gpu);

} // namespace onnxc::cuda
