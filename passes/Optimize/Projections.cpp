// The query, key and value projections of attention, as one product or three.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

namespace {
/// x * weights + bias, with constant weights and perhaps no bias.
struct Projection {
  explicit Projection(Operation *op) : product(op->getResult(0)), last(op) {
    Operation *sum = onlyUser(product);
    if (!isa_and_nonnull<AddOp>(sum))
      return;
    Value vector = matchVectorAlong(otherOperand(sum, product),
                                    typeOf(product).getRank() - 1);
    if (vector && isConstant(vector) &&
        shapeOf(vector).back() == shapeOf(product).back())
      std::tie(bias, last) = {vector, sum};
  }

  Value product, bias;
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

/// Whether two products differ only in their columns.
static bool areAlike(Operation *a, Operation *b) {
  auto matches = [](Value x, Value y) {
    return typeOf(x).getRank() == 2 &&
           typeOf(x).getElementType() == typeOf(y).getElementType() &&
           shapeOf(x).drop_back() == shapeOf(y).drop_back();
  };
  return a->getName() == b->getName() && a->getBlock() == b->getBlock() &&
         a->getOperand(0) == b->getOperand(0) &&
         a->getPropertiesAsAttribute() == b->getPropertiesAsAttribute() &&
         llvm::equal(a->getOperands().drop_front(),
                     b->getOperands().drop_front(), matches);
}

/// x * A + a,  x * B + b,  x * C + c  ->  slices of x * [A B C] + [a b c]
static bool pack(Rewriter &r, Operation *op) {
  if (!isa<MatMulOp, BlockMatMulOp>(op) || multipliesBytes(op))
    return false;
  SmallVector<Operation *> siblings;
  for (Operation *user : op->getOperand(0).getUsers()) {
    if (areAlike(op, user))
      siblings.push_back(user);
    if (siblings.size() > 3)
      return false;
  }
  llvm::sort(siblings, std::mem_fn(&Operation::isBeforeInBlock));
  if (siblings.size() != 3 || siblings.front() != op)
    return false;
  for (Operation *sibling : siblings)
    for (Value operand : sibling->getOperands().drop_front()) {
      if (!isConstant(operand))
        return r.refuse("the weights are not all constant");
      if (isa<BlockMatMulOp>(op) && rootOf(operand).getDefiningOp<CastOp>())
        return r.refuse("the scales would have to be widened");
    }
  TensorType result = typeOf(op->getResult(0));
  Type type = result.getElementType();
  if (!Provider::includes(r.provider.packedQkvTypes, type))
    return r.refuse("the EP does not pack projections of " +
                    ElementType::find(type)->name);

  auto parts = llvm::to_vector_of<Projection>(siblings);
  SmallVector<Expr> biases;
  SmallVector<Location> names;
  for (Projection &part : parts) {
    Size width = shapeOf(part.product).back();
    biases.push_back(part.bias
                         ? makeAvailable(r, part.bias).reshape(width)
                         : r.filled(TensorType::get(width, type), Number()));
    names.append({part.product.getLoc(), part.last->getLoc()});
  }
  r.setLoc(r.getFusedLoc(names));
  SmallVector<Value> operands(op->getOperands());
  for (size_t k = 1; k < operands.size(); ++k)
    operands[k] = r.concat(llvm::map_to_vector(siblings,
                                               [&](Operation *sibling) {
                                                 return makeAvailable(
                                                     r, sibling->getOperand(k));
                                               }),
                           1);
  Shape shape(result.getShape());
  shape.back() = shapeOf(operands[1]).back();
  Operation *wide = r.clone(*op);
  wide->setLoc(r.getLoc());
  wide->setOperands(operands);
  wide->getResult(0).setType(TensorType::get(shape, type));
  Expr all = r(wide->getResult(0));
  if (llvm::any_of(parts, [](const Projection &part) { return part.bias; }))
    all = all + r.concat(biases, 0);

  SmallVector<Expr> slices;
  Size start;
  for (Expr bias : biases) {
    slices.push_back(all.slice(all.rank() - 1, start, bias.dim(0)));
    start += bias.dim(0);
  }
  for (auto [part, slice] : llvm::zip(parts, slices))
    r.replace(part.last, slice);
  return true;
}

/// The reverse, whether onnxc packed them or the model came so.
static bool unpack(Rewriter &r, MatMulOp op) {
  if (!hasConstantMatrix(op) || multipliesBytes(op))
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

constexpr Rule packQkv{"pack-qkv", pack, [](const Rewriter &r) {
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
