// Emits a plan as the kernels and the two functions of lib/Runtime/Program.h.

#include "dialects/Plan/Signature.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/CPU/Kernel.h"
#include "targets/CPU/Strategies/Strategies.h"

namespace onnxc::cpu {

namespace {

class ProgramEmitter {
public:
  ProgramEmitter(ModuleOp module, func::FuncOp model, const CpuTarget &target)
      : model(model), signature(model), target(target),
        program(module, llvm::to_vector(llvm::map_range(
                            signature.dims, [](const Size &dim) {
                              return dim.asSymbol()->name;
                            }))) {}

  void emitKernel(plan::KernelOp op);
  /// Returns the number of slots that it fills.
  int64_t emitMeasure();
  void emitRun();

private:
  func::FuncOp model;
  plan::Signature signature;
  const CpuTarget &target;
  Program program;

  struct Emitted {
    LLVM::LLVMFuncOp function;
    Work work;
  };
  llvm::StringMap<Emitted> kernels;
  /// Each buffer's offset in the arena, or the slot that has it.
  DenseMap<Value, int64_t> fixedOffsets, offsetSlots;
};

} // namespace

void ProgramEmitter::emitKernel(plan::KernelOp op) {
  Kernel kernel(program, op, target.machine);
  Operation *anchor = plan::findAnchor(op.getBody());
  const auto *strategy =
      static_cast<const CpuStrategy *>(target.strategyOf(anchor));
  Work work = strategy ? strategy->emit(kernel, anchor) : emitLoops(kernel);
  kernel.finish();
  // A result with no elements has no tasks, however they are counted.
  work.tasks *= min(typeOf(op.getYielded()).getNumElements(), 1);
  kernels[op.getName()] = {kernel.function, work};
}

static void emitCheck(Function &f, graph::RequireOp check) {
  Int lhs = f(check.getLhs()), rhs = f(check.getRhs());
  Int fails = check.getRelation() == graph::Relation::AtMost
                  ? lhs > rhs
                  : unequal(lhs, rhs);
  if (check.getRelation() == graph::Relation::Broadcasts)
    fails = fails & unequal(lhs, 1);
  SmallVector<StringRef> nodes = nodeNames(check.getLoc());
  f.when(fails, [&] {
    f.reject(nodes.empty() ? "" : nodes.front(), check.getMessage(), lhs, rhs);
  });
}

/// Multiplies in floating point, where a size cannot wrap to a small one.
static void emitSizeCheck(Function &f, Value buffer) {
  Size count = plan::tensorIn(buffer).getNumElements();
  if (count.bounds().hi <= maxElements)
    return;
  Type real = f.getF64Type();
  Value total = f.real(real, 1);
  for (const Size &size : plan::tensorIn(buffer).getShape())
    total =
        f.make<arith::MulFOp>(total, f.make<arith::SIToFPOp>(real, f(size)));
  Value isAbsurd = f.make<arith::CmpFOp>(arith::CmpFPredicate::OGT,
                                         f.make<math::AbsFOp>(total),
                                         f.real(real, maxElements));
  SmallVector<StringRef> nodes = nodeNames(buffer.getLoc());
  f.when(isAbsurd, [&] {
    f.reject(nodes.empty() ? "" : nodes.back(), "its result is too large", f(0),
             f(0));
  });
}

int64_t ProgramEmitter::emitMeasure() {
  Function f(program, "onnxc_program_measure", "ppp");
  for (auto check : model.getOps<graph::RequireOp>())
    emitCheck(f, check);
  DenseSet<Type> checked;
  for (plan::LaunchOp launch : plan::launchesIn(model))
    if (checked.insert(launch.getOutput().getType()).second)
      emitSizeCheck(f, launch.getOutput());

  // The arena's size comes first, and is known last.
  SmallVector<Int> slots{f(0), f(target.workspaceOf(program.module))};
  for (const plan::Port &output : signature.outputs)
    for (const Size &size : output.type.getShape())
      slots.push_back(f(size));

  DenseMap<Value, Int> ends;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    Int offset = f(0);
    for (Value below : alloc.getBelow())
      offset = max(offset, ends[below]);
    if (std::optional<int64_t> fixed = offset.known()) {
      fixedOffsets[alloc] = *fixed;
    } else {
      offsetSlots[alloc] = std::ssize(slots);
      slots.push_back(offset);
    }
    ends[alloc] = offset + plan::footprint(alloc);
    slots.front() = max(slots.front(), ends[alloc]);
  }

  for (auto [position, value] : llvm::enumerate(slots))
    f.store(value, f.pointer(f.argument(2), f.getI64Type()) + position);
  f.finish();
  return std::ssize(slots);
}

void ProgramEmitter::emitRun() {
  Function f(program, "onnxc_program_run", "pppppp");
  Ptr slots = f.pointer(f.argument(2), f.getI64Type());
  Ptr ports = f.pointer(f.argument(3), f.pointerType());
  Ptr arena = f.pointer(f.argument(4), f.getI8Type());
  Ptr weights = f.pointer(f.argument(5), f.getI8Type());
  auto addressOf = [&](Value buffer) -> Ptr {
    if (auto port = dyn_cast<BlockArgument>(buffer))
      return f.pointer(f.load(f.pointerType(), ports + port.getArgNumber()),
                       f.getI8Type());
    if (auto weight = buffer.getDefiningOp<plan::WeightOp>())
      return weights + weight.getOffset().value_or(0);
    if (fixedOffsets.contains(buffer))
      return arena + fixedOffsets[buffer];
    return arena + f.wrap(f.load(f.getI64Type(), slots + offsetSlots[buffer]));
  };

  unsigned mostBuffers = 1;
  for (plan::LaunchOp launch : plan::launchesIn(model))
    mostBuffers = std::max(mostBuffers, launch.getNumOperands());
  Ptr buffers = f.stackArray(f.pointerType(), mostBuffers);

  int64_t launches = 0;
  auto emitLaunch = [&](plan::LaunchOp launch) {
    for (auto [i, buffer, offset] :
         llvm::enumerate(launch.getOperands(), launch.getOffsets())) {
      Size bytes = offset * byteWidth(plan::tensorIn(buffer).getElementType());
      f.store((addressOf(buffer) + bytes).address, buffers + i);
    }
    const Emitted &kernel = kernels[launch.getKernel()];
    f.callRuntime("launch",
                  {f(launches++), LLVM::AddressOfOp::create(f, kernel.function),
                   buffers.address, f(kernel.work.tasks),
                   f(kernel.work.cycles)});
  };

  // The checks in a branch hold only if it is taken, so they are made here.
  auto emitBlock = [&](auto &self, Block &block) -> void {
    for (Operation &op : block) {
      if (auto launch = dyn_cast<plan::LaunchOp>(op))
        emitLaunch(launch);
      if (auto check = dyn_cast<graph::RequireOp>(op);
          check && &block != &model.front())
        emitCheck(f, check);
      if (auto branch = dyn_cast<plan::BranchOp>(op)) {
        Value byte = f.load(f.getI8Type(), addressOf(branch.getCondition()) +
                                               branch.getOffset());
        Int flag = f.wrap(f.make<arith::ExtUIOp>(f.getI64Type(), byte));
        f.when(unequal(flag, 0),
               [&] { self(self, branch.getThenBranch().front()); });
        f.when(equal(flag, 0),
               [&] { self(self, branch.getElseBranch().front()); });
      }
    }
  };
  emitBlock(emitBlock, model.front());
  f.finish();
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
    auto kernels = llvm::to_vector(module.getOps<plan::KernelOp>());
    ProgramEmitter emitter(module, model, target);
    for (plan::KernelOp kernel : kernels)
      emitter.emitKernel(kernel);
    int64_t slots = emitter.emitMeasure();
    module->setAttr(slotCountAttr, Builder(module).getI64IntegerAttr(slots));
    emitter.emitRun();

    model.erase();
    for (plan::KernelOp kernel : kernels)
      kernel.erase();
  }

  const CpuTarget &target;
};
} // namespace

std::unique_ptr<Pass> createEmitProgram(const CpuTarget &target) {
  return std::make_unique<EmitProgram>(target);
}

} // namespace onnxc::cpu
