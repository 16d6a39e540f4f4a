#include "targets/CPU/Function.h"

namespace onnxc::cpu {

LLVM::LLVMFuncOp Program::declare(StringRef name, StringRef signature,
                                  Type result) {
  LLVM::LLVMFuncOp &function = functions[name];
  if (function)
    return function;
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  auto parameters = llvm::map_to_vector(signature, [&](char kind) -> Type {
    return kind == 'p' ? Type(b.getType<LLVM::LLVMPointerType>())
                       : b.getI64Type();
  });
  function = LLVM::LLVMFuncOp::create(
      b, name,
      LLVM::LLVMFunctionType::get(
          result ? result : b.getType<LLVM::LLVMVoidType>(), parameters));
  return function;
}

LLVM::GlobalOp Program::constant(StringRef bytes) {
  LLVM::GlobalOp &global = constants[bytes];
  if (global)
    return global;
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  global = LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::Private,
      formatv("constant{0}", constants.size()).str(), b.getStringAttr(bytes),
      /*alignment=*/sizeof(float));
  return global;
}

static Block *addEntry(LLVM::LLVMFuncOp function) {
  OpBuilder b(function);
  return function.addEntryBlock(b);
}

Function::Function(Program &program, LLVM::LLVMFuncOp function)
    : Emitter(function.getLoc(), addEntry(function)), function(function),
      program(program) {}

Ptr Function::addressOfSymbol(const Size::Atom &symbol) {
  return pointer(argument(1), getI64Type()) +
         program.symbols.lookup(symbol.name);
}

void Function::setSymbol(const Size &symbol, Int value) {
  auto [lo, hi] = symbol.bounds();
  store(min(max(value, static_cast<int64_t>(lo)), static_cast<int64_t>(hi)),
        addressOfSymbol(*symbol.asSymbol()));
}

Value Function::callRuntime(StringRef name, ValueRange arguments, Type result) {
  SmallVector<Value> all{argument(0)};
  llvm::append_range(all, arguments);
  std::string signature;
  for (Value value : all)
    signature += value.getType() == pointerType() ? 'p' : 'i';
  return LLVM::CallOp::create(*this,
                              program.declare(("onnxc_runtime_" + name).str(),
                                              signature, result),
                              all)
      .getResult();
}

void Function::reject(StringRef node, StringRef message, Int first,
                      Int second) {
  callRuntime("reject", {text(rejectionFormat(node, message)), first, second});
}

Value Function::text(StringRef content) {
  return LLVM::AddressOfOp::create(*this,
                                   program.constant(content.str() + '\0'));
}

Ptr Function::zeros(int64_t count) {
  std::string bytes(llvm::PowerOf2Ceil(count + 1) * sizeof(float), 0);
  return pointer(LLVM::AddressOfOp::create(*this, program.constant(bytes)),
                 getF32Type());
}

} // namespace onnxc::cpu
