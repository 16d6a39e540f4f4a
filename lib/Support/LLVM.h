// Makes MLIR's names, and the LLVM containers that it re-exports, visible in
// namespace onnxc.

#pragma once

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/FormatVariadic.h"

namespace onnxc {

using namespace mlir;
using llvm::formatv;

/// Positions in a shape.
using Axes = SmallVector<int64_t>;

/// from, from + 1, ..., to - 1
inline Axes axesBetween(int64_t from, int64_t to) {
  return llvm::to_vector(llvm::seq(from, std::max(from, to)));
}

/// values[axes[0]], values[axes[1]], ...
template <typename Range>
auto pick(const Range &values, ArrayRef<int64_t> axes) {
  SmallVector<std::decay_t<decltype(values[0])>> picked;
  for (int64_t axis : axes)
    picked.push_back(values[axis]);
  return picked;
}

} // namespace onnxc
