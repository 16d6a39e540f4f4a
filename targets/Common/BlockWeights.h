// Reads the weights of a `graph.block_matmul` a word of codes at a time.

#pragma once

#include "targets/Common/Formula.h"
#include "targets/Common/Tensors.h"

namespace onnxc {

/// The scale and the zero point of one block, for the columns of some lanes.
class BlockWeights {
public:
  BlockWeights(Tensors &k, graph::BlockMatMulOp op, Int block, Int column,
               const Span &span);

  /// Dequantizes the code at this position in the 32-bit word of each column.
  Formula decode(Value words, int64_t position) const;
  /// The same but for rounding, on a device that converts integers slowly.
  Formula decodeByBits(Value words, int64_t position) const;

  static int64_t codesPerWord(graph::BlockMatMulOp op) {
    return 32 / op.getBits();
  }

  Formula scale, zero;

private:
  int64_t bits;
};

} // namespace onnxc
