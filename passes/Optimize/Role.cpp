// Guesses what a model is for, from its structure alone.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

Role inferRole(func::FuncOp model) {
  bool hasCache = false, hasImage = false, hasSoftmax = false,
       mixesActivations = false;
  SmallVector<Size> vocabularies;
  for (Operation *op : tensorOpsIn(model)) {
    if (auto concat = dyn_cast<ConcatOp>(op))
      hasCache |= concat.getType().getRank() == 4 && concat.getAxis() == 2 &&
                  isa<BlockArgument>(concat.getInputs().front()) &&
                  llvm::any_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>);
    if (auto conv = dyn_cast<ConvOp>(op))
      hasImage |= conv.getWindow().size() >= 2;
    if (auto product = dyn_cast<MatMulOp>(op))
      mixesActivations |= typeOf(product.getRhs()).getRank() > 2 &&
                          !isConstant(product.getRhs());
    hasSoftmax |= isa<SoftmaxOp, AttentionOp>(op);
    mixesActivations |= isa<AttentionOp>(op);
    if (auto lookup = dyn_cast<MapOp>(op))
      for (auto index : lookup.getBody().getOps<CheckedIndexOp>())
        if (isa<FloatType>(lookup.getType().getElementType()))
          vocabularies.push_back(index.getExtent());
  }

  bool attends = hasSoftmax && mixesActivations;
  // Logits have an entry for each row of the largest table that is looked up.
  auto *largest =
      llvm::max_element(vocabularies, [](const Size &a, const Size &b) {
        return a.typical() < b.typical();
      });
  bool givesLogits = !vocabularies.empty() &&
                     llvm::any_of(model.getResultTypes(), [&](Type type) {
                       return cast<TensorType>(type).getShape().take_back() ==
                              ArrayRef(*largest);
                     });
  if (attends && (hasCache || givesLogits))
    return Role::Decoder;
  if (hasImage)
    return Role::Vision;
  if (attends)
    return Role::Encoder;
  return vocabularies.empty() ? Role::None : Role::Embedding;
}

} // namespace onnxc::optimize
