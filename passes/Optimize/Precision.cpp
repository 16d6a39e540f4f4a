// Half precision is a way to store f32 tensors and to feed the instructions
// for products. All else is computed in f32, so no rule and no kernel needs a
// second form.

#include "lib/Support/Error.h"
#include "lib/Support/Weights.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/GlobPattern.h"

namespace onnxc {

#define GEN_PASS_DEF_CHOOSEPRECISION
#define GEN_PASS_DEF_HALVEEXACTWEIGHTS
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

/// Marks the ops of the nodes that have this name, or match it as a glob.
static void keepInF32(func::FuncOp model, StringRef pattern) {
  std::optional<llvm::GlobPattern> glob =
      llvm::expectedToOptional(llvm::GlobPattern::create(pattern));
  auto matches = [&](StringRef name) {
    return name == pattern || (glob && glob->match(name));
  };
  bool isUsed = false;
  for (Operation *op : tensorOpsIn(model))
    if (isa<ProductOpInterface, MapOp>(op) &&
        llvm::any_of(nodeNames(op->getLoc()), matches)) {
      op->setAttr(precisionAttr,
                  TypeAttr::get(Float32Type::get(op->getContext())));
      isUsed = true;
    }
  if (!isUsed)
    wrongUsage("--keep-f32: no product or lookup has a node named '{0}'",
               pattern);
}

static void storeAs(Value weights, Type half) {
  graph::Builder b(weights.getDefiningOp());
  b.setInsertionPointAfterValue(weights);
  auto rounded =
      CastOp::create(b, withElementType(weights.getType(), half), weights);
  weights.replaceAllUsesExcept(WidenOp::create(b, weights.getType(), rounded),
                               rounded);
}

static bool isExactInBF16(uint32_t bits) { return (bits & 0xFFFF) == 0; }

/// f16 has 11 significant bits, and counts in steps of 2^-24 below 2^-14.
static bool isExactInF16(uint32_t bits) {
  float size = std::abs(llvm::bit_cast<float>(bits)), steps = size * 0x1p24f;
  return (bits & 0x1FFF) == 0 && size < 0x1p16f && steps == std::floor(steps);
}

/// Null if there is none, or if the weights are too few to matter.
static Type exactHalfOf(ConstantOp weights, bool allowsF16) {
  constexpr size_t leastBytes = 256 << 10;
  OwnedBytes bytes = constantBytes(weights.getValue());
  auto holdsFor = [&](bool (*isExact)(uint32_t)) {
    for (size_t at = 0; at < bytes.data.size(); at += sizeof(uint32_t))
      if (!isExact(llvm::support::endian::read32le(&bytes.data[at])))
        return false;
    return bytes.data.size() >= leastBytes;
  };
  OpBuilder b(weights);
  return holdsFor(isExactInBF16)               ? b.getBF16Type()
         : allowsF16 && holdsFor(isExactInF16) ? b.getF16Type()
                                               : Type();
}

static void narrowWeights(func::FuncOp model, Type half) {
  SetVector<Value> weights, kept;
  for (Operation *op : tensorOpsIn(model))
    for (OpOperand &use : op->getOpOperands())
      if (Value root = rootOf(use.get());
          isWeight(use) && !widenedFrom(use.get()) && !literalValue(root))
        (precisionOf(op) ? weights : kept).insert(root);
  weights.set_subtract(kept);
  for (Value root : weights)
    storeAs(root, half);
}

namespace {
struct ChoosePrecision : impl::ChoosePrecisionBase<ChoosePrecision> {
  using ChoosePrecisionBase::ChoosePrecisionBase;

  void runOnOperation() override {
    OpBuilder b(&getContext());
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      Type ofNodes = takeNodeTypes(model);
      if (ofNodes &&
          !llvm::is_contained(native, ofNodes.isF16() ? "f16" : "bf16"))
        ofNodes = nullptr;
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

struct HalveExactWeights : impl::HalveExactWeightsBase<HalveExactWeights> {
  using HalveExactWeightsBase::HalveExactWeightsBase;

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      SetVector<Operation *> weights;
      for (Operation *op : tensorOpsIn(model))
        for (OpOperand &use : op->getOpOperands())
          if (auto root = rootOf(use.get()).getDefiningOp<ConstantOp>();
              root && root.getType().getElementType().isF32() &&
              isWeight(use) && !precisionOf(op))
            weights.insert(root);
      for (Operation *root : weights)
        if (Type half = exactHalfOf(cast<ConstantOp>(root), allowsF16))
          storeAs(root->getResult(0), half);
    }
  }
};

struct NarrowWeights : impl::NarrowWeightsBase<NarrowWeights> {
  using NarrowWeightsBase::NarrowWeightsBase;

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      for (const std::string &pattern : kept)
        keepInF32(model, pattern);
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
