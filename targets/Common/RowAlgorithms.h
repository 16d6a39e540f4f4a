// The ops that work on one row at a time, such as softmax. Each is a function
// of a Row in RowAlgorithms.cpp, and each target makes a strategy of it.

#pragma once

#include "targets/Common/Row.h"

namespace onnxc {

/// How to compute an op from each row of its first operand.
struct RowAlgorithm {
  /// The name of its strategy, before which a target may put its own.
  StringLiteral name;
  StringLiteral opName;
  /// The axis that the rows run along.
  int64_t (*axisOf)(Operation *op);
  /// Turns a row of the input into that row of the result.
  void (*apply)(Row &row, Operation *op);
};

ArrayRef<RowAlgorithm> rowAlgorithms();

/// The first two passes of a softmax: replaces each x by exp(x - max), with
/// this exponential function, and returns their sum.
Formula exponentiate(Row &row, const Row::Function &exp);

} // namespace onnxc
