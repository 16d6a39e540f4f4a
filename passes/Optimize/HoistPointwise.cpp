#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_HOISTPOINTWISE
#include "passes/Passes.h.inc"

/// The views between `operand` and an op whose kernel could compute it, nearest
/// first. They keep each element exactly once, so hoisting adds no work.
static SmallVector<Operation *> viewsAbove(Value operand) {
  // Or each op of a long chain would pass the views of all before it.
  constexpr size_t maxViews = 8;
  SmallVector<Operation *> views;
  for (; views.size() < maxViews && operand.hasOneUse() &&
         isa_and_nonnull<graph::ReshapeOp, graph::TransposeOp>(
             operand.getDefiningOp());
       operand = views.back()->getOperand(0))
    views.push_back(operand.getDefiningOp());
  Operation *producer = operand.getDefiningOp();
  if (!operand.hasOneUse() || !(belongsTo<graph::Pointwise>(producer) ||
                                belongsTo<graph::Heavy>(producer)))
    views.clear();
  return views;
}

/// Whether a value is a matrix product, perhaps with a bias.
static bool isProjection(Value value) {
  auto sum = value.getDefiningOp<graph::AddOp>();
  return value.getDefiningOp<graph::MatMulOp>() ||
         (sum && optimize::producerAndOther<graph::MatMulOp>(sum).first);
}

/// f(view(x), y)  ->  view(f(x, inverse of view(y)))
static bool hoist(Operation *op, Value operand) {
  SmallVector<Operation *> views = viewsAbove(operand);
  if (views.empty())
    return false;
  // Rearranging anything but a literal may cost a copy. That is worth risking
  // for the residual of a projection, which is as a rule laid out alike.
  for (Value other : op->getOperands())
    if (other != operand && !graph::literalValue(other) &&
        (other.getDefiningOp<graph::BroadcastOp>() ||
         !isProjection(views.back()->getOperand(0))))
      return false;

  graph::Builder b(op);
  auto along = [&](graph::Expr x, Operation *view, bool backwards) {
    if (auto transpose = dyn_cast<graph::TransposeOp>(view))
      return backwards ? x.transpose(invertPermutationVector(
                             transpose.getPermutation()))
                       : x.transpose(transpose.getPermutation());
    // The sizes were checked when the view was first made.
    ArrayRef<Size> shape =
        shapeOf(backwards ? view->getOperand(0) : view->getResult(0));
    return product(shape) == product(x.shape())
               ? x.reshape(shape)
               : b.make<graph::ReshapeOp>(
                     TensorType::get(shape, x.elementType()), x);
  };
  SmallVector<Value> operands;
  for (Value original : op->getOperands()) {
    graph::Expr x = b(original);
    for (Operation *view : views)
      x = original == operand ? b(view->getOperand(0))
                              : along(x, view, /*backwards=*/true);
    operands.push_back(x);
  }
  Operation *hoisted = b.clone(*op);
  hoisted->setOperands(operands);
  hoisted->getResult(0).setType(TensorType::get(
      shapeOf(operands.front()), typeOf(op->getResult(0)).getElementType()));
  graph::Expr result = b(hoisted->getResult(0));
  for (Operation *view : llvm::reverse(views))
    result = along(result, view, /*backwards=*/false);

  op->getResult(0).replaceAllUsesWith(result);
  op->erase();
  for (Operation *view : views)
    view->erase();
  return true;
}

namespace {
struct HoistPointwise : impl::HoistPointwiseBase<HoistPointwise> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      for (Operation *op : llvm::filter_to_vector(tensorOpsIn(model),
                                                  belongsTo<graph::Pointwise>))
        for (Value operand : llvm::to_vector(op->getOperands()))
          if (hoist(op, operand))
            break;
      optimize::removeDeadCode(model);
    }
  }
};
} // namespace

} // namespace onnxc
