// Matches tensors that are made from narrow integers.

#pragma once

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

/// `(stored - zero) * scale`, all in one shape. The last two may be null.
struct Quantized {
  /// As DequantizeLinear and the integer ops are lowered. The integers have at
  /// most eight bits.
  static std::optional<Quantized> match(Rewriter &r, Value tensor);
  /// The same behind views, which the parts then get too.
  static std::optional<Quantized> matchThroughViews(Rewriter &r, Value tensor);

  int64_t bits() const { return stored.elementType().getIntOrFloatBitWidth(); }
  bool isSigned() const { return !stored.elementType().isUnsignedInteger(); }

  Expr stored, zero, scale;
};

/// `tensor` with a size of one along each axis that only repeats it.
Expr withoutRepeats(Rewriter &r, Expr tensor);

/// Bytes that are 128 more, or less: ui8 for i8, and the reverse.
Expr withOtherSign(Builder &b, Expr bytes);
/// The same for activations of i8. Whatever else dequantizes them then reads
/// the result too, so that only one of the two tensors is stored.
Expr unsignedActivations(Rewriter &r, Value bytes);

/// The value of all elements of a constant of integers, if they have just one.
std::optional<int64_t> uniformInteger(Value tensor);

} // namespace onnxc::optimize
