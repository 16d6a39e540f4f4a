// The pass that generates the CPU's kernels.

#include "dialects/Plan/KernelSizes.h"
#include "dialects/Plan/Signature.h"
#include "lib/Support/ElementType.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Threading.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Polls.h"
#include "targets/CPU/Target.h"
#include "targets/Common/Products.h"

namespace onnxc::cpu {

llvm::StringMap<int64_t> symbolPositions(func::FuncOp model) {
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

/// Emits one function of a kernel, for the CPU at this position. With `unless`,
/// it is a fast path.
static plan::EntryAttr emitEntry(KernelModule &module, plan::KernelOp op,
                                 const CpuTarget &target, int64_t cpu,
                                 graph::SizeAttr unless = {}) {
  std::string name = op.getName().str();
  if (cpu > 0)
    name += "." + std::to_string(cpu);
  Kernel kernel(module, name, op, target.machine);
  Operation *anchor = plan::findAnchor(op.getBody());
  Work work = target.strategyOf(anchor) ? emitStrategy(kernel, anchor, target)
              : belongsTo<graph::Serial>(anchor) ? emitSerial(kernel, anchor)
                                                 : emitLoops(kernel);
  kernel.finish();
  // Only a strategy's estimate covers all of its loops.
  if (!target.strategyOf(anchor) || !provedAtMost(work.cycles, opsBetweenPolls))
    insertPolls(module, kernel.function);
  // A result with no elements has no tasks, however they are counted.
  work.tasks *= min(typeOf(op.getYielded()).getNumElements(), 1);
  if (op.getSequential())
    kernel.doAllTasks(std::exchange(work.tasks, 1));
  else if (target.machine.isBare())
    kernel.promiseTasks(work.tasks.bounds().hi);
  return plan::EntryAttr::get(op.getContext(), cpu, name, work.tasks,
                              work.cycles, flopsOf(anchor), trafficOf(kernel),
                              unless);
}

/// Whether the extensions that `target` adds to `base` are of no use to a
/// kernel.
static bool canShareCode(plan::KernelOp op, const CpuTarget &target,
                         const CpuTarget &base) {
  Operation *anchor = plan::findAnchor(op.getBody());
  auto microkernelOn = [&](const CpuTarget &cpu) {
    const Strategy *strategy = cpu.strategyOf(anchor);
    return strategy ? strategy->microkernelNameOf(anchor) : "";
  };
  return target.machine.extends(base.machine) &&
         target.machine.lanes == base.machine.lanes &&
         microkernelOn(target) == microkernelOn(base);
}

/// Emits all functions of a kernel, and lists them as its entries.
static OwningOpRef<ModuleOp>
emitKernel(plan::KernelOp op, ArrayRef<const CpuTarget *> targets,
           const llvm::StringMap<int64_t> &symbols) {
  MLIRContext *context = op.getContext();
  KernelModule module(UnknownLoc::get(context), symbols);
  std::vector<SmallVector<plan::EntryAttr>> byCpu(targets.size());
  for (int64_t cpu : llvm::reverse(llvm::seq(std::ssize(targets)))) {
    const CpuTarget &target = *targets[cpu];
    const auto *base = llvm::find_if(targets, [&](const CpuTarget *other) {
      return canShareCode(op, target, *other);
    });
    if (base - targets.begin() > cpu && base != targets.end()) {
      for (plan::EntryAttr entry : byCpu[base - targets.begin()])
        byCpu[cpu].push_back(plan::EntryAttr::get(
            context, cpu, entry.getFunction(), entry.getTasks(),
            entry.getCycles(), entry.getFlops(), entry.getBytes(),
            entry.getUnless()));
      continue;
    }
    byCpu[cpu].push_back(emitEntry(module, op, target, cpu));
    if (std::optional<plan::Unbroadcast> plain = plan::unbroadcast(op))
      byCpu[cpu].push_back(
          emitEntry(module, *plain->kernel, target, cpu,
                    graph::SizeAttr::get(context, plain->mismatch)));
  }
  SmallVector<Attribute> entries;
  for (ArrayRef<plan::EntryAttr> own : byCpu)
    llvm::append_range(entries, own);
  op.setEntriesAttr(ArrayAttr::get(context, entries));
  return std::move(module.op);
}

/// LLVM takes a few milliseconds to start on a module, so small kernels share
/// one. The largest come first, so that no thread is left with one at the end.
static void addModules(ModuleOp plan,
                       MutableArrayRef<OwningOpRef<ModuleOp>> kernels) {
  constexpr size_t enoughOps = 1500;
  std::vector<std::pair<size_t, ModuleOp>> bySize;
  for (OwningOpRef<ModuleOp> &kernel : kernels) {
    size_t ops = 0;
    kernel->walk([&](Operation *) { ++ops; });
    bySize.emplace_back(ops, *kernel);
  }
  std::ranges::stable_sort(bySize, std::greater(),
                           [](const auto &pair) { return pair.first; });

  auto b = OpBuilder::atBlockEnd(plan.getBody());
  ModuleOp shared;
  size_t sharedOps = enoughOps;
  for (auto [ops, kernel] : bySize) {
    if (sharedOps >= enoughOps) {
      shared = ModuleOp::create(b, kernel.getLoc());
      sharedOps = 0;
    }
    sharedOps += ops;
    // Declarations and constants of one name are equal.
    for (Operation &op : llvm::make_early_inc_range(kernel))
      if (!shared.lookupSymbol(SymbolTable::getSymbolName(&op)))
        op.moveBefore(shared.getBody(), shared.getBody()->end());
  }
}

static void emitKernels(ModuleOp plan, func::FuncOp model,
                        ArrayRef<const CpuTarget *> targets) {
  llvm::StringMap<int64_t> symbols = symbolPositions(model);
  auto ops = llvm::to_vector(plan.getOps<plan::KernelOp>());
  std::vector<OwningOpRef<ModuleOp>> modules(ops.size());
  parallelFor(plan.getContext(), 0, ops.size(), [&](size_t index) {
    modules[index] = emitKernel(ops[index], targets, symbols);
  });
  addModules(plan, modules);
}

namespace {
struct EmitKernels : PassWrapper<EmitKernels, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitKernels)
  explicit EmitKernels(ArrayRef<const CpuTarget *> targets)
      : targets(targets) {}

  StringRef getArgument() const override { return "emit-cpu"; }
  StringRef getDescription() const override {
    return "Generate the CPU's kernels of a plan";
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
    emitKernels(module, model, targets);
  }

  SmallVector<const CpuTarget *> targets;
};
} // namespace

std::unique_ptr<Pass> createEmitKernels(ArrayRef<const CpuTarget *> targets) {
  return std::make_unique<EmitKernels>(targets);
}

} // namespace onnxc::cpu
