// Evaluates small tensors at compile time, symbolically where they hold sizes.
//
// Exporters spell "reshape to [batch, seq, 12, 64]" as a dozen ops on tiny
// integer tensors. graph::Builder evaluates each as it is made, so by the time
// that the Reshape is lowered its shape operand is a list of Sizes.

#pragma once

#include "dialects/Graph/Ops.h"

#include <variant>

namespace onnxc::graph {

/// An integer or a bool as a Size, or a float.
using Number = std::variant<Size, double>;

/// The most elements of a tensor that counts as small.
constexpr int64_t maxEvaluatedElements = 64;

/// The elements of a small tensor in row-major order, if they are known. Only
/// exactly rounded arithmetic is tried, so kernels would give the same values.
std::optional<SmallVector<Number>>
evaluate(Value tensor, int64_t limit = maxEvaluatedElements);

/// One element of a tensor of static shape, by its position in row-major order.
/// It may be known though others are not.
std::optional<Number> evaluateAt(Value tensor, int64_t position);

/// Where that element was computed, behind any views and concatenations.
std::pair<Value, SmallVector<int64_t>> originOf(Value tensor, int64_t position);

/// A pointwise op on these elements, if its result can be told.
std::optional<Number> evaluatePointwise(Operation *op,
                                        ArrayRef<Number> operands);

/// What fills the result, of any size, of a view or a pointwise op on literals.
std::optional<Number> evaluateFilled(Operation *op);

/// The value of a `graph.literal`.
std::optional<Number> literalValue(Value value);

/// What combining no elements of this type gives.
Number identityOf(Combiner combiner, Type type);

/// The attribute of this type for a static number.
TypedAttr toAttribute(const Number &number, Type type);

} // namespace onnxc::graph
