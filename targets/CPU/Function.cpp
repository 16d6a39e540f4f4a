#include "targets/CPU/Function.h"

#include "dialects/Plan/LaunchNodes.h"
#include "lib/Support/ElementType.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

namespace onnxc::cpu {

LLVM::LLVMFuncOp KernelModule::declare(StringRef name, StringRef signature,
                                       Type result) {
  if (auto function = op->lookupSymbol<LLVM::LLVMFuncOp>(name))
    return function;
  auto b = ImplicitLocOpBuilder::atBlockEnd(op->getLoc(), op->getBody());
  auto parameters = llvm::map_to_vector(signature, [&](char kind) -> Type {
    return kind == 'p' ? Type(b.getType<LLVM::LLVMPointerType>())
                       : b.getI64Type();
  });
  return LLVM::LLVMFuncOp::create(
      b, name,
      LLVM::LLVMFunctionType::get(
          result ? result : b.getType<LLVM::LLVMVoidType>(), parameters));
}

LLVM::GlobalOp KernelModule::constant(StringRef bytes) {
  std::string name =
      "constant." +
      llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(bytes)));
  if (auto global = op->lookupSymbol<LLVM::GlobalOp>(name))
    return global;
  auto b = ImplicitLocOpBuilder::atBlockEnd(op->getLoc(), op->getBody());
  return LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
      /*isConstant=*/true, LLVM::Linkage::Private, name, b.getStringAttr(bytes),
      /*alignment=*/sizeof(double));
}

static Block *addEntry(LLVM::LLVMFuncOp function) {
  OpBuilder b(function);
  return function.addEntryBlock(b);
}

Function::Function(KernelModule &module, LLVM::LLVMFuncOp function)
    : Emitter(function.getLoc(), addEntry(function)), function(function),
      module(module) {}

Value Function::valueOf(const Size::Atom &symbol) {
  return load(getI64Type(), pointer(argument(1), getI64Type()) +
                                module.symbols.lookup(symbol.name));
}

Value Function::callRuntime(StringRef name, ValueRange arguments, Type result) {
  SmallVector<Value> all{argument(0)};
  llvm::append_range(all, arguments);
  std::string signature;
  for (Value value : all)
    signature += value.getType() == pointerType() ? 'p' : 'i';
  return LLVM::CallOp::create(
             *this,
             module.declare(("onnxc_runtime_" + name).str(), signature, result),
             all)
      .getResult();
}

void Function::reject(StringRef node, StringRef message, Int first,
                      Int second) {
  if (std::optional<int64_t> position = plan::launchNodePosition(node))
    callRuntime("reject_node",
                {(*this)(*position), text(message), first, second});
  else
    callRuntime("reject",
                {text(rejectionFormat(node, message)), first, second});
}

Value Function::text(StringRef content) {
  return LLVM::AddressOfOp::create(*this,
                                   module.constant(content.str() + '\0'));
}

Ptr Function::zeros(int64_t count, Type element) {
  std::string bytes(llvm::PowerOf2Ceil(count + 1) * byteWidth(element), 0);
  return pointer(LLVM::AddressOfOp::create(*this, module.constant(bytes)),
                 element);
}

} // namespace onnxc::cpu
