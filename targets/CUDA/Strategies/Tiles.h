// The one kernel behind matrix products and convolutions.
//
// A block computes one tile of the result. It walks K a block at a time, and
// copies the next K blocks of both factors to shared memory while it
// multiplies this one.

#pragma once

#include "targets/CUDA/Strategies/SharedMatrix.h"
#include "targets/Common/Products.h"

namespace onnxc::cuda {

struct TileVariant {
  int64_t rows = 32, columns = 32;

  void forEachField(auto visit) {
    visit("rows", rows);
    visit("columns", columns);
  }
};

/// A strategy for an op that is a Product.
class TiledStrategy : public CudaStrategy {
public:
  using CudaStrategy::CudaStrategy;

  SmallVector<Variant> variants(Operation *op, Goal) const override;
  SmallVector<Alternative> alternatives(Operation *op) const override;
  StringRef microkernelNameOf(Operation *op) const override {
    return microkernelFor(op, gpu).name;
  }
  Grid emit(Kernel &k, Operation *op) const final;

protected:
  virtual Product productOf(Operation *op) const = 0;
  /// The left and the right factor. They are asked only for elements within the
  /// product's sizes.
  virtual std::array<Factor, 2> factorsOf(Kernel &k, Operation *op,
                                          Int batch) const = 0;
  /// Where a vector of the product lies in the op's result.
  virtual Point locate(Operation *op, Int batch, Int row, Int column,
                       const Span &span) const = 0;
};

/// The answer to `whyUnsupported` for types that no microkernel has.
inline std::optional<std::string> unlessF32OrBytes(Operation *op) {
  return multipliesBytes(op) ? std::nullopt : unlessF32(op);
}

/// Asks for a constant to be stored in this order, with no padding.
OperandLayout constantInOrder(Value operand, Axes order);

} // namespace onnxc::cuda
