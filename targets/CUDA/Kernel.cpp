#include "targets/CUDA/Kernel.h"

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "targets/Common/Formula.h"

#include <numbers>

namespace onnxc::cuda {

LLVM::LLVMFuncOp Kernel::declare(Block &module, plan::KernelOp op) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), &module);
  SmallVector<Type> parameters(
      1 + op.getLayouts().size(),
      b.getType<LLVM::LLVMPointerType>(globalAddressSpace));
  auto function = LLVM::LLVMFuncOp::create(
      b, op.getName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), parameters));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function.addEntryBlock(b);
  return function;
}

Kernel::Kernel(LLVM::LLVMFuncOp function, plan::KernelOp op, const Gpu &gpu,
               const LaunchFacts &facts, SmallVectorImpl<std::string> &faults)
    : Emitter(op.getLoc(), &function.front()), Tensors(*this, op, /*lanes=*/1),
      gpu(gpu), function(function), facts(facts), faults(faults) {
  convertsF16 = true;
  bindAddresses(
      llvm::to_vector_of<Value>(function.getArguments().drop_front()));
  thread = wrap(make<arith::ExtUIOp>(getI64Type(),
                                     make<NVVM::ThreadIdXOp>(getI32Type())));
  block = wrap(
      make<arith::ExtUIOp>(getI64Type(), make<NVVM::BlockIdXOp>(getI32Type())));
  lane = thread % warpSize;
}

/// From the attributes of the pointers LLVM works out which vector accesses are
/// aligned, and which loads can go through the read-only cache.
void Kernel::finish(const Grid &grid) {
  LLVM::ReturnOp::create(*this, ValueRange());
  function.setFunctionType(LLVM::LLVMFunctionType::get(
      getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(function.front().getArgumentTypes())));
  for (auto [position, alignment] : llvm::enumerate(facts.alignments)) {
    function.setArgAttr(1 + position, LLVM::LLVMDialect::getAlignAttrName(),
                        getI64IntegerAttr(alignment));
    if (!facts.overwritesInput)
      function.setArgAttr(1 + position, LLVM::LLVMDialect::getNoAliasAttrName(),
                          getUnitAttr());
  }
  function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                    getDenseI32ArrayAttr(static_cast<int32_t>(grid.threads)));
  // Without this bound, ptxas spills registers to fit more blocks.
  if (plan::strategyOf(plan::findAnchor(op.getBody())))
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      getI32IntegerAttr(1));
  function->setAttr(plan::sharedBytesAttr, getI64IntegerAttr(sharedBytes));
}

/// The mask tells LLVM that a size is small, so that it divides in 32 bits.
Value Kernel::valueOf(const Size::Atom &symbol) {
  auto [lo, hi] = symbol.bounds;
  Size size = Size::symbol(symbol.name, static_cast<int64_t>(lo),
                           static_cast<int64_t>(hi));
  auto position =
      static_cast<unsigned>(1 + op.getLayouts().size() +
                            (llvm::find(symbols, size) - symbols.begin()));
  if (position == function.front().getNumArguments()) {
    symbols.push_back(size);
    function.front().addArgument(getI64Type(), getLoc());
  }
  Value value = function.getArgument(position);
  return lo >= 0 && hi <= INT32_MAX ? wrap(value) & INT32_MAX : value;
}

Grid Kernel::forEachThread(const Size &tasks, Body body) {
  constexpr int64_t threads = 128;
  Int task = block * threads + thread;
  when(task < tasks, [&] { body(task); });
  return {ceilDiv(tasks, threads), threads};
}

Ptr Kernel::allocateShared(Type element, int64_t count) {
  Value array = LLVM::AddressOfOp::create(
      *this, getType<LLVM::LLVMPointerType>(sharedAddressSpace), sharedArray);
  Ptr start = pointer(array, getI8Type()) + sharedOffset;
  sharedOffset +=
      llvm::divideCeilSigned(count * byteWidth(element), maxAccessBytes) *
      maxAccessBytes;
  sharedBytes = std::max(sharedBytes, sharedOffset);
  return pointer(start.address, element);
}

void Kernel::barrier() { NVVM::Barrier0Op::create(*this); }

bool Kernel::canLoadVectors(Value tensor, ArrayRef<int64_t> axes,
                            int64_t count) const {
  const Memory &memory = memoryOf(tensor);
  ArrayRef<Size> shape = memory.type.getShape(),
                 strides = memory.layout.getStrides();
  while (!axes.empty() && plan::commonStride(shape, strides, axes) != 1)
    axes = axes.drop_front();
  int64_t bytes =
      std::min<int64_t>(count * byteWidth(memory.base.element), maxAccessBytes);
  return !axes.empty() && provedMultiple(product(pick(shape, axes)), count) &&
         facts.alignments[cast<BlockArgument>(tensor).getArgNumber()] >=
             bytes &&
         llvm::all_of(llvm::seq(memory.type.getRank()), [&](int64_t axis) {
           return llvm::is_contained(axes, axis) ||
                  provedMultiple(strides[axis], count);
         });
}

Value Kernel::fastExp(Value x, Value gain) {
  Value exponent = Formula(*this, x) * std::numbers::log2e;
  auto power = LLVM::CallIntrinsicOp::create(
      *this, x.getType(), getStringAttr("llvm.nvvm.ex2.approx.f"), exponent);
  return make<arith::MulFOp>(power.getResult(0), gain);
}

/// The first thread to fail records the number of its message, and the two
/// values.
void Kernel::reject(StringRef node, StringRef message, Int first, Int second) {
  faults.push_back(rejectionFormat(node, message));
  Ptr record = pointer(function.getArgument(0), getI64Type());
  Value outcome = LLVM::AtomicCmpXchgOp::create(
      *this, record.address, (*this)(0), (*this)(faults.size()),
      LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic);
  when(LLVM::ExtractValueOp::create(*this, outcome, 1), [&] {
    store(first, record + 1);
    store(second, record + 2);
  });
}

} // namespace onnxc::cuda
