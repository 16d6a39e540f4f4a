// An IRBuilder for the body of a retargeted kernel.

#pragma once

#include "test/StandIn/Thread.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/NVPTXAddrSpace.h"

namespace onnxc::standin {

inline bool isShared(llvm::Type *pointer) {
  return pointer->getPointerAddressSpace() ==
         llvm::NVPTXAS::ADDRESS_SPACE_SHARED;
}

/// A snapshot, so that the function may be changed while it is walked.
template <typename T = llvm::Instruction>
llvm::SmallVector<T *> collect(llvm::Function &function) {
  llvm::SmallVector<T *> found;
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (auto *match = llvm::dyn_cast<T>(&instruction))
      found.push_back(match);
  return found;
}

inline void replace(llvm::Instruction *old, llvm::Value *with) {
  old->replaceAllUsesWith(with);
  old->eraseFromParent();
}

class HookBuilder : public llvm::IRBuilder<> {
public:
  explicit HookBuilder(llvm::Instruction *before) : IRBuilder(before) {}

  /// Calls a hook with the running thread, and then `arguments`.
  llvm::CallInst *callHook(llvm::StringRef name, llvm::Type *result,
                           llvm::SmallVector<llvm::Value *> arguments) {
    arguments.insert(arguments.begin(), thread());
    llvm::SmallVector<llvm::Type *> types;
    for (llvm::Value *argument : arguments)
      types.push_back(argument->getType());
    auto *type = llvm::FunctionType::get(result, types, false);
    return CreateCall(BB->getModule()->getOrInsertFunction(name, type),
                      arguments);
  }

  /// A pointer to the word at `offset` in the thread's Registers.
  llvm::Value *registerAt(size_t offset) {
    return CreatePtrAdd(thread(), getInt64(offset));
  }

  llvm::Value *hostPointer(const void *pointer) {
    return CreateIntToPtr(getInt64(reinterpret_cast<uintptr_t>(pointer)),
                          getPtrTy());
  }

  /// The generic address that a pointer of any space stands for.
  llvm::Value *genericAddress(llvm::Value *pointer) {
    llvm::Type *type = pointer->getType()->getWithNewType(getInt64Ty());
    llvm::Value *address = CreatePtrToInt(pointer, type);
    if (!isShared(pointer->getType()))
      return address;
    return CreateAdd(address,
                     llvm::ConstantInt::get(type, Memory::sharedWindow));
  }

private:
  llvm::Value *thread() { return BB->getParent()->getArg(0); }
};

} // namespace onnxc::standin
