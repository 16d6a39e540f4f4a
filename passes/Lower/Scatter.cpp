// Ops that write to computed positions. Each works out the rows of a matrix
// that its updates go to.

#include "dialects/Onnx/Producer.h"
#include "passes/Lower/Families.h"

namespace onnxc::lower {

static Expr scatterRows(Node &n, Expr matrix, Expr rows, Expr updates) {
  StringRef reduction = n.string("reduction");
  if (reduction == "none")
    return matrix.scatter(rows.flatten(), updates);
  if (isString(matrix.elementType()))
    unsupported("a reduction of strings is not implemented");
  bool isLogical = matrix.elementType().isInteger(1);
  Combiner combiner = reduction == "add"
                          ? isLogical ? Combiner::Max : Combiner::Sum
                      : reduction == "mul" ? Combiner::Product
                      : reduction == "min" ? Combiner::Min
                                           : Combiner::Max;
  return widened(matrix)
      .scatter(rows.flatten(), widened(updates), combiner)
      .cast(matrix.elementType());
}

static Results lowerScatterElements(Node &n) {
  Expr x = n[0], indices = n[1];
  int64_t axis = resolveAxis(n.integer("axis"), x.rank());
  expectRank(indices, x.rank());
  expectRank(n[2], x.rank());
  for (int64_t k : llvm::seq(x.rank())) {
    n.b.require(
        n[2].dim(k), Relation::Equal, indices.dim(k),
        "its updates have a dimension of {0} where its indices have {1}");
    if (k != axis)
      n.b.require(indices.dim(k), Relation::AtMost, x.dim(k),
                  "its indices have a dimension of {0} where its data has {1}");
  }
  Expr rows = n.b.map(indices.shape(), [&](Indices i) {
    Expr flat = n.b.index(0);
    for (auto [k, stride] : llvm::enumerate(rowMajorStrides(x.shape())))
      flat = flat + (std::cmp_equal(k, axis)
                         ? n.checked(indices.read(i), x.dim(axis))
                         : i[k]) *
                        stride;
    return flat;
  });
  return scatterRows(n, x.flatten().unsqueeze(1), rows, n[2])
      .reshape(x.shape());
}

static Results lowerScatterND(Node &n) {
  Expr x = n[0], indices = n[1];
  expectRankAtLeast(indices, 1);
  std::optional<int64_t> depth = indices.dim(-1).asStatic();
  if (!depth)
    unsupported(
        "the number of axes that it indexes depends on the dimension {0}",
        indices.dim(-1));
  if (*depth > x.rank())
    invalid("it has {0} indices for {1} axes", *depth, x.rank());
  ArrayRef<Size> indexed = x.shape().take_front(*depth),
                 slice = x.shape().drop_front(*depth);
  Expr rows = n.b.map(indices.shape().drop_back(), [&](Indices i) {
    Expr flat = n.b.index(0);
    for (auto [k, size] : llvm::enumerate(indexed))
      flat = flat * size +
             n.checked(indices.read(
                           joined<Expr>(i, n.b.index(static_cast<int64_t>(k)))),
                       size);
    return flat;
  });
  return scatterRows(n, x.reshape({product(indexed), product(slice)}), rows,
                     n[2])
      .reshape(x.shape());
}

/// The indices are into the shape that the attributes give. An `output_shape`
/// adds zeros after that, as in the standard's example.
static Results lowerMaxUnpool(Node &n) {
  Expr x = n[0];
  expectRankAtLeast(x, 3);
  size_t rank = x.rank() - 2;
  SmallVector<int64_t> window = boundedList(n, "kernel_shape", rank, 1),
                       strides = boundedList(n, "strides", rank, 1),
                       pads = boundedList(n, "pads", 2 * rank, 0);
  Shape shape(x.shape());
  for (size_t k = 0; k < rank; ++k)
    shape[k + 2] =
        (shape[k + 2] - 1) * strides[k] + window[k] - pads[k] - pads[k + rank];
  // PyTorch's indices are positions in the result. By the text, they lie in the
  // shape that the window implies, which `output_shape` then pads.
  Shape wanted = n.b.asShape(n[2] ? n.sizes(2, x.rank()) : shape);
  shape = onnx::followsText(n.origin) ? n.b.asShape(shape) : wanted;
  Expr indices = n[1].reshape(product(x.shape()));
  Expr rows = n.b.map(indices.shape(), [&](Indices i) {
    return n.checked(indices.read(i), product(shape));
  });
  Expr y = n.b.zeros({product(shape), 1}, x.elementType())
               .scatter(rows, x)
               .reshape(shape);
  return shape == wanted ? y : n.b.pad(y, Shape(shape.size(), 0), wanted);
}

static constexpr Rule scatterRules[] = {
    {"MaxUnpool", "kernel_shape pads strides", lowerMaxUnpool},
    {"ScatterElements", "axis reduction=add|mul|max|min", lowerScatterElements,
     "No reduction of strings"},
    {"ScatterND", "reduction=add|mul|max|min", lowerScatterND,
     "The last dimension of the indices must be known. No reduction of "
     "strings"},
};
constexpr Family scatterOps{"", Family::Moves, scatterRules};

} // namespace onnxc::lower
