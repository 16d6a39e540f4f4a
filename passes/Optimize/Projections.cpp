// The query, key and value projections of attention, as one product or three.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

namespace {
/// x * weights + bias, with constant weights and perhaps no bias.
struct Projection {
  explicit Projection(MatMulOp op) : product(op), last(op) {
    Operation *sum = onlyUser(op);
    if (!isa_and_nonnull<AddOp>(sum))
      return;
    Value vector =
        matchVectorAlong(otherOperand(sum, op), op.getType().getRank() - 1);
    if (vector && isConstant(vector) &&
        shapeOf(vector).back() == shapeOf(op).back())
      std::tie(bias, last) = {vector, sum};
  }

  MatMulOp product;
  Value bias;
  Operation *last;
};
} // namespace

/// Moves the ops that compute a constant to before the rewriter, if they are
/// not.
static Expr makeAvailable(Rewriter &r, Value constant) {
  Operation *op = constant.getDefiningOp(), *here = &*r.getInsertionPoint();
  if (op->getBlock() == here->getBlock() && here->isBeforeInBlock(op)) {
    for (Value operand : op->getOperands())
      makeAvailable(r, operand);
    op->moveBefore(here);
  }
  return r(constant);
}

/// x * A + a,  x * B + b,  x * C + c  ->  slices of x * [A B C] + [a b c]
static bool pack(Rewriter &r, MatMulOp op) {
  SmallVector<MatMulOp> siblings;
  for (Operation *user : op.getLhs().getUsers())
    if (auto other = dyn_cast<MatMulOp>(user);
        other && other.getLhs() == op.getLhs() &&
        other->getBlock() == op->getBlock() &&
        typeOf(other.getRhs()).getRank() == 2)
      siblings.push_back(other);
  llvm::sort(siblings,
             [](MatMulOp a, MatMulOp b) { return a->isBeforeInBlock(b); });
  if (siblings.size() != 3 || siblings.front() != op)
    return false;
  if (!llvm::all_of(siblings, hasConstantMatrix))
    return r.refuse("the weights are not all constant");
  Type type = op.getType().getElementType();
  if (!Provider::includes(r.provider.packedQkvTypes, type))
    return r.refuse("the EP does not pack projections of " +
                    ElementType::find(type)->name);

  auto parts = llvm::to_vector_of<Projection>(siblings);
  SmallVector<Expr> weights, biases;
  SmallVector<Location> names;
  for (Projection &part : parts) {
    Size width = shapeOf(part.product).back();
    weights.push_back(makeAvailable(r, part.product.getRhs()));
    biases.push_back(part.bias
                         ? makeAvailable(r, part.bias).reshape(width)
                         : r.filled(TensorType::get(width, type), Number()));
    names.append({part.product.getLoc(), part.last->getLoc()});
  }
  r.setLoc(r.getFusedLoc(names));
  Expr all = r(op.getLhs()).matmul(r.concat(weights, 1));
  if (llvm::any_of(parts, [](const Projection &part) { return part.bias; }))
    all = all + r.concat(biases, 0);

  SmallVector<Expr> slices;
  Size start;
  for (Expr part : weights) {
    slices.push_back(all.slice(all.rank() - 1, start, part.dim(1)));
    start += part.dim(1);
  }
  for (auto [part, slice] : llvm::zip(parts, slices))
    r.replace(part.last, slice);
  return true;
}

/// The reverse, whether onnxc packed them or the model came so.
static bool unpack(Rewriter &r, MatMulOp op) {
  if (!hasConstantMatrix(op))
    return false;
  Projection whole(op);
  Value all = whole.last->getResult(0);
  if (auto reshape = dyn_cast_or_null<ReshapeOp>(onlyUser(all));
      reshape && shapeOf(reshape).take_back() == shapeOf(all).take_back())
    all = reshape;
  SmallVector<SliceOp> slices;
  for (Operation *user : all.getUsers())
    slices.push_back(dyn_cast<SliceOp>(user));
  auto takesColumns = [&](SliceOp slice) {
    return slice && shapeOf(slice).drop_back() == shapeOf(all).drop_back() &&
           hasUnitSteps(slice);
  };
  if (slices.size() != 3 || !llvm::all_of(slices, takesColumns))
    return false;

  Expr x = r(op.getLhs()), weights = r(op.getRhs());
  r.setLoc(r.getFusedLoc({op.getLoc(), whole.last->getLoc()}));
  for (SliceOp slice : slices) {
    r.setInsertionPoint(slice);
    Size start = slice.getStarts().back(), width = shapeOf(slice).back();
    Expr part = x.matmul(weights.slice(1, start, width));
    if (whole.bias)
      part = part + r(whole.bias).slice(x.rank() - 1, start, width);
    r.replace(slice, part.reshape(shapeOf(slice)));
  }
  return true;
}

constexpr Rule packQkv{"pack-qkv", on<MatMulOp, pack>, [](const Rewriter &r) {
                         return r.provider.packedQkvTypes.empty()
                                    ? "the EP lacks it"
                                    : needsFolding(r);
                       }};
constexpr Rule unpackQkv{
    "unpack-qkv", on<MatMulOp, unpack>, [](const Rewriter &r) {
      return r.provider.attentionTypes.empty()
                 ? "the EP has no attention"
                 : unless<&Provider::packedQkvInAttention>(r);
    }};

} // namespace onnxc::optimize
