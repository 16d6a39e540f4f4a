// Emits a plan as its kernels, and the functions of lib/Runtime/Program.h.

#include "dialects/Plan/KernelSizes.h"
#include "lib/Support/ElementType.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Polls.h"
#include "targets/CPU/Steps.h"
#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

/// The model's dimensions, and then the symbols that a run gives values to.
static llvm::StringMap<int64_t> symbolsOf(func::FuncOp model) {
  llvm::StringMap<int64_t> positions;
  auto add = [&](const Size &symbol) {
    positions.try_emplace(symbol.asSymbol()->name, positions.size());
  };
  plan::Signature signature(model);
  llvm::for_each(signature.dims, add);
  llvm::for_each(signature.repeatedDims, add);
  model.walk([&](Operation *op) {
    if (std::optional<Size> symbol = plan::symbolDefinedBy(op))
      add(*symbol);
  });
  return positions;
}

/// A map that does not loop reads no more of a table than it writes.
static Size trafficOf(const Kernel &k) {
  auto bytesOf = [](const Memory &memory, const std::optional<Size> &most) {
    Size count = 1;
    for (auto [size, stride] :
         llvm::zip(memory.type.getShape(), memory.layout.getStrides()))
      count *= stride == 0 && !memory.layout.getPanels() ? 1 : size;
    return min(count, most.value_or(count)) * byteWidth(memory.base.element);
  };
  plan::KernelOp op = k.op;
  std::optional<Size> most;
  if (!plan::findAnchor(op.getBody()))
    most = k.output().type.getNumElements();
  Size bytes = bytesOf(k.output(), most);
  for (Value tensor : op.getBody().getArguments())
    bytes += bytesOf(k.memoryOf(tensor), most);
  return bytes;
}

static Work emitStrategy(Kernel &k, Operation *op, const CpuTarget &target) {
  const auto *usual = static_cast<const CpuStrategy *>(target.strategyOf(op)),
             *fastPath =
                 static_cast<const CpuStrategy *>(target.fastPathOf(op));
  if (!fastPath)
    return usual->emit(k, op);
  Strategy::Limit limit = fastPath->limit(op);
  Size isOver = clamp(limit.size - limit.most, 0, 1);
  Work under, over;
  k.when(equal(k(isOver), 0), [&] { under = fastPath->emit(k, op); });
  k.when(equal(k(isOver), 1), [&] { over = usual->emit(k, op); });
  return {under.tasks + isOver * (over.tasks - under.tasks),
          under.cycles + isOver * (over.cycles - under.cycles)};
}

static EmittedKernel emitKernel(Program &program, plan::KernelOp op,
                                const CpuTarget &target) {
  Kernel kernel(program, op, target.machine);
  Operation *anchor = plan::findAnchor(op.getBody());
  Work work = target.strategyOf(anchor) ? emitStrategy(kernel, anchor, target)
              : belongsTo<graph::Serial>(anchor) ? emitSerial(kernel, anchor)
                                                 : emitLoops(kernel);
  kernel.finish();
  insertPolls(program, kernel.function);
  // A result with no elements has no tasks, however they are counted.
  work.tasks *= min(typeOf(op.getYielded()).getNumElements(), 1);
  return {kernel.function, work, flopsOf(anchor), trafficOf(kernel)};
}

static void emitProgram(ModuleOp module, func::FuncOp model,
                        ArrayRef<const CpuTarget *> targets) {
  Program program(module, symbolsOf(model));
  auto ops = llvm::to_vector(module.getOps<plan::KernelOp>());
  ArenaOffsets offsets;
  for (auto [index, target] : llvm::enumerate(targets)) {
    program.suffix = suffixFor(index);
    llvm::StringMap<EmittedKernel> kernels;
    for (plan::KernelOp op : ops) {
      EmittedKernel &kernel = kernels[op.getName()];
      kernel = emitKernel(program, op, *target);
      if (std::optional<plan::Unbroadcast> plain = plan::unbroadcast(op)) {
        EmittedKernel fast = emitKernel(program, *plain->kernel, *target);
        kernel.fastPath = {fast.function, fast.work, plain->mismatch};
      }
    }
    if (index == 0)
      offsets = emitMeasure(program, model);
    emitRun(program, model, kernels, offsets);
  }

  int64_t blocks = 0, gpuBlocks = 0;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    int64_t &count = plan::memoryOf(alloc) ? gpuBlocks : blocks;
    count = std::max(count,
                     static_cast<int64_t>(alloc.getBlock().value_or(-1)) + 1);
  }
  bool grows = blocks > 0;
  model.walk([&](plan::CallOp call) { grows |= plan::usesHeap(call); });
  model.walk(
      [&](plan::WorkspaceOp op) { grows |= dependsOnData(op.getBytes()); });
  module->setAttr(countsAttr, Builder(module).getDenseI64ArrayAttr(
                                  {offsets.slotCount, program.symbols.size(),
                                   blocks, grows, gpuBlocks}));

  model.erase();
  for (plan::KernelOp op : ops)
    op.erase();
}

namespace {
struct EmitProgram : PassWrapper<EmitProgram, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitProgram)
  explicit EmitProgram(ArrayRef<const CpuTarget *> targets)
      : targets(targets) {}

  StringRef getArgument() const override { return "emit-cpu"; }
  StringRef getDescription() const override {
    return "Generate the kernels of a plan, and the code that launches them";
  }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect,
                    scf::SCFDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto model = module.lookupSymbol<func::FuncOp>("main");
    if (!model) {
      module.emitError("there is no function 'main'");
      return signalPassFailure();
    }
    emitProgram(module, model, targets);
  }

  SmallVector<const CpuTarget *> targets;
};
} // namespace

std::unique_ptr<Pass> createEmitProgram(ArrayRef<const CpuTarget *> targets) {
  return std::make_unique<EmitProgram>(targets);
}

} // namespace onnxc::cpu
