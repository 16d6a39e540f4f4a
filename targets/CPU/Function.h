// A function of the generated program, and its calls into the runtime.

#pragma once

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "targets/Common/Emitter.h"

namespace onnxc::cpu {

/// What all functions of one program share.
class Program {
public:
  Program(ModuleOp module, llvm::StringMap<int64_t> symbols)
      : module(module), symbols(std::move(symbols)) {}

  /// Adds a function. In `signature`, each `p` is a pointer and each `i` an
  /// i64.
  LLVM::LLVMFuncOp declare(StringRef name, StringRef signature,
                           Type result = {});
  /// A constant array with these bytes.
  LLVM::GlobalOp constant(StringRef bytes);

  ModuleOp module;
  /// Where the value of each lies among the dimensions of a run.
  const llvm::StringMap<int64_t> symbols;
  /// Ends the name of each kernel, and of each part of a run.
  std::string suffix;

private:
  llvm::StringMap<LLVM::LLVMFuncOp> functions;
  llvm::StringMap<LLVM::GlobalOp> constants;
};

/// Each function takes the context and the dimensions first.
class Function : public Emitter {
public:
  Function(Program &program, StringRef name, StringRef signature)
      : Function(program, program.declare(name, signature)) {}

  Value argument(unsigned position) { return function.getArgument(position); }
  Type pointerType() { return getType<LLVM::LLVMPointerType>(); }

  /// Calls the runtime with the context and then these arguments.
  Value callRuntime(StringRef name, ValueRange arguments, Type result = {});
  void reject(StringRef node, StringRef message, Int first,
              Int second) override;
  /// The address of a C string.
  Value text(StringRef content);
  /// As many floats that are all zero.
  Ptr zeros(int64_t count);

  /// Stores the value, within the symbol's bounds. Sizes that have been
  /// evaluated keep the old one until `forgetSizes`.
  void setSymbol(const Size &symbol, Int value);
  using Emitter::forgetSizes;

  void finish() { LLVM::ReturnOp::create(*this, ValueRange()); }

  LLVM::LLVMFuncOp function;

private:
  Ptr addressOfSymbol(const Size::Atom &symbol);
  Value valueOf(const Size::Atom &symbol) override {
    return load(getI64Type(), addressOfSymbol(symbol));
  }
  Function(Program &program, LLVM::LLVMFuncOp function);

  Program &program;
};

} // namespace onnxc::cpu
