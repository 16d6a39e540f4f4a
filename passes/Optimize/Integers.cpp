// Products and pools of quantized tensors, computed on their bytes.

#include "passes/Optimize/Quantized.h"

namespace onnxc::optimize {

namespace {

/// Bytes with the sign that a product wants, and their zero point as i32, in as
/// few elements as it needs. That is null if it is zero.
struct Bytes {
  Bytes(Rewriter &r, const Quantized &parts, bool isSigned);

  Expr stored, zero;
};

/// The axes that a product sums over.
struct Depth {
  explicit Depth(Operation *op) {
    int64_t rank = typeOf(op->getOperand(0)).getRank();
    bool isConv = isa<ConvOp>(op);
    ofInput = isConv ? axesBetween(0, rank) : Axes{rank - 1};
    ofWeights = isConv ? axesBetween(2, rank + 1)
                       : Axes{typeOf(op->getOperand(1)).getRank() - 2};
    length = product(pick(shapeOf(op->getOperand(1)), ofWeights));
  }

  Axes ofInput, ofWeights;
  Size length;
};

} // namespace

Bytes::Bytes(Rewriter &r, const Quantized &parts, bool isSigned)
    : stored(parts.stored) {
  int64_t shift = parts.isSigned() == isSigned ? 0 : isSigned ? -128 : 128;
  if (shift != 0)
    stored =
        isSigned ? withOtherSign(r, stored) : unsignedActivations(r, stored);
  std::optional<int64_t> known = parts.zero ? uniformInteger(parts.zero) : 0;
  if (!known)
    zero = withoutRepeats(r, parts.zero).cast(r.getI32Type()) + shift;
  else if (*known + shift != 0)
    zero = r.filled(TensorType::get(Shape(stored.rank(), 1), r.getI32Type()),
                    Size(*known + shift));
}

static bool variesAlong(Expr compact, ArrayRef<int64_t> axes) {
  return compact && product(pick(compact.shape(), axes)) != 1;
}

/// What has one value for each filter, or column, lined up with the result.
static Expr alongResult(Operation *op, Expr perFilter) {
  if (!isa<ConvOp>(op) || product(perFilter.shape()) == 1)
    return product(perFilter.shape()) == 1 ? perFilter.reshape({}) : perFilter;
  Shape filters(perFilter.shape()), channels(perFilter.rank() - 2, 1);
  llvm::copy(shapeOf(op->getOperand(1)).take_front(2), filters.begin());
  channels.front() = product(filters);
  return perFilter.broadcastTo(filters).reshape(channels);
}

/// `op` on other operands, with sums of this type.
static Expr repeated(Rewriter &r, Operation *op, Expr x, Expr weights,
                     Type sums) {
  Operation *copy = r.clone(*op);
  copy->setOperands({x, weights});
  copy->getResult(0).setType(withElementType(op->getResult(0).getType(), sums));
  return r(copy->getResult(0));
}

/// A map, which is folded with no wide copy of the weights.
static Expr sumOfWeights(Rewriter &r, Expr weights, ArrayRef<int64_t> axes) {
  Shape shape(weights.shape());
  for (int64_t axis : axes)
    shape[axis] = 1;
  return r.map(shape, [&](ArrayRef<Expr> i) {
    return r.fold(Combiner::Sum, pick(weights.shape(), axes),
                  [&](ArrayRef<Expr> along) {
                    SmallVector<Expr> at(i);
                    for (auto [axis, index] : llvm::zip(axes, along))
                      at[axis] = index;
                    return weights.read(at).cast(r.getI32Type());
                  });
  });
}

/// Of those that each element of the result is made from.
static Expr sumOfInputs(Rewriter &r, Operation *op, const Bytes &x) {
  Expr wide = x.stored.cast(r.getI32Type());
  if (x.zero)
    wide = wide - x.zero;
  auto conv = dyn_cast<ConvOp>(op);
  if (!conv)
    return wide.reduce(Combiner::Sum, wide.rank() - 1);

  ArrayRef<Size> filter = shapeOf(conv.getFilter());
  Shape grouped(wide.shape()), pooled(shapeOf(conv));
  grouped[1] = pooled[1] = filter[0];
  Shape split = grouped, spread = pooled;
  split.insert(split.begin() + 2, filter[2]);
  spread.insert(spread.begin() + 2, filter[1]);
  Expr sums = r.make<PoolOp>(
      TensorType::get(pooled, r.getI32Type()),
      wide.reshape(split).reduce(Combiner::Sum, 2).reshape(grouped),
      Combiner::Sum, conv.getWindow(), conv.getStrides(), conv.getDilations(),
      conv.getPads());
  return filter[0] == 1
             ? sums
             : sums.unsqueeze(2).broadcastTo(spread).reshape(shapeOf(conv));
}

/// With the padding done beforehand, if its value is not the byte zero. An
/// image gets a fourth channel, so that each pixel is one word.
static Expr convolveBytes(Rewriter &r, ConvOp op, const Bytes &x, Expr filter) {
  Shape padded(x.stored.shape()), before(2, 0);
  llvm::append_range(before, op.getPads());
  bool isInside = true;
  for (auto [k, window] : llvm::enumerate(op.getWindow())) {
    Size reach = (shapeOf(op)[k + 2] - 1) * op.getStrides()[k] +
                 (window - 1) * op.getDilations()[k] + 1;
    isInside &= before[k + 2] == 0 && provedAtMost(reach, padded[k + 2]);
    padded[k + 2] = max(reach, 0);
  }
  bool isImage = padded[1] == 3 && filter.dim(0) == 1;
  if ((!x.zero || isInside) && !isImage)
    return repeated(r, op, x.stored, filter, r.getI32Type());
  if (isImage) {
    Shape shape(filter.shape());
    padded[1] = shape[2] = 4;
    filter = r.pad(filter, Shape(shape.size(), 0), shape);
  }
  Type byte = x.stored.elementType();
  Expr input = x.zero ? r.make<PadOp>(TensorType::get(padded, byte), x.stored,
                                      x.zero.reshape({}).cast(byte), before)
                      : r.pad(x.stored, before, padded);
  return r.make<ConvOp>(withElementType(op.getType(), r.getI32Type()), input,
                        filter, op.getStrides(), op.getDilations(),
                        Shape(op.getPads().size(), 0));
}

/// sum (x - a) (w - b)  =  sum x w  -  a sum w  -  b sum (x - a)
static Expr multiplyBytes(Rewriter &r, Operation *op, const Bytes &x,
                          const Bytes &weights) {
  Expr ofWeights =
      x.zero ? x.zero * alongResult(op, sumOfWeights(r, weights.stored,
                                                     Depth(op).ofWeights))
             : Expr();
  Expr ofInputs = weights.zero ? sumOfInputs(r, op, x) : Expr();
  auto conv = dyn_cast<ConvOp>(op);
  Expr sums = conv ? convolveBytes(r, conv, x, weights.stored)
                   : x.stored.matmul(weights.stored);
  if (ofWeights)
    sums = sums - ofWeights;
  return ofInputs ? sums - ofInputs.broadcastTo(sums.shape()) *
                               alongResult(op, weights.zero)
                  : sums;
}

/// Where the kernels for bytes do not apply, those for floats are exact as long
/// as the sums stay below 2^24.
static bool multiplyAsFloats(Rewriter &r, Operation *op, StringRef reason) {
  if (r(op->getResult(0)).isFloat() ||
      !provedAtMost(Depth(op).length, (1 << 24) / (255 * 255)))
    return r.refuse(reason);
  Type real = r.getF32Type();
  return r.replace(op, repeated(r, op, r(op->getOperand(0)).cast(real),
                                r(op->getOperand(1)).cast(real), real)
                           .cast(r.getI32Type()));
}

/// product((x - a) * s, (w - b) * t)  ->  product of x and w, adjusted, * s t
static bool fuseProduct(Rewriter &r, Operation *op) {
  if (!isa<MatMulOp, ConvOp>(op))
    return false;
  std::optional<Quantized> x = Quantized::matchThroughViews(r,
                                                            op->getOperand(0)),
                           w = Quantized::matchThroughViews(r,
                                                            op->getOperand(1));
  if (!x || !w)
    return false;
  if (x->bits() != 8 || w->bits() != 8)
    return r.refuse("an operand has fewer than eight bits");
  if (!isConstant(w->stored) || (isa<MatMulOp>(op) && w->stored.rank() != 2))
    return multiplyAsFloats(r, op, "the weights are not one constant");
  if (isa<ConvOp>(op) && w->stored.dim(0) != 1 && w->stored.dim(2) == 1 &&
      (w->stored.dim(1) != 1 || r.provider.backend != "cpu"))
    return multiplyAsFloats(r, op, "it has one channel in each group");

  Depth depth(op);
  bool givesFloats = r(op->getResult(0)).isFloat();
  if (givesFloats && !provedAtMost(depth.length, INT32_MAX / (255 * 255)))
    return r.refuse("the sums might not fit into 32 bits");
  Bytes input(r, *x, /*isSigned=*/false), weights(r, *w, /*isSigned=*/true);
  auto compact = [&](Expr scale) {
    return scale ? withoutRepeats(r, scale) : scale;
  };
  Expr first = compact(x->scale), second = compact(w->scale);
  if (variesAlong(first, depth.ofInput) ||
      variesAlong(input.zero, depth.ofInput) ||
      variesAlong(second, depth.ofWeights) ||
      variesAlong(weights.zero, depth.ofWeights))
    return multiplyAsFloats(r, op,
                            "a scale or a zero point varies within a sum");

  Expr scale = !second ? first
               : first ? first * alongResult(op, second)
                       : alongResult(op, second);
  Expr sums = multiplyBytes(r, op, input, weights);
  if (givesFloats)
    sums = sums.cast(r.getF32Type());
  return r.replace(op, scale ? sums * scale : sums);
}

/// Whether a tensor is a product of bytes, but for a few pointwise ops.
static bool followsBytes(Value tensor) {
  constexpr size_t maxOps = 64;
  SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t next = 0; next < std::min(sources.size(), maxOps); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (op && multipliesBytes(op))
      return true;
    if (belongsTo<Pointwise>(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

/// round(x / scale)  ->  round(x * (1 / scale)), after a product of bytes,
/// beside which a division is slow
static bool multiplyByInverse(Rewriter &r, DivOp op) {
  auto scaling = matchScaling(op);
  if (!scaling || !isa_and_nonnull<RoundOp>(onlyUser(op)) ||
      !followsBytes(op.getLhs()))
    return false;
  return r.replace(op, r(op.getLhs()) * scaling->second);
}

/// max_pool((x - a) * s)  ->  (max_pool(x) - a) * s
static bool poolBytes(Rewriter &r, PoolOp op) {
  std::optional<Quantized> x = Quantized::match(r, op.getInput());
  if (!x || op.getCombiner() != Combiner::Max || !r(op).isFloat())
    return false;
  std::optional<int64_t> zero = x->zero ? uniformInteger(x->zero) : 0;
  double scale = x->scale ? realLiteral(x->scale).value_or(0) : 1;
  if (!zero || !std::isnormal(scale) || scale < 0)
    return r.refuse("the scale is not one positive number, or the zero point "
                    "not one number");
  for (auto [k, window] : llvm::enumerate(op.getWindow()))
    if (op.getDilations()[k] != 1 || !provedLess(op.getPads()[k], window) ||
        !provedLess((shapeOf(op)[k + 2] - 1) * op.getStrides()[k],
                    x->stored.dim(static_cast<int64_t>(k) + 2) +
                        op.getPads()[k]))
      return r.refuse("a window may lie in the padding alone");
  Expr highest =
      r.make<PoolOp>(withElementType(op.getType(), x->stored.elementType()),
                     x->stored, Combiner::Max, op.getWindow(), op.getStrides(),
                     op.getDilations(), op.getPads());
  return r.replace(
      op, (highest.cast(r.getI32Type()) - *zero).cast(r.getF32Type()) * scale);
}

static StringRef needsIntegers(const Rewriter &r) {
  return r.provider.integerProducts ? needsFolding(r) : "the EP lacks it";
}

constexpr Rule integerProducts{"integer-products", fuseProduct, needsIntegers};
constexpr Rule requantization{"requantization", on<DivOp, multiplyByInverse>,
                              needsIntegers};
constexpr Rule integerPooling{"integer-pooling", on<PoolOp, poolBytes>,
                              needsIntegers};

} // namespace onnxc::optimize
