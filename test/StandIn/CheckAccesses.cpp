#include "test/StandIn/CheckAccesses.h"

#include "test/StandIn/HookBuilder.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/LowerAtomic.h"

using namespace llvm;

namespace onnxc::standin {

static void scalarizeMaskedAccesses(Function &entry) {
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return TargetIRAnalysis(); });
  ScalarizeMaskedMemIntrinPass().run(entry, analyses);
}

static Value *emitTranslation(HookBuilder &b, Value *pointer, Value *size,
                              MaybeAlign alignment, bool isStore) {
  bool shared = isShared(pointer->getType());
  return b.callHook(
      shared ? hooks::translateSharedName : hooks::translateName, b.getPtrTy(),
      {b.CreatePtrToInt(pointer, b.getIntNTy(shared ? 32 : 64)),
       b.CreateZExt(size, b.getInt64Ty()),
       b.getInt32(alignment.valueOrOne().value()), b.getInt32(isStore)});
}

template <typename Access>
static void checkAccess(Access *access) {
  HookBuilder b(access);
  Use &pointer = access->getOperandUse(Access::getPointerOperandIndex());
  Value *size = b.getInt64(
      access->getDataLayout().getTypeStoreSize(getLoadStoreType(access)));
  pointer = emitTranslation(b, pointer, size, access->getAlign(),
                            std::is_same_v<Access, StoreInst>);
  access->setAtomic(AtomicOrdering::NotAtomic);
  // The host's bytes need not be aligned as the device's address is.
  access->setAlignment(Align(1));
}

static void checkBulkAccess(MemIntrinsic *bulk) {
  HookBuilder b(bulk);
  Value *size = bulk->getLength();
  Value *to =
      emitTranslation(b, bulk->getRawDest(), size, bulk->getDestAlign(), true);
  if (auto *copy = dyn_cast<MemTransferInst>(bulk)) {
    Value *from = emitTranslation(b, copy->getRawSource(), size,
                                  copy->getSourceAlign(), false);
    b.CreateMemMove(to, {}, from, {}, size);
  } else {
    b.CreateMemSet(to, cast<MemSetInst>(bulk)->getValue(), size, {});
  }
  bulk->eraseFromParent();
}

void checkAccesses(Function &entry) {
  scalarizeMaskedAccesses(entry);
  for (auto *update : collect<AtomicRMWInst>(entry))
    lowerAtomicRMWInst(update);
  for (auto *exchange : collect<AtomicCmpXchgInst>(entry))
    lowerAtomicCmpXchgInst(exchange);

  for (Instruction *instruction : collect(entry)) {
    if (auto *load = dyn_cast<LoadInst>(instruction))
      checkAccess(load);
    else if (auto *store = dyn_cast<StoreInst>(instruction))
      checkAccess(store);
    else if (auto *bulk = dyn_cast<MemIntrinsic>(instruction))
      checkBulkAccess(bulk);
    else if (isa<FenceInst>(instruction))
      instruction->eraseFromParent();
  }
}

/// Follows Memory::resolve. A constant size is too small to overflow the sum.
static void inlineCheck(CallInst *call, bool shared, const Memory &memory) {
  Value *address = call->getArgOperand(1), *size = call->getArgOperand(2);
  uint64_t alignment =
      cast<ConstantInt>(call->getArgOperand(3))->getZExtValue();

  HookBuilder b(call);
  Type *word = b.getInt64Ty();
  Value *biased =
      b.CreateZExt(b.CreateSub(address, ConstantInt::get(address->getType(),
                                                         Memory::origin)),
                   word);
  Value *slot = shared ? b.getInt64(Memory::sharedSlot)
                       : b.CreateLShr(biased, Memory::slotBits);
  Value *offset = shared ? biased : b.CreateAnd(biased, Memory::offsetMask);

  auto *regionType = StructType::get(b.getPtrTy(), word);
  auto field = [&](unsigned index) {
    return b.CreateLoad(regionType->getElementType(index),
                        b.CreateGEP(regionType, b.hostPointer(memory.regions),
                                    {slot, b.getInt32(index)}));
  };
  Value *host = b.CreatePtrAdd(field(0), offset);
  Value *isOutside = b.CreateICmpUGT(b.CreateAdd(offset, size), field(1));
  Value *isMisaligned = b.CreateIsNotNull(b.CreateAnd(address, alignment - 1));
  call->replaceAllUsesWith(host);
  Instruction *never = SplitBlockAndInsertIfThen(
      b.CreateOr(isOutside, isMisaligned), call, /*Unreachable=*/true);
  call->moveBefore(never->getIterator());
}

void inlineChecks(Function &entry, const Memory &memory) {
  // Last first, so that splitting a block moves few instructions.
  SmallVector<CallInst *> calls = collect<CallInst>(entry);
  for (CallInst *call : reverse(calls)) {
    StringRef callee = call->getCalledFunction()->getName();
    bool shared = callee == hooks::translateSharedName;
    if (!shared && callee != hooks::translateName)
      continue;
    auto *size = dyn_cast<ConstantInt>(call->getArgOperand(2));
    if (size && !size->isZero() && !size->isNegative())
      inlineCheck(call, shared, memory);
  }
}

} // namespace onnxc::standin
