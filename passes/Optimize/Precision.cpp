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

/// The type that all nodes with products of floats have, if it is f16 or bf16.
/// This drops the attributes that say so: products that differ in them alone
/// can then be merged.
static Type takeNodeTypes(func::FuncOp model) {
  SetVector<Type> types;
  model.walk([&](ProductOpInterface product) {
    auto half = cast_or_null<TypeAttr>(product->removeAttr(nodeTypeAttr));
    if (!product.hasQuantizedWeights() &&
        typeOf(product->getResult(0)).getElementType().isF32())
      types.insert(half ? half.getValue() : nullptr);
  });
  return types.size() == 1 ? types.front() : nullptr;
}

/// Whether an operand's constant is worth storing with fewer digits.
static bool isWeight(OpOperand &use) {
  if (!typeOf(use.get()).getElementType().isF32() || !isConstant(use.get()))
    return false;
  auto map = dyn_cast<MapOp>(use.getOwner());
  if (!map)
    return isSingleProduct(use.getOwner()) &&
           isUnquantizedProduct(use.getOwner());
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
          isWeight(use) && !widenedFrom(use.get()) && !literalValue(root))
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
      Type ofNodes = takeNodeTypes(model);
      Type precision = llvm::StringSwitch<Type>(given)
                           .Case("f32", nullptr)
                           .Case("tf32", b.getTF32Type())
                           .Case("f16", b.getF16Type())
                           .Case("bf16", b.getBF16Type())
                           .Default(ofNodes);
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
        if (!isa<CastOp>(op) || !widenedFrom(op->getResult(0)))
          continue;
        if (Value half = op->getOperand(0);
            isa<BlockArgument>(rootOf(half)) || isConstant(half)) {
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
