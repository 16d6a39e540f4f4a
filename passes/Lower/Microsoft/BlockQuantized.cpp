// Weights and tables of a few bits, with a scale for each block of them.

#include "passes/Lower/Microsoft/Microsoft.h"

namespace onnxc::lower {

int64_t codeBits(const Node &n, StringRef name) {
  int64_t bits = n.integer(name);
  if (!llvm::is_contained({2, 4, 8}, bits))
    unsupported("its attribute {0} = {1} is not implemented", name, bits);
  return bits;
}

static int64_t blockSizeOf(const Node &n) {
  int64_t size = n.count("block_size", 16);
  if (!llvm::isPowerOf2_64(size))
    invalid("its block_size of {0} is not a power of two", size);
  return size;
}

static Results lowerMatMulNBits(Node &n) {
  int64_t depth = n.count("K"), columns = n.count("N"),
          bits = codeBits(n, "bits"), block = blockSizeOf(n),
          blocks = llvm::divideCeilSigned(depth, block),
          accuracy = n.integer("accuracy_level");
  if (accuracy < 0 || accuracy > 4)
    invalid("its accuracy_level cannot be {0}", accuracy);
  expectRankAtLeast(n[0], 1);
  n.b.require(n[0].dim(-1), Relation::Equal, depth,
              "cannot multiply a matrix of {0} columns by one of {1} rows");
  if (product(n[1].shape()) == 0) { // A projection that is left out.
    Shape shape = joined<Size>(n[0].shape().drop_back(), Size(columns));
    return n[5] ? n[5].reshape(Size(columns)).broadcastTo(shape)
                : n.b.zeros(shape, n[0].elementType());
  }
  auto byColumns = [&](Expr stored, int64_t count) {
    if (!stored)
      return stored;
    Size length = stored.isFloat() ? count : ceilDiv(count * bits, 8);
    return stored.reshape({columns, length}).transposeMatrices();
  };
  Expr codes = byColumns(n[1], blocks * block),
       scales = byColumns(n[2], blocks), zeros = byColumns(n[3], blocks);

  Shape shape = n[0].rank() == 1 ? Shape(2, 1) : Shape(n[0].shape());
  auto withLast = [&](int64_t size) {
    return joined<Size>(ArrayRef(shape).drop_back(), Size(size));
  };
  Expr x = n[0].reshape(withLast(depth)), y;
  if (n[4]) {
    Expr groups = n[4].flatten();
    n.b.require(depth, Relation::AtMost, groups.dim(0),
                "it has {0} rows of weights, and {1} group indices");
    y = x.matmul(n.b.map({depth, columns}, [&](Indices i) {
      return readWeight(codes, scales, zeros, bits, i,
                        n.checked(groups.read(i[0]), blocks));
    }));
  } else {
    if (depth % block != 0)
      x = n.b.pad(x, Shape(shape.size(), 0), withLast(blocks * block));
    y = n.b.make<graph::BlockMatMulOp>(
        TensorType::get(withLast(columns), x.elementType()), x, codes, scales,
        zeros, bits, accuracy);
  }
  if (n[5])
    y = y + n[5].reshape(Size(columns));
  return n[0].rank() == 1 ? y.flatten() : y;
}

/// The codes of bitsandbytes: FP4, and the quantiles of NF4.
static constexpr float bnbValues[2][16] = {
    {0, 1.F / 192, 2.F / 3, 1, 1.F / 3, 0.5, 1.F / 6, 0.25, -0.F, -1.F / 192,
     -2.F / 3, -1, -1.F / 3, -0.5, -1.F / 6, -0.25},
    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
     -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F,
     0.44070983F, 0.562617F, 0.72295684F, 1}};

/// The blocks run through the flattened `[N, K]` weights, and the first code of
/// a byte is its high half.
static Results lowerMatMulBnb4(Node &n) {
  int64_t depth = n.count("K"), columns = n.count("N"), block = blockSizeOf(n);
  Size count = Size(depth) * columns;
  Expr codes = n[1].reshape(ceilDiv(count, 2)),
       scales = n[2].reshape(ceilDiv(count, block)),
       values = n.vectorOf<float>(bnbValues[n.integer("quant_type")],
                                  n.b.getF32Type());
  Expr weights = n.b.map({columns, depth}, [&](Indices i) {
    Expr at = i[0] * depth + i[1];
    Expr code = readCode(codes, at ^ 1, 0, 4).cast(n.b.getI64Type());
    return values.read(code).cast(scales.elementType()) *
           scales.read(at / block);
  });
  return n.as("MatMul", {n[0], weights.transposeMatrices()});
}

/// Bytes hold several codes each along the last axis, which are centered unless
/// there are zero points. Codes that are floats may share a scale along any
/// axis. An index that is out of range gives zeros.
static Results lowerGatherBlockQuantized(Node &n) {
  Expr data = beforeWidening(n.b, n[0]), indices = n[1], scales = n[2],
       zeros = n[3];
  int64_t gathered = resolveAxis(n.integer("gather_axis"), data.rank()),
          quantized = resolveAxis(n.integer("quantize_axis"), data.rank()),
          last = data.rank() - 1;
  if (data.isFloat() && zeros)
    invalid("codes that are floats cannot have zero points");
  bool isPacked = data.elementType().isInteger(8);
  int64_t bits = isPacked ? codeBits(n, "bits") : 8;
  Shape table(data.shape());
  table.back() *= 8 / bits;
  Size block = data.isFloat() && n.integer("block_size") == 0
                   ? max(table[quantized], 1)
                   : blockSizeOf(n);
  Shape blocks = table;
  blocks[quantized] = ceilDiv(table[quantized], block);
  if (data.isFloat())
    scales = scales.broadcastTo(blocks);
  for (Expr parameter : {scales, zeros}) {
    Shape needed = blocks;
    if (!parameter)
      continue;
    if (!parameter.isFloat())
      needed.back() = ceilDiv(needed.back() * bits, 8);
    expectRank(parameter, data.rank());
    for (auto [size, wanted] : llvm::zip(parameter.shape(), needed))
      n.b.require(size, Relation::Equal, wanted,
                  "its blocks have a dimension of {0}, and need {1}");
  }

  const Size &rows = table[gathered];
  Shape shape = joined(ArrayRef(table).take_front(gathered), indices.shape(),
                       ArrayRef(table).drop_front(gathered + 1));
  return n.b.map(shape, [&](Indices i) {
    Expr index =
        indices.read(i.slice(gathered, indices.rank())).cast(n.b.getI64Type());
    Expr exists = (index >= -rows) & (index < rows);
    auto at = joined<Expr>(i.take_front(gathered),
                           n.checked(select(exists, index, 0), rows),
                           i.drop_front(gathered + indices.rank()));
    Expr code = data.isFloat() ? data.read(at) : readCode(data, at, last, bits);
    at[quantized] = at[quantized] / block;
    if (zeros || isPacked)
      code = zeros ? code - readCode(zeros, at, last, bits)
                   : code - (1 << (bits - 1));
    return select(exists, code.cast(scales.elementType()) * scales.read(at), 0);
  });
}

static constexpr Rule blockQuantizedRules[] = {
    {"GatherBlockQuantized", "bits block_size gather_axis quantize_axis",
     lowerGatherBlockQuantized},
    {"MatMulBnb4", "K N block_size quant_type=0|1 training_mode",
     lowerMatMulBnb4,
     "No `transB` = 0. The weights are decoded to floats before the product"},
    {"MatMulNBits", "K N bits block_size accuracy_level", lowerMatMulNBits,
     "2, 4 or 8 bits, not prepacked for a GPU. With `g_idx` the weights are "
     "widened in each run"},
};
constexpr Family blockQuantizedOps{onnx::microsoftDomain, Family::Computes,
                                   blockQuantizedRules};

} // namespace onnxc::lower
