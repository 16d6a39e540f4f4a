#include "dialects/Graph/Builder.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_HOISTPOINTWISE
#include "passes/Passes.h.inc"

/// f(view(x), literals...)  ->  view(f(x, literals...))
static void hoist(Operation *op) {
  auto isLiteral = [](Value value) {
    return value.getDefiningOp<graph::LiteralOp>();
  };
  SmallVector<Value> variables = llvm::to_vector(llvm::make_filter_range(
      op->getOperands(), [&](Value operand) { return !isLiteral(operand); }));
  if (variables.size() != 1)
    return;

  // These views keep each element exactly once, so no work is added.
  SmallVector<Operation *> views;
  Value source = variables.front();
  for (; source.hasOneUse() &&
         isa_and_nonnull<graph::ReshapeOp, graph::TransposeOp>(
             source.getDefiningOp());
       source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());
  Operation *producer = source.getDefiningOp();
  if (views.empty() || !source.hasOneUse() ||
      !(belongsTo<graph::Pointwise>(producer) ||
        belongsTo<graph::Heavy>(producer)))
    return;

  op->moveAfter(producer);
  graph::Builder b(op);
  auto reshaped = [&](Value value) {
    return TensorType::get(shapeOf(source), typeOf(value).getElementType());
  };
  Value result = op->getResult(0);
  result.replaceAllUsesWith(views.front()->getResult(0));
  for (OpOperand &operand : op->getOpOperands()) {
    std::optional<graph::Number> number = graph::literalValue(operand.get());
    operand.set(number ? b.filled(reshaped(operand.get()), *number) : source);
  }
  result.setType(reshaped(result));
  views.back()->setOperand(0, result);
  for (Operation *view : views)
    view->getResult(0).setType(graph::withElementType(
        view->getResult(0).getType(), typeOf(result).getElementType()));
}

namespace {
struct HoistPointwise : impl::HoistPointwiseBase<HoistPointwise> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      for (Operation &op : llvm::make_early_inc_range(model.front()))
        if (belongsTo<graph::Pointwise>(&op))
          hoist(&op);
  }
};
} // namespace

} // namespace onnxc
