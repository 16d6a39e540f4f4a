// A generated function, and its calls into the runtime.

#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "targets/Common/Emitter.h"

namespace onnxc::cpu {

/// The module that a kernel is emitted into. Each kernel has its own, so that
/// several threads can emit at once.
class KernelModule {
public:
  KernelModule(Location location, const llvm::StringMap<int64_t> &symbols)
      : op(ModuleOp::create(location)), symbols(symbols) {}

  /// Adds a function. In `signature`, each `p` is a pointer and each `i` an
  /// i64.
  LLVM::LLVMFuncOp declare(StringRef name, StringRef signature,
                           Type result = {});
  /// A constant array with these bytes, which are all that its name depends on.
  LLVM::GlobalOp constant(StringRef bytes);

  OwningOpRef<ModuleOp> op;
  /// Where the value of each lies among the symbols of a run.
  const llvm::StringMap<int64_t> &symbols;
};

/// Each function takes the context and the symbols first.
class Function : public Emitter {
public:
  Function(KernelModule &module, StringRef name, StringRef signature)
      : Function(module, module.declare(name, signature)) {}

  Value argument(unsigned position) { return function.getArgument(position); }
  Type pointerType() { return getType<LLVM::LLVMPointerType>(); }

  /// Calls the runtime with the context and then these arguments.
  Value callRuntime(StringRef name, ValueRange arguments, Type result = {});
  void reject(StringRef node, StringRef message, Int first,
              Int second) override;
  /// The address of a C string.
  Value text(StringRef content);
  /// As many elements that are all zero.
  Ptr zeros(int64_t count, Type element);

  void finish() { LLVM::ReturnOp::create(*this, ValueRange()); }

  LLVM::LLVMFuncOp function;

private:
  Value valueOf(const Size::Atom &symbol) override;
  Function(KernelModule &module, LLVM::LLVMFuncOp function);

  KernelModule &module;
};

} // namespace onnxc::cpu
