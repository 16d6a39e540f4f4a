// Half precision is a way to store f32 tensors and to feed tensor cores. All
// else is computed in f32, so no rule and no kernel needs a second form.

#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"
#include "llvm/ADT/StringSwitch.h"

namespace onnxc {

#define GEN_PASS_DEF_CHOOSEPRECISION
#define GEN_PASS_DEF_NARROWWEIGHTS
#include "passes/Passes.h.inc"

using namespace optimize;

/// The half that a tensor of f32 is a cast of; null if it is none.
static Value halfBehind(Value tensor) {
  auto cast = tensor.getDefiningOp<CastOp>();
  return cast && elementTypeOf(cast.getType()).isF32() &&
                 isHalf(elementTypeOf(cast.getInput().getType()))
             ? cast.getInput()
             : Value();
}

/// The type of the halves that the node of this op was given, if it was.
static Type halfOperandOf(Operation *op, int depth = 3) {
  for (Value operand : op->getOperands()) {
    Value root = rootOf(operand);
    Operation *maker = root.getDefiningOp();
    if (!maker || maker->getLoc() != op->getLoc())
      continue;
    if (Value half = halfBehind(root))
      return typeOf(half).getElementType();
    if (Type type = depth > 0 ? halfOperandOf(maker, depth - 1) : nullptr)
      return type;
  }
  return nullptr;
}

static Type inferPrecision(func::FuncOp model) {
  SetVector<Type> types;
  for (Operation *op : tensorOpsIn(model))
    if (isa<MatMulOp, ConvOp, AttentionOp>(op) &&
        typeOf(op->getResult(0)).getElementType().isF32())
      types.insert(halfOperandOf(op));
  return types.size() == 1 ? types.front() : nullptr;
}

/// Gives each half that a node has rounded, or that only rearranges such
/// halves, its form in f32, and uses that wherever the half was widened.
static void dropRoundings(func::FuncOp model) {
  DenseMap<Value, Value> exact;
  for (Operation *op : tensorOpsIn(model)) {
    if (op->getNumResults() != 1)
      continue;
    Value result = op->getResult(0);
    if (Value unrounded = exact.lookup(halfBehind(result))) {
      result.replaceAllUsesWith(unrounded);
    } else if (op->hasAttr(implicitAttr) &&
               isHalf(typeOf(result).getElementType())) {
      exact[result] = op->getOperand(0);
    } else if ((belongsTo<View>(op) || isa<ConcatOp, SelectOp, PadOp>(op)) &&
               llvm::any_of(op->getOperands(),
                            [&](Value x) { return exact.contains(x); })) {
      graph::Builder b(op);
      auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value x) -> Value {
            if (exact.contains(x) || !isHalf(typeOf(x).getElementType()))
              return exact.lookup_or(x, x);
            return b(x).cast(b.getF32Type());
          });
      Operation *wide = b.clone(*op);
      wide->setOperands(operands);
      exact[result] = wide->getResult(0);
      exact[result].setType(withElementType(result.getType(), b.getF32Type()));
    }
  }
  removeDeadCode(model);
}

/// Whether an operand's constant is worth storing with fewer digits.
static bool isWeight(OpOperand &use) {
  if (!typeOf(use.get()).getElementType().isF32() || !isConstant(use.get()))
    return false;
  auto map = dyn_cast<MapOp>(use.getOwner());
  if (!map)
    return isa<MatMulOp, ConvOp>(use.getOwner());
  auto read = map.getBody()
                  .front()
                  .getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<ReadOp>();
  return read && read.getIndices().size() > 1 &&
         map.getInputFor(read.getTensor()) == use.get();
}

static void narrowWeights(func::FuncOp model, Type half) {
  SetVector<Value> weights;
  for (Operation *op : tensorOpsIn(model))
    for (OpOperand &use : op->getOpOperands())
      if (Value root = rootOf(use.get());
          isWeight(use) && !halfBehind(root) && !literalValue(root))
        weights.insert(root);
  for (Value root : weights) {
    graph::Builder b(root.getDefiningOp());
    b.setInsertionPointAfterValue(root);
    auto rounded =
        CastOp::create(b, withElementType(root.getType(), half), root);
    root.replaceAllUsesExcept(WidenOp::create(b, root.getType(), rounded),
                              rounded);
  }
}

namespace {
struct ChoosePrecision : impl::ChoosePrecisionBase<ChoosePrecision> {
  using ChoosePrecisionBase::ChoosePrecisionBase;

  void runOnOperation() override {
    OpBuilder b(&getContext());
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      Type inferred = inferPrecision(model);
      if (inferred)
        dropRoundings(model);
      Type precision = llvm::StringSwitch<Type>(given)
                           .Case("f32", nullptr)
                           .Case("tf32", b.getTF32Type())
                           .Case("f16", b.getF16Type())
                           .Case("bf16", b.getBF16Type())
                           .Default(inferred);
      if (precision)
        model->setAttr(precisionAttr, TypeAttr::get(precision));
    }
  }
};

struct NarrowWeights : impl::NarrowWeightsBase<NarrowWeights> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      if (Type precision = precisionOf(model); precision && isHalf(precision))
        narrowWeights(model, precision);
      for (Operation *op : tensorOpsIn(model)) {
        Value half = isa<CastOp>(op) ? halfBehind(op->getResult(0)) : Value();
        if (half && (isa<BlockArgument>(rootOf(half)) || isConstant(half))) {
          graph::Builder b(op);
          op->replaceAllUsesWith(
              WidenOp::create(b, op->getResult(0).getType(), half));
          op->erase();
        }
      }
    }
  }
};
} // namespace

} // namespace onnxc
