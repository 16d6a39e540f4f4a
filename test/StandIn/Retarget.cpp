#include "test/StandIn/Retarget.h"

#include "test/StandIn/CheckAccesses.h"
#include "test/StandIn/Failure.h"
#include "test/StandIn/Grid.h"
#include "test/StandIn/HookBuilder.h"
#include "test/StandIn/Operations.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace onnxc::standin {

[[noreturn]] static void refuse(const Twine &what) {
  fail(CUDA_ERROR_NOT_SUPPORTED, "the stand-in does not support {0}",
       what.str());
}

/// Reads an attribute such as "nvvm.maxntid"="16,8".
static std::optional<Dim3> readDim3(const Function &kernel, StringRef name) {
  if (!kernel.hasFnAttribute(name))
    return std::nullopt;
  Dim3 size = {1, 1, 1};
  StringRef text = kernel.getFnAttribute(name).getValueAsString();
  for (uint32_t &extent : size) {
    text.consumeInteger(10, extent);
    text = text.ltrim(", ");
  }
  return size;
}

/// Moves the body of `kernel` to a function with the signature of an Entry. It
/// goes on using the kernel's arguments until `loadArguments`.
static Function *moveToEntry(Function &kernel) {
  LLVMContext &context = kernel.getContext();
  Type *pointer = PointerType::get(context, 0);
  auto *entry = Function::Create(
      FunctionType::get(Type::getVoidTy(context), {pointer, pointer}, false),
      Function::ExternalLinkage, "", kernel.getParent());
  entry->takeName(&kernel);
  entry->setDoesNotThrow();
  entry->splice(entry->end(), &kernel);
  return entry;
}

/// Returns the size of each.
static std::vector<unsigned> loadArguments(Function &kernel, Function &entry) {
  HookBuilder b(&entry.front().front());
  std::vector<unsigned> sizes;
  for (Argument &argument : kernel.args()) {
    Type *type = argument.getType();
    uint64_t size = entry.getDataLayout().getTypeStoreSize(type);
    if (argument.hasByValAttr() || !type->isSingleValueType() || size > 8)
      refuse("a parameter that is not a scalar");
    Value *slot = b.CreateConstGEP1_64(b.getInt64Ty(), entry.getArg(1),
                                       argument.getArgNo());
    argument.replaceAllUsesWith(b.CreateAlignedLoad(type, slot, Align(8)));
    sizes.push_back(size);
  }
  return sizes;
}

static void inlineCalls(Function &kernel) {
  constexpr int maxDepth = 12;
  for (int depth = 0; depth <= maxDepth; ++depth) {
    bool inlined = false;
    for (CallBase *call : collect<CallBase>(kernel)) {
      if (auto *text = dyn_cast<InlineAsm>(call->getCalledOperand()))
        refuse("inline assembly: " + text->getAsmString());
      Function *callee = call->getCalledFunction();
      if (!callee)
        refuse("indirect calls");
      if (callee->getIntrinsicID())
        continue;
      InlineFunctionInfo info;
      if (!InlineFunction(*call, info).isSuccess())
        refuse(callee->getName());
      inlined = true;
    }
    if (!inlined)
      return;
  }
  refuse("recursion");
}

/// Hints mean nothing once addresses are translated, and without fast-math
/// flags the results do not depend on how well the host's code is optimized.
static void dropHints(Function &entry) {
  for (Instruction *instruction : collect(entry)) {
    instruction->dropUnknownNonDebugMetadata();
    if (isa<FPMathOperator>(instruction))
      instruction->copyFastMathFlags(FastMathFlags());
    if (isAssumeLikeIntrinsic(instruction) && instruction->use_empty())
      instruction->eraseFromParent();
  }
}

static Constant *pointerTo(uint64_t address, Type *type) {
  return ConstantExpr::getIntToPtr(
      ConstantInt::get(Type::getInt64Ty(type->getContext()), address), type);
}

/// Returns the bytes of static shared memory.
static uint64_t placeVariables(Function &entry, GlobalAddresses addresses) {
  SmallVector<Constant *> variables(
      make_pointer_range(entry.getParent()->globals()));
  convertUsersOfConstantsToInstructions(variables, &entry);

  SmallVector<Use *> uses;
  SetVector<GlobalVariable *> fixed, dynamic;
  for (Instruction &instruction : instructions(entry))
    for (Use &use : instruction.operands())
      if (auto *variable = dyn_cast<GlobalVariable>(use)) {
        uses.push_back(&use);
        if (isShared(variable->getType()))
          (variable->isDeclaration() ? dynamic : fixed).insert(variable);
      }

  const DataLayout &layout = entry.getDataLayout();
  uint64_t end = 0;
  for (GlobalVariable *variable : fixed) {
    end = alignTo(end, layout.getPreferredAlign(variable));
    addresses[variable] = Memory::origin + end;
    end += layout.getTypeAllocSize(variable->getValueType());
  }
  for (GlobalVariable *variable : dynamic)
    end = alignTo(end, layout.getPreferredAlign(variable));
  for (GlobalVariable *variable : dynamic)
    addresses[variable] = Memory::origin + end;

  for (Use *use : uses) {
    auto *variable = cast<GlobalVariable>(*use);
    use->set(pointerTo(addresses.lookup(variable), variable->getType()));
  }
  return end;
}

/// Returns the bytes of local memory.
static uint64_t placeAllocas(Function &entry) {
  uint64_t end = 0;
  for (auto *alloca : collect<AllocaInst>(entry)) {
    if (!alloca->isStaticAlloca())
      refuse("dynamic allocas");
    uint64_t offset = alignTo(end, alloca->getAlign());
    end = offset + *alloca->getAllocationSize(entry.getDataLayout());
    replace(alloca, pointerTo(Memory::startOf(Memory::localSlot) + offset,
                              alloca->getType()));
  }
  return end;
}

/// Pointers of every space but the shared one hold generic addresses.
static void lowerAddressCasts(Function &entry) {
  for (auto *cast : collect<AddrSpaceCastInst>(entry)) {
    HookBuilder b(cast);
    Value *address = b.genericAddress(cast->getPointerOperand());
    if (isShared(cast->getType()))
      address = b.CreateSub(
          address, ConstantInt::get(address->getType(), Memory::sharedWindow));
    replace(cast, b.CreateIntToPtr(address, cast->getType()));
  }
}

static void emitTrap(Instruction *before, const char *reason) {
  HookBuilder b(before);
  b.callHook(hooks::trapName, b.getVoidTy(), {b.hostPointer(reason)});
}

/// Where a GPU would go on with a meaningless value, x86 would end the process.
static void guardDivision(Instruction *division) {
  HookBuilder b(division);
  Type *type = division->getType();
  Value *dividend = division->getOperand(0), *divisor = division->getOperand(1);
  Value *isUndefined = b.CreateIsNull(divisor);
  if (is_contained({Instruction::SDiv, Instruction::SRem},
                   division->getOpcode())) {
    APInt least = APInt::getSignedMinValue(type->getScalarSizeInBits());
    Value *overflows =
        b.CreateAnd(b.CreateICmpEQ(dividend, ConstantInt::get(type, least)),
                    b.CreateICmpEQ(divisor, Constant::getAllOnesValue(type)));
    isUndefined = b.CreateOr(isUndefined, overflows);
  }
  if (type->isVectorTy())
    isUndefined = b.CreateOrReduce(isUndefined);
  emitTrap(SplitBlockAndInsertIfThen(isUndefined, division, true),
           "an integer division overflows or is by zero");
}

/// PTX's cvt saturates, to 16 bits at the least.
static void saturateConversion(Instruction *conversion) {
  HookBuilder b(conversion);
  Type *type = conversion->getType();
  unsigned bits = type->getScalarSizeInBits();
  Value *wide = b.CreateIntrinsic(type->getWithNewBitWidth(std::max(bits, 16U)),
                                  isa<FPToSIInst>(conversion) || bits < 16
                                      ? Intrinsic::fptosi_sat
                                      : Intrinsic::fptoui_sat,
                                  {conversion->getOperand(0)});
  replace(conversion, b.CreateTrunc(wide, type));
}

/// Deals with what the IR leaves undefined, and the two machines do
/// differently.
static void defineBehaviour(Function &entry) {
  for (Instruction *instruction : collect(entry)) {
    if (isa<UnreachableInst>(instruction))
      emitTrap(instruction, "unreachable code is reached");
    else if (isa<FPToSIInst, FPToUIInst>(instruction))
      saturateConversion(instruction);
    else if (instruction->isIntDivRem() &&
             !isSafeToSpeculativelyExecute(instruction))
      guardDivision(instruction);
  }
}

/// The offset in Registers of what an intrinsic reads, if it reads one.
static std::optional<size_t> findSpecialRegister(StringRef intrinsic) {
  if (!intrinsic.consume_front("llvm.nvvm.read.ptx.sreg."))
    return std::nullopt;
  auto [name, axis] = intrinsic.split('.');
  auto offset = StringSwitch<std::optional<size_t>>(name)
                    .Case("tid", offsetof(Registers, tid))
                    .Case("ntid", offsetof(Registers, ntid))
                    .Case("ctaid", offsetof(Registers, ctaid))
                    .Case("nctaid", offsetof(Registers, nctaid))
                    .Case("laneid", offsetof(Registers, laneid))
                    .Case("warpsize", offsetof(Registers, warpsize))
                    .Default(std::nullopt);
  size_t index = StringRef("xyz").find(axis);
  if (!offset || index == StringRef::npos)
    return std::nullopt;
  return *offset + index * sizeof(uint32_t);
}

/// Stores the operands in the thread's Registers, and loads the results.
static void lowerOperation(CallInst *call, const Operation &operation,
                           uint32_t site) {
  HookBuilder b(call);
  Type *word = b.getInt32Ty(), *type = call->getType();
  size_t offset = offsetof(Registers, operands);
  for (Value *operand : call->args()) {
    if (operand->getType()->isPointerTy())
      operand = b.genericAddress(operand);
    else if (operand->getType()->isIntegerTy(1))
      operand = b.CreateZExt(operand, word);
    b.CreateAlignedStore(operand, b.registerAt(offset), Align(4));
    offset += call->getDataLayout().getTypeStoreSize(operand->getType());
  }
  b.callHook(hooks::performName, b.getVoidTy(),
             {b.hostPointer(&operation), b.getInt32(site)});
  if (!type->isVoidTy()) {
    Value *results = b.registerAt(offsetof(Registers, results));
    call->replaceAllUsesWith(
        type->isIntegerTy(1) ? b.CreateIsNotNull(b.CreateLoad(word, results))
                             : b.CreateLoad(type, results));
  }
  call->eraseFromParent();
}

static void lowerIntrinsics(Function &entry) {
  uint32_t site = 0;
  for (auto *call : collect<IntrinsicInst>(entry)) {
    HookBuilder b(call);
    Function *callee = call->getCalledFunction();
    Intrinsic::ID id = call->getIntrinsicID();
    auto isPointer = [](Type *type) { return type->isPtrOrPtrVectorTy(); };
    bool hasPointer = any_of(callee->getFunctionType()->params(), isPointer);

    if (auto offset = findSpecialRegister(callee->getName())) {
      replace(call, b.CreateLoad(b.getInt32Ty(), b.registerAt(*offset)));
    } else if (const Operation *operation = findOperation(id)) {
      lowerOperation(call, *operation, ++site);
    } else if (id == Intrinsic::trap) {
      emitTrap(call, "a trap is reached");
      call->eraseFromParent();
    } else if (id == Intrinsic::fmuladd) {
      replace(call, b.CreateFMA(call->getOperand(0), call->getOperand(1),
                                call->getOperand(2)));
    } else if (callee->isTargetIntrinsic() ||
               (hasPointer && call->mayReadOrWriteMemory() &&
                !isa<MemIntrinsic>(call))) {
      refuse(callee->getName());
    }
  }
}

RetargetedKernel retarget(Function &kernel, const GlobalAddresses &addresses) {
  RetargetedKernel result;
  if (auto most = readDim3(kernel, "nvvm.maxntid"))
    result.maxThreads = std::min(result.maxThreads, volume(*most));
  result.requiredBlock = readDim3(kernel, "nvvm.reqntid");
  result.flushesDenormals =
      kernel.getDenormalMode(APFloat::IEEEsingle()).outputsAreZero();

  inlineCalls(kernel);
  Function &entry = *moveToEntry(kernel);
  dropHints(entry);
  result.staticSharedBytes = placeVariables(entry, addresses);
  result.localBytes = placeAllocas(entry);
  lowerAddressCasts(entry);
  defineBehaviour(entry);
  checkAccesses(entry);
  // These come last, because the accesses that they add are the host's.
  lowerIntrinsics(entry);
  result.parameterBytes = loadArguments(kernel, entry);
  kernel.replaceAllUsesWith(&entry);
  kernel.eraseFromParent();
  result.entry = &entry;
  return result;
}

} // namespace onnxc::standin
