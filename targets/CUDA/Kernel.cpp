#include "targets/CUDA/Kernel.h"

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "targets/Common/Formula.h"

#include "llvm/ADT/StringExtras.h"

#include <numbers>

namespace onnxc::cuda {

LLVM::LLVMFuncOp Kernel::declare(Block &module, StringRef name,
                                 plan::KernelOp op) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), &module);
  SmallVector<Type> parameters(
      1 + op.getLayouts().size(),
      b.getType<LLVM::LLVMPointerType>(globalAddressSpace));
  auto function = LLVM::LLVMFuncOp::create(
      b, name,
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

  constexpr int64_t mapBytes = 128, mapAlignment = 64;
  SmallVector<int64_t> fields;
  for (auto [index, map] : llvm::enumerate(maps)) {
    llvm::append_values(fields, map.operand, map.elementBytes, map.lines,
                        map.rank, std::ssize(symbols) + map.firstSize);
    function.setArgAttrs(
        1 + op.getLayouts().size() + index,
        {getNamedAttr(
             LLVM::LLVMDialect::getByValAttrName(),
             TypeAttr::get(LLVM::LLVMArrayType::get(getI8Type(), mapBytes))),
         getNamedAttr(LLVM::LLVMDialect::getAlignAttrName(),
                      getI64IntegerAttr(mapAlignment)),
         getNamedAttr(NVVM::NVVMDialect::getGridConstantAttrName(),
                      getUnitAttr())});
  }
  if (!maps.empty())
    function->setAttr(plan::tensorMapsAttr, getDenseI64ArrayAttr(fields));
}

/// The mask tells LLVM that a size is small, so that it divides in 32 bits.
Value Kernel::valueOf(const Size::Atom &symbol) {
  auto [lo, hi] = symbol.bounds;
  Size size = Size::symbol(symbol.name, static_cast<int64_t>(lo),
                           static_cast<int64_t>(hi));
  auto position =
      static_cast<unsigned>(1 + op.getLayouts().size() + maps.size() +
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

Ptr Kernel::allocateShared(Type element, int64_t count, int64_t alignment) {
  sharedOffset = llvm::divideCeilSigned(sharedOffset, alignment) * alignment;
  Value array = LLVM::AddressOfOp::create(
      *this, getType<LLVM::LLVMPointerType>(sharedAddressSpace), sharedArray);
  Ptr start = pointer(array, getI8Type()) + sharedOffset;
  sharedOffset += count * byteWidth(element);
  sharedBytes = std::max(sharedBytes, sharedOffset);
  return pointer(start.address, element);
}

void Kernel::barrier() { NVVM::Barrier0Op::create(*this); }

bool Kernel::isMultiple(const Size &size, int64_t count) {
  if (provedMultiple(size, count))
    return true;
  if (!mayAssume || size.isStatic() || size.typical() % count != 0)
    return false;
  misfit += size - floorDiv(size, count) * count;
  // From this LLVM derives the alignment of addresses.
  LLVM::AssumeOp::create(*this, equal((*this)(size) % count, 0));
  return true;
}

bool Kernel::canLoadVectors(Value tensor, ArrayRef<int64_t> axes,
                            int64_t count) {
  const Memory &memory = memoryOf(tensor);
  ArrayRef<Size> shape = memory.type.getShape(),
                 strides = memory.layout.getStrides();
  while (!axes.empty() && plan::commonStride(shape, strides, axes) != 1)
    axes = axes.drop_front();
  int64_t bytes =
      std::min<int64_t>(count * byteWidth(memory.base.element), maxAccessBytes);
  return !axes.empty() && isAligned(tensor, bytes) &&
         isMultiple(product(pick(shape, axes)), count) &&
         llvm::all_of(llvm::seq(memory.type.getRank()), [&](int64_t axis) {
           return llvm::is_contained(axes, axis) ||
                  isMultiple(strides[axis], count);
         });
}

/// The driver takes no extent or stride of zero, even for an empty tensor.
Value Kernel::addTensorMap(Value tensor, ArrayRef<Size> extents,
                           ArrayRef<Size> strides, int64_t lines) {
  maps.push_back({cast<BlockArgument>(tensor).getArgNumber(),
                  byteWidth(memoryOf(tensor).base.element), lines,
                  std::ssize(extents), std::ssize(mapSizes)});
  for (const Size &extent : extents)
    mapSizes.push_back(max(extent, 1));
  for (const Size &stride : strides)
    mapSizes.push_back(max(stride, maxAccessBytes));
  return function.front().insertArgument(op.getLayouts().size() + maps.size(),
                                         getType<LLVM::LLVMPointerType>(),
                                         getLoc());
}

std::string ptxList(size_t first, size_t count) {
  auto operand = [](size_t number) { return "$" + std::to_string(number); };
  return "{" +
         llvm::join(llvm::map_range(llvm::seq(first, first + count), operand),
                    ", ") +
         "}";
}

void Kernel::ptx(const Twine &text, ValueRange inputs,
                 MutableArrayRef<Value> updated) {
  auto classOf = [](Value value) -> std::string {
    Type type = value.getType();
    return type.isF32() ? "f" : type.isInteger(32) ? "r" : "l";
  };
  SmallVector<std::string> constraints;
  for (Value value : updated)
    constraints.push_back("=" + classOf(value));
  llvm::append_range(constraints, llvm::map_range(inputs, classOf));
  for (size_t tied : llvm::seq(updated.size()))
    constraints.push_back(std::to_string(tied));
  constraints.emplace_back("~{memory}");

  SmallVector<Value> operands(inputs);
  llvm::append_range(operands, updated);
  SmallVector<Type, 1> results(ValueRange(updated).getTypes());
  if (results.size() > 1)
    results = {LLVM::LLVMStructType::getLiteral(getContext(), results)};
  auto call = LLVM::InlineAsmOp::create(
      *this, results, operands,
      {getNamedAttr("asm_string", getStringAttr(text)),
       getNamedAttr("constraints", getStringAttr(llvm::join(constraints, ","))),
       getNamedAttr("has_side_effects", getUnitAttr())});
  for (auto [position, value] : llvm::enumerate(updated))
    value = updated.size() == 1
                ? call.getRes()
                : Value(LLVM::ExtractValueOp::create(
                      *this, call.getRes(), static_cast<int64_t>(position)));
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
