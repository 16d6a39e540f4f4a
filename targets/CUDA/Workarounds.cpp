#include "targets/CUDA/Workarounds.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

namespace onnxc::cuda {

/// LLVM takes a byte out of a word without its sign, and then compares it as if
/// it had one. With the sign bits flipped, an unsigned comparison is right.
static void compareWithoutSigns(llvm::ICmpInst &test) {
  if (!test.isSigned() || !test.getOperand(0)->getType()->isIntOrIntVectorTy(8))
    return;
  llvm::IRBuilder<> b(&test);
  for (llvm::Use &use : test.operands())
    use.set(b.CreateXor(use, 0x80));
  test.setPredicate(test.getUnsignedPredicate());
  test.setSameSign(false);
}

/// LLVM joins the rounding of a vector to a store that follows it, and then
/// stores the low bits of the wide floats.
static void roundByElement(llvm::FPTruncInst &rounding) {
  auto *type = llvm::dyn_cast<llvm::FixedVectorType>(rounding.getType());
  if (!type)
    return;
  llvm::IRBuilder<> b(&rounding);
  llvm::Value *result = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < type->getNumElements(); ++lane) {
    llvm::Value *wide = b.CreateExtractElement(rounding.getOperand(0), lane);
    result = b.CreateInsertElement(
        result, b.CreateFPTrunc(wide, type->getElementType()), lane);
  }
  rounding.replaceAllUsesWith(result);
  rounding.eraseFromParent();
}

void avoidMiscompiles(llvm::Function &function) {
  for (llvm::Instruction &op :
       llvm::make_early_inc_range(llvm::instructions(function)))
    if (auto *test = llvm::dyn_cast<llvm::ICmpInst>(&op))
      compareWithoutSigns(*test);
    else if (auto *rounding = llvm::dyn_cast<llvm::FPTruncInst>(&op))
      roundByElement(*rounding);
}

} // namespace onnxc::cuda
