// Emits a plan as its kernels, and the functions of lib/Runtime/Program.h.

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Steps.h"
#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

/// The model's dimensions, and then the symbols that a run gives values to.
static SmallVector<std::string> symbolsOf(func::FuncOp model) {
  Shape symbols = plan::Signature(model).dims;
  DenseSet<Attribute> seen;
  model.walk([&](Operation *op) {
    auto symbol = op->getAttrOfType<graph::SizeAttr>(
        isa<plan::LoopOp>(op) ? "index" : "symbol");
    if (symbol && seen.insert(symbol).second)
      symbols.push_back(symbol.getValue());
  });
  return llvm::to_vector(llvm::map_range(
      symbols, [](const Size &symbol) { return symbol.asSymbol()->name; }));
}

static EmittedKernel emitKernel(Program &program, plan::KernelOp op,
                                const CpuTarget &target) {
  Kernel kernel(program, op, target.machine);
  Operation *anchor = plan::findAnchor(op.getBody());
  const auto *strategy =
      static_cast<const CpuStrategy *>(target.strategyOf(anchor));
  Work work = strategy ? strategy->emit(kernel, anchor)
              : belongsTo<graph::Serial>(anchor) ? emitSerial(kernel, anchor)
                                                 : emitLoops(kernel);
  kernel.finish();
  // A result with no elements has no tasks, however they are counted.
  work.tasks *= min(typeOf(op.getYielded()).getNumElements(), 1);
  return {kernel.function, work};
}

static void emitProgram(ModuleOp module, func::FuncOp model,
                        const CpuTarget &target) {
  Program program(module, symbolsOf(model));
  auto ops = llvm::to_vector(module.getOps<plan::KernelOp>());
  llvm::StringMap<EmittedKernel> kernels;
  for (plan::KernelOp op : ops)
    kernels[op.getName()] = emitKernel(program, op, target);
  ArenaOffsets offsets = emitMeasure(program, model);
  emitRun(program, model, kernels, offsets);

  int64_t blocks = 0, gpuBlocks = 0;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    int64_t &count = plan::isOnGpu(alloc.getResult()) ? gpuBlocks : blocks;
    count = std::max(count,
                     static_cast<int64_t>(alloc.getBlock().value_or(-1)) + 1);
  }
  bool grows = blocks > 0;
  model.walk([&](plan::CallOp call) { grows |= plan::usesHeap(call); });
  model.walk(
      [&](plan::WorkspaceOp op) { grows |= dependsOnData(op.getBytes()); });
  module->setAttr(countsAttr,
                  Builder(module).getDenseI64ArrayAttr(
                      {offsets.slotCount, std::ssize(program.dimNames), blocks,
                       grows, gpuBlocks}));

  model.erase();
  for (plan::KernelOp op : ops)
    op.erase();
}

namespace {
struct EmitProgram : PassWrapper<EmitProgram, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitProgram)
  explicit EmitProgram(const CpuTarget &target) : target(target) {}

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
    emitProgram(module, model, target);
  }

  const CpuTarget &target;
};
} // namespace

std::unique_ptr<Pass> createEmitProgram(const CpuTarget &target) {
  return std::make_unique<EmitProgram>(target);
}

} // namespace onnxc::cpu
