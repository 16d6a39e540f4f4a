#include "passes/Decompose.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace onnxc {

using namespace graph;

static Expr plain(graph::Builder &b, MatMulOp op) {
  Expr lhs = b(op.getLhs()), rhs = b(op.getRhs());
  Type sums = op.getType().getElementType();
  // A product with a vector is a reduction, which has its lanes along K.
  if (lhs.elementType() == sums && lhs.dim(-1) == rhs.dim(-2) &&
      (rhs.dim(-1) == 1 || lhs.dim(-2) == 1))
    return (lhs * rhs.transposeMatrices())
        .reduce(Combiner::Sum, lhs.rank() - 1)
        .reshape(shapeOf(op));
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    return b.fold(Combiner::Sum, lhs.dim(-1), [&](ArrayRef<Expr> k) {
      SmallVector<Expr> left(i), right(i.take_back(rhs.rank()));
      left.back() = right[right.size() - 2] = k[0];
      return lhs.read(left).cast(sums) * rhs.read(right).cast(sums);
    });
  });
}

Expr readCode(Expr bytes, ArrayRef<Expr> at, int64_t axis, int64_t bits) {
  Type word = IntegerType::get(bytes.elementType().getContext(), 32);
  if (bits == 8)
    return bytes.read(at).cast(word);
  SmallVector<Expr> place(at);
  place[axis] = at[axis] / (8 / bits);
  return (bytes.read(place).cast(word) >>
          (at[axis] % (8 / bits) * bits).cast(word)) &
         ((1 << bits) - 1);
}

Expr readWeight(Expr codes, Expr scales, Expr zeros, int64_t bits,
                ArrayRef<Expr> at, Expr block) {
  Type real = scales.elementType();
  Expr code = readCode(codes, at, 0, bits).cast(real);
  SmallVector<Expr> shared{block, at[1]};
  Expr centered = !zeros ? code - (1 << (bits - 1))
                  : zeros.isFloat()
                      ? code - zeros.read(shared).cast(real)
                      : code - readCode(zeros, shared, 0, bits).cast(real);
  return centered * scales.read(shared);
}

static Expr plain(graph::Builder &b, BlockMatMulOp op) {
  return b(op.getLhs())
      .matmul(b.map({op.getKSize(), shapeOf(op).back()}, [&](ArrayRef<Expr> i) {
        return readWeight(b(op.getCodes()), b(op.getScales()), b(op.getZeros()),
                          op.getBits(), i, i[0] / op.getBlockSize());
      }));
}

/// Moves the spatial indices of `at` from a position of the result to a tap of
/// its window. Returns whether that lies in the input.
template <typename WindowOp>
static Expr moveToTap(graph::Builder &b, WindowOp op, MutableArrayRef<Expr> at,
                      ArrayRef<Expr> tap) {
  Expr inside = b.filled(b.getI1Type(), Size(1));
  for (auto [k, i] : llvm::enumerate(at.drop_front(2))) {
    i = i * op.getStrides()[k] + tap[k] * op.getDilations()[k] -
        op.getPads()[k];
    inside = inside & (i >= 0) & (i < shapeOf(op.getInput())[k + 2]);
  }
  return inside;
}

static Expr plain(graph::Builder &b, ConvOp op) {
  Expr x = b(op.getInput()), filter = b(op.getFilter());
  Type sums = op.getType().getElementType();
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    bool isGrouped = filter.dim(0) != 1;
    Expr group = isGrouped ? i[1] / filter.dim(1) : b.index(0);
    Expr member = isGrouped ? i[1] % filter.dim(1) : i[1];
    return b.fold(
        Combiner::Sum, filter.shape().drop_front(2), [&](ArrayRef<Expr> r) {
          SmallVector<Expr> at(i), weight{group, member};
          at[1] = group * filter.dim(2) + r[0];
          llvm::append_range(weight, r);
          Expr inside = moveToTap(b, op, at, r.drop_front());
          return x.read(at, inside).cast(sums) * filter.read(weight).cast(sums);
        });
  });
}

Expr poolOver(graph::Builder &b, PoolOp op, Expr x,
              function_ref<Expr(Expr)> convert) {
  return b.map(shapeOf(op), [&](ArrayRef<Expr> i) {
    return b.fold(op.getCombiner(), op.getWindow(), [&](ArrayRef<Expr> tap) {
      SmallVector<Expr> at(i);
      Expr inside = moveToTap(b, op, at, tap);
      Expr element = convert(x.read(at, inside));
      Type type = element.elementType();
      return select(inside, element,
                    b.filled(type, identityOf(op.getCombiner(), type)));
    });
  });
}

static Expr plain(graph::Builder &b, PoolOp op) {
  return poolOver(b, op, b(op.getInput()), std::identity());
}

static Expr plain(graph::Builder &b, SoftmaxOp op) {
  Expr x = b(op.getInput());
  Expr shifted = x - x.reduce(Combiner::Max, op.getAxis());
  Expr powers = exp(shifted),
       total = powers.reduce(Combiner::Sum, op.getAxis());
  return op.getLog() ? shifted - log(total) : powers / total;
}

static Expr plain(graph::Builder &b, PadOp op) {
  return b.pad(b(op.getInput()), op.getBefore(), shapeOf(op), b(op.getValue()));
}

static Expr plain(graph::Builder &b, NormalizeOp op) {
  Expr x = b(op.getInput());
  // The second mean removes the rounding error of the first, which is large
  // beside the deviations when the values are far from zero.
  for (int pass = 0; pass < 2 && !op.getRms(); ++pass)
    x = x - x.mean(op.getAxis());
  return x / sqrt((x * x).mean(op.getAxis()) + op.getEpsilon());
}

static Expr plain(graph::Builder &b, ActivateOp op) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  Expr x = op.getBias() ? b(op.getInput()) + b(op.getBias()) : b(op.getInput());
  Expr share;
  if (op.getFunction() == Activation::Silu)
    share = sigmoid(x);
  else if (op.getFunction() == Activation::Gelu)
    share = (erf(x * (1 / sqrt2)) + 1) * 0.5;
  else
    share = (tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi)) + 1) * 0.5;
  return op.getFactor() ? x * share * b(op.getFactor()) : x * share;
}

static Expr plain(graph::Builder &b, FusedMatMulOp op) {
  Expr lhs = b(op.getLhs()), rhs = b(op.getRhs());
  Expr result =
      (op.getTransposesLhs() ? lhs.transposeMatrices() : lhs)
          .matmul(op.getTransposesRhs() ? rhs.transposeMatrices() : rhs);
  return op.getScale() == 1 ? result : result * op.getScale();
}

/// With the halves as an axis of their own, both are read as whole vectors.
static Expr plain(graph::Builder &b, RotaryOp op) {
  Shape halved(shapeOf(op).drop_back());
  halved.append({2, floorDiv(shapeOf(op).back(), 2)});
  Expr x = b(op.getInput()).reshape(halved);
  Expr cos = b(op.getCos()).reshape(halved),
       sin = b(op.getSin()).reshape(halved);
  Expr result = b.map(halved, [&](ArrayRef<Expr> i) {
    SmallVector<Expr> other(i);
    Expr &half = other[i.size() - 2];
    half = 1 - half;
    Expr partner = x.read(other);
    return x.read(i) * cos.read(i) +
           select(equal(half, 1), -partner, partner) * sin.read(i);
  });
  return result.reshape(shapeOf(op));
}

//===--- Attention --------------------------------------------------------===//

Attention::Attention(AttentionOp op)
    : query(op.getQuery()), key(op.getKey()), value(op.getValue()),
      keep(op.getKeep()), bias(op.getBias()), keyScales(op.getKeyScales()),
      valueScales(op.getValueScales()), scale(op.getScale()),
      fill(op.getFill()), softcap(op.getSoftcap()),
      zeroesNaN(op.getZeroesNaN()) {}

SmallVector<Value> Attention::build(graph::Builder &b) const {
  Shape shape(shapeOf(query));
  shape.back() = shapeOf(value).back();
  return {AttentionOp::create(
      b, TensorType::get(shape, typeOf(query).getElementType()), query, key,
      value, keep, bias, keyScales, valueScales, scale, fill, softcap,
      zeroesNaN)};
}

/// `x` with each head repeated in place, to make `heads` of them.
static Expr repeatHeads(Expr x, const Size &heads) {
  if (x.dim(-3) == heads)
    return x;
  Shape spread(x.shape()), merged(x.shape());
  merged[x.rank() - 3] = heads;
  Size *copies = spread.insert(spread.end() - 2, 1);
  Expr once = x.reshape(spread);
  *copies = floorDiv(heads, x.dim(-3));
  return once.broadcastTo(spread).reshape(merged);
}

static SmallVector<Value> plain(graph::Builder &b, const Attention &a) {
  Expr query = b(a.query);
  auto forEachHead = [&](Value rows, Value scales) {
    return repeatHeads(scales ? b(rows).cast(query.elementType()) * b(scales)
                              : b(rows),
                       query.dim(-3));
  };
  Expr scores =
      query.matmul(forEachHead(a.key, a.keyScales).transposeMatrices()) *
      a.scale;
  if (a.softcap != 0)
    scores = tanh(scores / a.softcap) * a.softcap;
  if (a.keep)
    scores = select(b(a.keep), scores, a.fill);
  if (a.bias)
    scores = scores + b(a.bias);
  Expr weights = b.make<SoftmaxOp>(typeOf(scores), scores, scores.rank() - 1,
                                   /*log=*/false);
  if (a.zeroesNaN)
    weights = select(equal(weights, weights), weights, 0);
  return {weights.matmul(forEachHead(a.value, a.valueScales))};
}

SmallVector<Value> decompose(graph::Builder &b, Operation *op) {
  using Values = SmallVector<Value>;
  return TypeSwitch<Operation *, Values>(op)
      .Case<MatMulOp, BlockMatMulOp, ConvOp, PoolOp, SoftmaxOp, PadOp,
            NormalizeOp, ActivateOp, FusedMatMulOp, RotaryOp>(
          [&](auto typed) { return Values{plain(b, typed)}; })
      .Case([&](ConvTransposeOp conv) {
        return Values{convolveByPhases(b, conv)};
      })
      .Case(
          [&](AttentionOp attention) { return plain(b, Attention(attention)); })
      .Case([&](SkipNormalizeOp skip) {
        Expr sum = b(skip.getInput()) + b(skip.getSkip());
        return Values{
            sum.normalize(skip.getAxis(), skip.getEpsilon(), skip.getRms()),
            sum};
      });
}

} // namespace onnxc
