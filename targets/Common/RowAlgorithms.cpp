#include "targets/Common/RowAlgorithms.h"

namespace onnxc {

Formula exponentiate(Row &row, const Row::Function &exp) {
  Formula max = row.max();
  row.map([=](Formula x) { return exp(x - max); });
  return row.sum();
}

/// x - max - log(sum(exp(x - max)))
static void logSoftmax(Row &row) {
  Formula max = row.max();
  Formula sum = row.sum(
      [=](Formula x) { return exponentialOfNegative(x - max, x.like(1.0)); });
  // The sum is at least one, so `logarithm`'s care for denormals is not needed.
  Formula logSum = sum.with<math::LogOp>();
  row.map([=](Formula x) { return x - max - logSum; });
}

/// exp(x - max) / sum(exp(x - max))
static void softmax(Row &row, graph::SoftmaxOp op) {
  if (op.getLog())
    return logSoftmax(row);
  Formula scale = exponentiate(row, exponential).reciprocal();
  row.map([=](Formula x) { return x * scale; });
}

/// (x - mean) / sqrt(variance + epsilon), where RMS takes the mean as zero.
static void normalize(Row &row, graph::NormalizeOp op) {
  Row::Function centered = [](Formula x) { return x; };
  if (!op.getRms()) {
    // Subtracting any one element keeps the digits that a large mean would
    // take from the sum.
    Formula first = row.front();
    row.map([=](Formula x) { return x - first; });
    centered = [mean = row.mean()](Formula x) { return x - mean; };
  }
  Formula variance =
      row.mean([=](Formula x) { return centered(x) * centered(x); });
  Formula scale = (variance + op.getEpsilon()).sqrt().reciprocal();
  row.map([=](Formula x) { return centered(x) * scale; });
}

/// For an op that has an `axis`.
template <typename Op, void (*Apply)(Row &, Op)>
static constexpr RowAlgorithm algorithmFor(StringLiteral name) {
  return {
      .name = name,
      .opName = Op::getOperationName(),
      .axisOf = [](Operation *op) -> int64_t { return cast<Op>(op).getAxis(); },
      .apply = [](Row &row, Operation *op) { Apply(row, cast<Op>(op)); }};
}

ArrayRef<RowAlgorithm> rowAlgorithms() {
  static constexpr RowAlgorithm all[] = {
      algorithmFor<graph::SoftmaxOp, softmax>("softmax.rows"),
      algorithmFor<graph::NormalizeOp, normalize>("normalize.rows"),
  };
  return all;
}

} // namespace onnxc
