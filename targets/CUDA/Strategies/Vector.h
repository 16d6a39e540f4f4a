// A product of a few rows by constant weights. Each weight is read once, by the
// warp that has its column, and the time is that of reading them.

#pragma once

#include "targets/CUDA/Kernel.h"
#include "targets/Common/Products.h"

namespace onnxc::cuda {

class VectorStrategy : public CudaStrategy {
public:
  VectorStrategy(StringRef name, StringRef opName, const Gpu &gpu)
      : CudaStrategy(name, opName, /*priority=*/20, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override;
  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }
  Grid emit(Kernel &k, Operation *op) const final;

protected:
  /// How many weights a thread takes at once. It divides the depth.
  virtual int64_t stepOf(Kernel &k, Operation *op) const = 0;
  virtual Value weightsAt(Kernel &k, Operation *op, Int column, Int step,
                          const Span &span) const = 0;
};

} // namespace onnxc::cuda
