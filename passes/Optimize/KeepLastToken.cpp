#include "lib/Support/Error.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_KEEPLASTTOKEN
#include "passes/Passes.h.inc"

using namespace optimize;

/// The last row of each matrix of `tensor`, from the same row of its operands
/// where its op works row by row.
static Expr lastRowOf(graph::Builder &b, Value tensor, int depth = 0) {
  constexpr int maxDepth = 64;
  int64_t axis = typeOf(tensor).getRank() - 2;
  Operation *op = tensor.getDefiningOp();
  auto normalize = dyn_cast_or_null<NormalizeOp>(op);
  auto product = dyn_cast_or_null<ProductOpInterface>(op);
  bool worksByRows = belongsTo<Pointwise>(op) ||
                     (product && product.getRowAxis() == axis) ||
                     (normalize && normalize.getAxis() != axis);
  if (!worksByRows || !tensor.hasOneUse() || depth == maxDepth)
    return b(tensor).slice(axis, shapeOf(tensor)[axis] - 1, 1);

  SmallVector<Value> operands(op->getOperands());
  for (Value &operand : MutableArrayRef(operands).take_front(
           belongsTo<Pointwise>(op) ? operands.size() : 1))
    operand = lastRowOf(b, operand, depth + 1);
  Shape shape(shapeOf(tensor));
  shape[axis] = 1;
  Operation *shorter = b.clone(*op);
  shorter->setOperands(operands);
  shorter->getResult(0).setType(
      TensorType::get(shape, typeOf(tensor).getElementType()));
  return b(shorter->getResult(0));
}

namespace {
struct KeepLastToken : impl::KeepLastTokenBase<KeepLastToken> {
  void shorten(func::FuncOp model) {
    Operation *outputs = model.front().getTerminator();
    OpOperand *logits = &outputs->getOpOperand(0);
    for (OpOperand &output : outputs->getOpOperands())
      if (model.getResultAttr(output.getOperandNumber(), nameAttr) ==
          StringAttr::get(&getContext(), "logits"))
        logits = &output;
    ArrayRef<Size> shape = shapeOf(logits->get());
    if (shape.size() < 2 || shape.end()[-2] == 0) {
      report(model.getLoc(), Status::Usage)
          << "--last-token: the logits have the shape " << toString(shape)
          << ", with no tokens before their last axis";
      return signalPassFailure();
    }
    graph::Builder b(outputs);
    b.setLoc(logits->get().getLoc());
    b.require(1, Relation::AtMost, shape.end()[-2], "there is no last token");
    logits->set(lastRowOf(b, logits->get()));
    model.setType(b.getFunctionType(model.getArgumentTypes(),
                                    outputs->getOperandTypes()));
    removeDeadCode(model);
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      shorten(model);
  }
};
} // namespace

} // namespace onnxc
