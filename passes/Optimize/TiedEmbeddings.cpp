// A decoder's table of embeddings is often also the matrix of its last product.
// Exporters store it twice, once transposed. This makes it one constant again,
// which `bufferize` then lets the lookup read in the product's panels.

#include "lib/Support/ElementType.h"
#include "lib/Support/Weights.h"
#include "passes/Optimize/Rule.h"

#include <cstring>

namespace onnxc::optimize {

constexpr int64_t minTiedElements = 64 << 10;

/// Compares in squares that fit the cache.
template <size_t bytes>
static bool areTransposes(const char *a, const char *b, int64_t rows,
                          int64_t columns) {
  constexpr int64_t side = 32;
  for (int64_t top = 0; top < rows; top += side)
    for (int64_t column = 0; column < columns; ++column)
      for (int64_t row = top; row < std::min(top + side, rows); ++row)
        if (std::memcmp(a + (row * columns + column) * bytes,
                        b + (column * rows + row) * bytes, bytes) != 0)
          return false;
  return true;
}

static bool isTransposeOf(ConstantOp table, ConstantOp matrix) {
  ArrayRef<Size> shape = shapeOf(table);
  Type element = table.getType().getElementType();
  if (!llvm::equal(shape, llvm::reverse(shapeOf(matrix))) ||
      element != matrix.getType().getElementType() || table == matrix ||
      table.getValue().isSplat() || matrix.getValue().isSplat())
    return false;
  OwnedBytes a = constantBytes(table.getValue()),
             b = constantBytes(matrix.getValue());
  return (element.isF32() ? areTransposes<4>
                          : areTransposes<2>)(a.data.data(), b.data.data(),
                                              shape[0].constantTerm(),
                                              shape[1].constantTerm());
}

static ConstantOp constantBehindCast(Value tensor) {
  if (auto cast = tensor.getDefiningOp<CastOp>())
    tensor = cast.getInput();
  return tensor.getDefiningOp<ConstantOp>();
}

/// table[ids], x * matrix  ->  table[ids], x * transpose(table)
static bool tieEmbeddings(Rewriter &r, MapOp lookup) {
  for (Value input : lookup.getInputs()) {
    ConstantOp table = constantBehindCast(input);
    if (!table || table.getType().getRank() != 2 ||
        !provedAtMost(minTiedElements, table.getType().getNumElements()))
      continue;
    if (Type type = table.getType().getElementType();
        !type.isF32() && !isHalf(type))
      continue;
    for (auto product : table->getBlock()->getOps<MatMulOp>())
      if (ConstantOp matrix = constantBehindCast(product.getRhs());
          matrix && matrix->getBlock() == table->getBlock() &&
          isTransposeOf(table, matrix)) {
        if (matrix->isBeforeInBlock(table))
          table->moveBefore(matrix);
        r.setInsertionPoint(matrix);
        return r.replace(matrix, r(table).transposeMatrices());
      }
  }
  return false;
}

constexpr Rule tiedEmbeddings{"tied-embeddings", on<MapOp, tieEmbeddings>};

} // namespace onnxc::optimize
