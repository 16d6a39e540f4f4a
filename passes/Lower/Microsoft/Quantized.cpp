// What ONNX Runtime's quantizer writes. An operand is three inputs in a row:
// the integers, their scale and their zero point.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

static Expr realsAt(Node &n, size_t position) {
  return centered(n[position], n.scalar(position + 2), 0)
             .cast(n.b.getF32Type()) *
         n.scalar(position + 1);
}

/// With the scale and the zero point at this position, in the type of `like`.
static Expr requantize(Node &n, Expr y, size_t position, Expr like) {
  return quantize(y / n.scalar(position), n.scalar(position + 1),
                  like.elementType());
}

/// Lowers a standard op of one input, with the node's own attributes.
static Expr throughReals(Node &n, StringRef op, Expr x) {
  return requantize(n, n.as(op, x, n.options.getValue())[0], 3, n[0]);
}

/// Applies a function of `[N, C, ...]` to a tensor that may be `[N, ..., C]`.
static Expr channelsFirst(Expr x, bool areLast,
                          function_ref<Expr(Expr)> function) {
  expectRankAtLeast(x, 3);
  if (!areLast)
    return function(x);
  Axes there = axesBetween(0, x.rank()), back = there;
  std::rotate(there.begin() + 1, there.end() - 1, there.end());
  std::rotate(back.begin() + 1, back.begin() + 2, back.end());
  return function(x.transpose(there)).transpose(back);
}

static Results poolReals(Node &n, StringRef op) {
  return channelsFirst(realsAt(n, 0), n.integer("channels_last") != 0,
                       [&](Expr x) { return throughReals(n, op, x); });
}

static Results lowerQuantizedConv(Node &n) {
  return channelsFirst(
      n[0], n.integer("channels_last") != 0, [&](Expr x) -> Expr {
        auto operands = llvm::to_vector_of<Expr>(n.inputs);
        operands[0] = x;
        return n.as("QLinearConv", operands, n.options.getValue())[0];
      });
}

static Results lowerNhwcMaxPool(Node &n) {
  return channelsFirst(n[0], true, [&](Expr x) -> Expr {
    return n.as("MaxPool", x, n.options.getValue())[0];
  });
}

static Results lowerQLinearConcat(Node &n) {
  if (n.inputs.size() % 3 != 2)
    invalid("each of its operands must have a scale and a zero point");
  SmallVector<Expr> parts;
  for (size_t position = 2; position < n.inputs.size(); position += 3) {
    if (n[position].isFloat() || !n[position + 1].isFloat())
      invalid("its input {0} must be integers, followed by their scale",
              position);
    parts.push_back(requantize(n, realsAt(n, position), 0, n[1]));
  }
  return n.as("Concat", parts, n.options.getValue());
}

static Results lowerQLinearSoftmax(Node &n) {
  Expr x = realsAt(n, 0);
  if (n.integer("opset") >= 13)
    return throughReals(n, "Softmax", x);
  Expr rows =
      n.as("Flatten", x,
           n.option("axis", resolveAxis(n.integer("axis"), x.rank())))[0];
  return requantize(n, n.as("Softmax", rows)[0], 3, n[0]).reshape(x.shape());
}

static Results lowerQLinearReduceMean(Node &n) {
  Expr mean =
      n.as("ReduceMean", {realsAt(n, 0), n.constant(n.attribute("axes"))},
           n.option("keepdims", n.integer("keepdims")))[0];
  return requantize(n, mean, 3, n[0]);
}

/// Exact sums as reals; the second scale may go along the columns.
static Expr rescale(Expr sums, Expr first, Expr second) {
  auto along = [&](Expr scale, int64_t axis) {
    return alongAxis(scale, sums.rank(), axis);
  };
  return sums.cast(first.elementType()) *
         (along(first, -2) * along(second, -1)).broadcastTo(sums.shape());
}

static Results lowerQGemm(Node &n) {
  expectRank(n[0], 2);
  expectRank(n[3], 2);
  Expr sums = multiplyQuantized(
      n, n.integer("transA") ? n[0].transposeMatrices() : n[0], n[2],
      n.integer("transB") ? n[3].transposeMatrices() : n[3], n[5]);
  if (n[6])
    sums = sums + n[6].broadcastTo(sums.shape());
  if (!n[7])
    return rescale(sums, n[1] * n.real("alpha"), n[4]);
  return quantize(rescale(sums, n[1] * n.real("alpha") / n.scalar(7), n[4]),
                  n.scalar(8), (n[8] ? n[8] : n[0]).elementType());
}

static Results lowerMatMulIntegerToFloat(Node &n) {
  Expr y = rescale(multiplyQuantized(n, n[0], n[4], n[1], n[5]), n[2], n[3]);
  return n[6] ? y + n[6].broadcastTo(y.shape()) : y;
}

/// Quantizes `x` by its own range, and multiplies it by quantized weights.
static Expr multiplyDynamically(Node &n, Expr x, Expr weights, Expr scale,
                                Expr zero) {
  Results own = n.as("DynamicQuantizeLinear", x, {}, 3);
  return rescale(multiplyQuantized(n, own[0], own[2], weights, zero), own[1],
                 scale);
}

static Results lowerDynamicQuantizeMatMul(Node &n) {
  Expr y = multiplyDynamically(n, n[0], n[1], n[2], n[3]);
  return n[4] ? y + n[4].broadcastTo(y.shape()) : y;
}

/// Its weights are `[directions, features, 4 * hidden]`.
static Results lowerDynamicQuantizeLSTM(Node &n) {
  expectRank(n[1], 3);
  expectRank(n[2], 3);
  return lowerLstm(
      n, n[2].dim(1), [&](Expr x, bool ofState, int64_t direction) {
        auto own = [&](size_t position) {
          expectRankAtLeast(n[position], 1);
          n.b.require(direction + 1, Relation::AtMost, n[position].dim(0),
                      "it has {0} directions, and weights for {1}");
          return n[position].take(0, direction);
        };
        return multiplyDynamically(n, x, own(ofState ? 2 : 1),
                                   own(ofState ? 10 : 8),
                                   own(ofState ? 11 : 9));
      });
}

static constexpr StringLiteral poolAttributes =
    "auto_pad=SAME_LOWER|SAME_UPPER|VALID *";
static constexpr Rule quantizedRules[] = {
    {"DequantizeLinear", "axis",
     FORMULA(n.as("DequantizeLinear", {x, n[1], n[2]}, n.options.getValue()))},
    {"DynamicQuantizeLSTM", "direction=reverse|bidirectional *",
     lowerDynamicQuantizeLSTM},
    {"DynamicQuantizeMatMul", "", lowerDynamicQuantizeMatMul},
    {"MatMulIntegerToFloat", "", lowerMatMulIntegerToFloat},
    {"NhwcMaxPool", poolAttributes, lowerNhwcMaxPool},
    {"QGemm", "*", lowerQGemm},
    {"QLinearAdd", "",
     FORMULA(requantize(n, realsAt(n, 0) + realsAt(n, 3), 6, x))},
    {"QLinearAveragePool", poolAttributes,
     [](Node &n) { return poolReals(n, "AveragePool"); }},
    {"QLinearConcat", "axis", lowerQLinearConcat},
    {"QLinearConv", poolAttributes, lowerQuantizedConv},
    {"QLinearGlobalAveragePool", "channels_last",
     [](Node &n) { return poolReals(n, "GlobalAveragePool"); }},
    {"QLinearLeakyRelu", "alpha",
     [](Node &n) -> Results {
       return throughReals(n, "LeakyRelu", realsAt(n, 0));
     }},
    {"QLinearMul", "",
     FORMULA(requantize(n, realsAt(n, 0) * realsAt(n, 3), 6, x))},
    {"QLinearReduceMean", "axes keepdims", lowerQLinearReduceMean},
    {"QLinearSigmoid", "",
     FORMULA(requantize(n, sigmoid(realsAt(n, 0)), 3, x))},
    {"QLinearSoftmax", "axis opset", lowerQLinearSoftmax},
    {"QLinearWhere", "",
     FORMULA(requantize(n, select(x, realsAt(n, 1), realsAt(n, 4)), 7, n[1]))},
    {"QuantizeLinear", "axis",
     FORMULA(n.as("QuantizeLinear", {x, n[1], n[2]}, n.options.getValue()))},
};
constexpr Family quantizedOps{onnx::microsoftDomain, Family::Computes,
                              quantizedRules};

} // namespace onnxc::lower
