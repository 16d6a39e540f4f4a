// A product of a few rows by constant weights, which memory bandwidth bounds. A
// team of threads takes a column or two, so each weight is read once.

#pragma once

#include "targets/CUDA/Kernel.h"
#include "targets/Common/Products.h"

namespace onnxc::cuda {

class VectorStrategy : public CudaStrategy {
public:
  VectorStrategy(StringRef name, StringRef opName, const Gpu &gpu)
      : CudaStrategy(name, opName, /*priority=*/20, gpu) {}

  std::optional<std::string> whyUnsupported(Operation *op) const override;
  Limit limit(Operation *op) const override;
  int64_t vectorAxis(Operation *op) const override {
    return MatMulAxes(op).column;
  }
  Grid emit(Kernel &k, Operation *op) const final;

protected:
  static constexpr int64_t maxVectorWidth = 32;

  /// How many weights a thread loads at once. It must divide K.
  virtual int64_t vectorWidthOf(Kernel &k, Operation *op) const = 0;
  virtual Value weightsAt(Kernel &k, Operation *op, Int column, Int step,
                          const Span &span) const = 0;
};

} // namespace onnxc::cuda
