// The left factor of a `graph.block_matmul` at accuracy level 4.

#pragma once

#include "targets/CPU/Strategies/Prefetch.h"

namespace onnxc::cpu {

/// A block of rows, rounded to bytes at the start of the workspace. The first
/// cache line records which block it is. Each block along K is followed by two
/// floats: its scale, and the sum of its bytes times a factor.
class RoundedRows {
public:
  RoundedRows(Kernel &k, graph::BlockMatMulOp op) : k(k), op(op) {}

  /// The elements that are rounded at once. They fill whole words of codes.
  static constexpr int64_t roundedTogether = 16;

  static int64_t bytesPerRow(graph::BlockMatMulOp op) {
    return op.getBlocks() * (op.getBlockSize() + 8);
  }
  static Size bytesFor(graph::BlockMatMulOp op, const Size &rows) {
    return cacheLine + rows * bytesPerRow(op);
  }

  /// Does nothing if the workspace has these rows already.
  void fill(Int from, Int to, double sumFactor);

  Ptr bytesOf(Int row, Int block) {
    return k.pointer(k.workspace.address, k.getI8Type()) + cacheLine +
           row * bytesPerRow(op) + block * (op.getBlockSize() + 8);
  }
  Ptr scaleOf(Int row, Int block) {
    return k.pointer((bytesOf(row, block) + op.getBlockSize()).address,
                     k.getF32Type());
  }

private:
  void round(Int row, Int place, Int block, double sumFactor);

  Kernel &k;
  graph::BlockMatMulOp op;
};

} // namespace onnxc::cpu
