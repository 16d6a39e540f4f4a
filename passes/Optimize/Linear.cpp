// What can go into the weights or the attributes of a convolution or a matrix
// product. A bias, an activation and a residual need no rule: they join its
// kernel as the epilogue.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

/// If `value` is constant and varies only along `axis`: it, as a list.
static Expr constantAlong(Rewriter &r, Value value, int64_t axis) {
  Size count = shapeOf(value)[axis];
  if (std::optional<Number> number = literalValue(value))
    return r.filled(TensorType::get(count, typeOf(value).getElementType()),
                    *number);
  Value vector = matchVectorAlong(value, axis);
  return vector && isConstant(vector)
             ? r(vector).reshape(shapeOf(vector)[axis]).broadcastTo(count)
             : Expr();
}

/// Whether weights times these factors could overflow where their sums do not.
static bool hasHugeFactor(Expr factors) {
  auto known = evaluate(factors, factors.dim(0).constantTerm());
  return known && llvm::any_of(*known, [](const Number &factor) {
           return std::abs(std::get<double>(factor)) > 0x1p32;
         });
}

/// (conv(x, W) + a) * g + b  ->  conv(x, W * g) + (a * g + b)
///
/// for constants along the channels, which is what a batch norm lowers to; and
/// likewise for a matrix product.
static bool foldAffine(Rewriter &r, Operation *op) {
  if (!isa<ConvOp, MatMulOp>(op) || !r(op->getResult(0)).isFloat())
    return false;
  Value weights = op->getOperand(1), result = op->getResult(0);
  if (isa<MatMulOp>(op) ? !hasConstantMatrix(cast<MatMulOp>(op))
                        : !isConstant(weights))
    return false;
  int64_t axis = isa<ConvOp>(op) ? 1 : typeOf(result).getRank() - 1;

  Expr gain, offset;
  for (Operation *next = onlyUser(result);
       isa_and_nonnull<AddOp, SubOp, MulOp>(next); next = onlyUser(result)) {
    r.setInsertionPoint(next);
    Expr c = constantAlong(r, otherOperand(next, result), axis);
    if (!c || (isa<SubOp>(next) && next->getOperand(0) != result)) {
      if (!c && !gain && isa<MulOp>(next) &&
          isConstant(withoutBroadcast(otherOperand(next, result))))
        return r.refuse(
            "the factor varies along another axis than the channels");
      break;
    }
    if (isa<MulOp>(next)) {
      if (hasHugeFactor(c))
        return r.refuse("the factor could make a weight infinite");
      gain = gain ? gain * c : c;
      offset = offset ? offset * c : offset;
    } else {
      c = isa<SubOp>(next) ? -c : c;
      offset = offset ? offset + c : c;
    }
    result = next->getResult(0);
  }
  if (!gain)
    return false;
  if (Type precision = precisionOf(op);
      widenedFrom(weights) && widenedFrom(weights) != precision)
    return r.refuse("the weights are halves, and would become f32");
  for (Value source = weights;;
       source = source.getDefiningOp()->getOperand(0)) {
    if (!source.hasOneUse())
      return r.refuse("the weights are shared, and would be stored twice");
    if (!belongsTo<View>(source.getDefiningOp()))
      break;
  }

  r.setInsertionPoint(result.getDefiningOp()); // After all the constants.
  Shape perFilter(shapeOf(weights).size(), 1),
      perChannel(shapeOf(result).size() - axis, 1);
  if (isa<ConvOp>(op))
    llvm::copy(shapeOf(weights).take_front(2), perFilter.begin());
  else
    perFilter.back() = gain.dim(0);
  perChannel.front() = gain.dim(0);
  Value scaled = r(weights) * gain.reshape(perFilter);
  Operation *fresh = r.clone(*op);
  fresh->setOperand(1, scaled);
  Expr folded = r(fresh->getResult(0));
  return r.replace(result.getDefiningOp(),
                   offset ? folded + offset.reshape(perChannel) : folded);
}

/// conv(pad(x, 0))  ->  conv(x) with more padding
static bool foldPad(Rewriter &r, ConvOp op) {
  auto pad = op.getInput().getDefiningOp<PadOp>();
  if (!pad || multipliesBytes(op))
    return false;
  if (realLiteral(pad.getValue()) != 0)
    return r.refuse("the padding is not zero");
  if (shapeOf(pad).take_front(2) != shapeOf(pad.getInput()).take_front(2))
    return r.refuse("the batch or the channels are padded");
  Shape pads(op.getPads());
  for (auto [amount, more] : llvm::zip(pads, pad.getBefore().drop_front(2)))
    amount += more;
  return r.replace(op,
                   r.make<ConvOp>(op.getType(), pad.getInput(), op.getFilter(),
                                  op.getStrides(), op.getDilations(), pads));
}

/// transpose(a) x transpose(b) * scale  ->  fused_matmul(a, b), with any of the
/// three
static bool fuseMatMul(Rewriter &r, MatMulOp op) {
  if (multipliesBytes(op))
    return false;
  auto untransposed = [](Value x) -> Value {
    auto transpose = x.getDefiningOp<TransposeOp>();
    return transpose && swapsMatrices(transpose) && !isConstant(x)
               ? transpose.getInput()
               : x;
  };
  Value lhs = untransposed(op.getLhs()), rhs = untransposed(op.getRhs());
  Operation *user = onlyUser(op);
  auto scaling = user && user->getNumResults() == 1
                     ? matchScaling(user->getResult(0))
                     : std::nullopt;
  if (!scaling && lhs == op.getLhs() && rhs == op.getRhs()) {
    auto isTransposed = [](Value x) {
      return x.getDefiningOp<TransposeOp>() && !isConstant(x);
    };
    return llvm::any_of(op.getOperands(), isTransposed) &&
           r.refuse("the transpose moves a batch axis");
  }
  return r.replace(scaling ? user : op,
                   r.make<FusedMatMulOp>(op.getType(), lhs, rhs,
                                         lhs != op.getLhs(), rhs != op.getRhs(),
                                         scaling ? scaling->second : 1.0));
}

constexpr Rule foldScale{"fold-scale", foldAffine, needsFolding};
constexpr Rule foldPadding{"fold-padding", on<ConvOp, foldPad>};
constexpr Rule fusedMatMul{"fused-matmul", on<MatMulOp, fuseMatMul>,
                           needs<&Provider::fusedMatMul>};

} // namespace onnxc::optimize
