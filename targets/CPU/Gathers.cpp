#include "targets/CPU/Gathers.h"

#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Target/TargetMachine.h"

namespace onnxc::cpu {

namespace pattern = llvm::PatternMatch;

static void scalarize(llvm::Instruction &gather, llvm::GetElementPtrInst &from,
                      llvm::Align alignment) {
  llvm::IRBuilder<> b(&gather);
  llvm::Type *indexed = from.getSourceElementType();
  llvm::Value *base = from.getPointerOperand(), *indices = from.getOperand(1);
  llvm::Value *varying = nullptr;
  const llvm::APInt *constant = nullptr;
  if (indices->getType()->isIntOrIntVectorTy(64) &&
      pattern::match(indices, pattern::m_AddLike(pattern::m_Value(varying),
                                                 pattern::m_APInt(constant)))) {
    base = b.CreateGEP(indexed, base, b.getInt(*constant));
    indices = varying;
  }

  auto *type = llvm::cast<llvm::FixedVectorType>(gather.getType());
  llvm::Value *result = llvm::PoisonValue::get(type);
  for (uint64_t lane : llvm::seq(type->getNumElements())) {
    llvm::Value *address =
        b.CreateGEP(indexed, base, b.CreateExtractElement(indices, lane));
    result = b.CreateInsertElement(
        result, b.CreateAlignedLoad(type->getElementType(), address, alignment),
        lane);
  }
  gather.replaceAllUsesWith(result);
  gather.eraseFromParent();
}

static void scalarizeIfSlow(llvm::Instruction &gather,
                            const llvm::TargetTransformInfo &target) {
  llvm::Value *addresses = nullptr;
  uint64_t bytes = 0;
  if (!pattern::match(&gather, pattern::m_MaskedGather(
                                   pattern::m_Value(addresses),
                                   pattern::m_ConstantInt(bytes),
                                   pattern::m_AllOnes(), pattern::m_Value())))
    return;
  llvm::Align alignment(bytes);
  auto *type = llvm::cast<llvm::VectorType>(gather.getType());
  bool isFast = target.isLegalMaskedGather(type, alignment) &&
                !target.forceScalarizeMaskedGather(type, alignment);
  auto *from = llvm::dyn_cast<llvm::GetElementPtrInst>(addresses);
  if (!isFast && from && from->getNumIndices() == 1 &&
      from->getPointerOperandType()->isPointerTy())
    scalarize(gather, *from, alignment);
}

void scalarizeGathers(llvm::Module &module,
                      const llvm::TargetMachine &generator) {
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    llvm::TargetTransformInfo target =
        generator.getTargetTransformInfo(function);
    for (llvm::Instruction &instruction :
         llvm::make_early_inc_range(llvm::instructions(function)))
      scalarizeIfSlow(instruction, target);
  }
}

} // namespace onnxc::cpu
