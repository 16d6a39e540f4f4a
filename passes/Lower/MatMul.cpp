// Matrix products.

#include "passes/Lower/Families.h"

namespace onnxc::lower {

/// Both have a rank of at least two.
static Expr multiply(graph::Builder &b, Expr lhs, Expr rhs) {
  b.require(lhs.dim(-1), Relation::Equal, rhs.dim(-2),
            "cannot multiply a matrix of {0} columns by one of {1} rows");
  Shape batch =
      b.broadcastShapes(lhs.shape().drop_back(2), rhs.shape().drop_back(2));
  auto batched = [&](ArrayRef<Size> matrix) {
    return joined<Size>(batch, matrix);
  };
  ArrayRef<Size> matrix = rhs.shape().take_back(2);
  bool isShared = product(rhs.shape().drop_back(2)) == 1;
  rhs = isShared ? rhs.reshape(matrix) : rhs.broadcastTo(batched(matrix));
  return lhs.broadcastTo(batched(lhs.shape().take_back(2))).matmul(rhs);
}

/// A vector on the left is a row, and on the right a column.
static Results lowerMatMul(Node &n) {
  Expr lhs = n[0], rhs = n[1];
  expectRankAtLeast(lhs, 1);
  expectRankAtLeast(rhs, 1);
  Expr result =
      multiply(n.b, lhs.rank() == 1 ? lhs.reshape({1, lhs.dim(0)}) : lhs,
               rhs.rank() == 1 ? rhs.reshape({rhs.dim(0), 1}) : rhs);
  Shape shape(result.shape());
  if (lhs.rank() == 1)
    shape.erase(shape.end() - 2);
  if (rhs.rank() == 1)
    shape.pop_back();
  return result.reshape(shape);
}

static Expr scaled(Expr x, double factor) {
  if (!x.isFloat() &&
      (factor != std::trunc(factor) || std::abs(factor) > INT32_MAX))
    return (x.cast(Float64Type::get(x.elementType().getContext())) * factor)
        .cast(x.elementType());
  return factor == 1 ? x : x * factor;
}

static Results lowerGemm(Node &n) {
  if (n[0].rank() != 2 || n[1].rank() != 2)
    invalid("it needs two matrices, and has {0} and {1}",
            toString(n[0].shape()), toString(n[1].shape()));
  Expr result =
      multiply(n.b, n.integer("transA") ? n[0].transpose({1, 0}) : n[0],
               n.integer("transB") ? n[1].transpose({1, 0}) : n[1]);
  result = scaled(result, n.real("alpha"));
  if (!n[2] || n.real("beta") == 0)
    return result;
  return result + scaled(n[2].broadcastTo(result.shape()), n.real("beta"));
}

Expr squareMatrices(const Node &n) {
  Expr x = n[0];
  expectRankAtLeast(x, 2);
  n.b.require(x.dim(-2), Relation::Equal, x.dim(-1),
              "its matrices are {0} by {1}");
  return x.cast(n.b.getF64Type())
      .reshape({product(x.shape().drop_back(2)), x.dim(-1), x.dim(-1)});
}

static Results lowerDet(Node &n) {
  Expr matrices = squareMatrices(n);
  Type type = matrices.elementType();
  return n.b
      .call(Purity::Operands, "determinant", matrices,
            {TensorType::get(matrices.dim(0), type),
             TensorType::get(matrices.shape().drop_front(), type)})[0]
      .cast(n[0].elementType())
      .reshape(n[0].shape().drop_back(2));
}

static constexpr Rule matMulRules[] = {
    {"Det", "", lowerDet},
    {"Gemm", "alpha beta transA transB", lowerGemm},
    {"MatMul", "", lowerMatMul},
};
constexpr Family matMulOps{"", Family::Computes, matMulRules};

} // namespace onnxc::lower
