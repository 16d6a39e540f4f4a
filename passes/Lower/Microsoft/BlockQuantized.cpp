// Weights and tables of a few bits, with a scale for each block of them.

#include "passes/Lower/Families.h"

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

/// Bytes hold several codes each along the last axis, which are centered unless
/// there are zero points.
static Results lowerGatherBlockQuantized(Node &n) {
  Expr data = n[0], indices = n[1], scales = n[2], zeros = n[3];
  int64_t gathered = resolveAxis(n.integer("gather_axis"), data.rank()),
          quantized = resolveAxis(n.integer("quantize_axis"), data.rank()),
          block = blockSizeOf(n), last = data.rank() - 1;
  bool isPacked = data.elementType().isInteger(8);
  int64_t bits = isPacked ? codeBits(n, "bits") : 8;
  Shape table(data.shape());
  table.back() *= 8 / bits;
  for (Expr parameter : {scales, zeros}) {
    Shape needed = table;
    needed[quantized] = ceilDiv(needed[quantized], block);
    if (!parameter)
      continue;
    if (!parameter.isFloat())
      needed.back() = ceilDiv(needed.back() * bits, 8);
    expectRank(parameter, data.rank());
    for (auto [size, wanted] : llvm::zip(parameter.shape(), needed))
      n.b.require(size, Relation::Equal, wanted,
                  "its blocks have a dimension of {0}, and need {1}");
  }

  Shape shape = joined(ArrayRef(table).take_front(gathered), indices.shape(),
                       ArrayRef(table).drop_front(gathered + 1));
  return n.b.map(shape, [&](Indices i) {
    Expr row = n.checked(indices.read(i.slice(gathered, indices.rank())),
                         table[gathered]);
    auto at = joined<Expr>(i.take_front(gathered), row,
                           i.drop_front(gathered + indices.rank()));
    Expr code = readCode(data, at, last, bits);
    at[quantized] = at[quantized] / block;
    code = zeros ? code - readCode(zeros, at, last, bits)
                 : code - (isPacked ? 1 << (bits - 1) : 0);
    return code.cast(scales.elementType()) * scales.read(at);
  });
}

static constexpr Rule blockQuantizedRules[] = {
    {"GatherBlockQuantized", "*", lowerGatherBlockQuantized},
    {"MatMulNBits", "*", lowerMatMulNBits,
     "2, 4 or 8 bits. With `g_idx` the weights are widened in each run"},
};
constexpr Family blockQuantizedOps{onnx::microsoftDomain, Family::Computes,
                                   blockQuantizedRules};

} // namespace onnxc::lower
