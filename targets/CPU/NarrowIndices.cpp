#include "targets/CPU/NarrowIndices.h"

#include "llvm/Analysis/ScalarEvolution.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

namespace onnxc::cpu {

using llvm::Instruction;

static bool canNarrow(Instruction &op, llvm::ScalarEvolution &evolution) {
  auto rangeOf = [&](llvm::Value *x) {
    return evolution.getSignedRange(evolution.getSCEV(x));
  };
  auto fits = [&](llvm::Value *x) {
    return x->getType()->isIntegerTy(64) && rangeOf(x).getMinSignedBits() <= 32;
  };
  switch (op.getOpcode()) {
  case Instruction::Add:
  case Instruction::Sub:
  case Instruction::Mul:
  case Instruction::PHI:
  case Instruction::Select:
    return fits(&op);
  case Instruction::UDiv:
  case Instruction::URem:
    return llvm::all_of(op.operands(), [&](llvm::Value *x) {
      return fits(x) && rangeOf(x).isAllNonNegative();
    });
  case Instruction::ICmp:
    return llvm::all_of(op.operands(), fits);
  default:
    auto *extremum = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&op);
    return extremum && llvm::all_of(extremum->args(), fits);
  }
}

/// Leaves casts around it, which instcombine cancels with its neighbours'.
static void narrow(Instruction &op) {
  llvm::IRBuilder<> b(&op);
  llvm::Type *i32 = b.getInt32Ty();
  auto *phi = llvm::dyn_cast<llvm::PHINode>(&op);
  for (llvm::Use &use : op.operands())
    if (use->getType()->isIntegerTy(64)) {
      if (phi)
        b.SetInsertPoint(phi->getIncomingBlock(use)->getTerminator());
      use.set(b.CreateTrunc(use, i32));
    }
  op.dropPoisonGeneratingAnnotations();
  if (llvm::isa<llvm::ICmpInst>(op))
    return;
  auto uses = llvm::to_vector(llvm::make_pointer_range(op.uses()));
  op.mutateType(i32);
  if (auto *extremum = llvm::dyn_cast<llvm::MinMaxIntrinsic>(&op))
    extremum->setCalledFunction(llvm::Intrinsic::getOrInsertDeclaration(
        op.getModule(), extremum->getIntrinsicID(), i32));
  b.SetInsertPoint(*op.getInsertionPointAfterDef());
  llvm::Value *wide = b.CreateSExt(&op, b.getInt64Ty());
  for (llvm::Use *use : uses)
    use->set(wide);
}

llvm::PreservedAnalyses
NarrowIndices::run(llvm::Function &function,
                   llvm::FunctionAnalysisManager &analyses) {
  auto &evolution = analyses.getResult<llvm::ScalarEvolutionAnalysis>(function);
  llvm::SmallVector<Instruction *> found;
  for (Instruction &op : llvm::instructions(function)) {
    // Several edges from one block would have to share their casts.
    auto *phi = llvm::dyn_cast<llvm::PHINode>(&op);
    if ((!phi || llvm::all_of(phi->blocks(),
                              [&](llvm::BasicBlock *block) {
                                return llvm::count(phi->blocks(), block) == 1;
                              })) &&
        canNarrow(op, evolution))
      found.push_back(&op);
  }
  for (Instruction *op : found)
    narrow(*op);
  return llvm::PreservedAnalyses::none();
}

} // namespace onnxc::cpu
