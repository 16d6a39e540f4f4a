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
  LLVM::LLVMFuncOp emitSteps(StringRef name, ArrayRef<Operation *> steps);
  void emitLaunch(Function &f, plan::LaunchOp launch, Ptr buffers);
  Ptr addressOf(Function &f, Value buffer, const Size &offset);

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
  int64_t launchCount = 0, partCount = 0;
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

/// In a function with the arguments of `onnxc_program_run`.
Ptr ProgramEmitter::addressOf(Function &f, Value buffer, const Size &offset) {
  auto bytesAt = [&](Value address) {
    return f.pointer(address, f.getI8Type());
  };
  Ptr slots = f.pointer(f.argument(2), f.getI64Type());
  Ptr ports = f.pointer(f.argument(3), f.pointerType());
  Ptr start = bytesAt(f.argument(4));
  if (auto port = dyn_cast<BlockArgument>(buffer))
    start = bytesAt(f.load(f.pointerType(), ports + port.getArgNumber()));
  else if (auto weight = buffer.getDefiningOp<plan::WeightOp>())
    start = bytesAt(f.argument(5)) + weight.getOffset().value_or(0);
  else if (fixedOffsets.contains(buffer))
    start = start + fixedOffsets[buffer];
  else
    start = start + f.wrap(f.load(f.getI64Type(), slots + offsetSlots[buffer]));
  return start + offset * byteWidth(plan::tensorIn(buffer).getElementType());
}

void ProgramEmitter::emitLaunch(Function &f, plan::LaunchOp launch,
                                Ptr buffers) {
  for (auto [i, buffer, offset] :
       llvm::enumerate(launch.getOperands(), launch.getOffsets()))
    f.store(addressOf(f, buffer, offset).address, buffers + i);
  const Emitted &kernel = kernels[launch.getKernel()];
  f.callRuntime("launch",
                {f(launchCount++),
                 LLVM::AddressOfOp::create(f, kernel.function), buffers.address,
                 f(kernel.work.tasks), f(kernel.work.cycles)});
}

/// The checks in a branch hold only if it is taken, so they are among its
/// steps.
static SmallVector<Operation *> stepsOf(Block &block) {
  SmallVector<Operation *> steps;
  for (Operation &op : block)
    if (isa<plan::LaunchOp, plan::BranchOp>(op) ||
        (isa<graph::RequireOp>(op) && isa<plan::BranchOp>(block.getParentOp())))
      steps.push_back(&op);
  return steps;
}

LLVM::LLVMFuncOp ProgramEmitter::emitSteps(StringRef name,
                                           ArrayRef<Operation *> steps) {
  // LLVM's time grows with the square of a function's length.
  constexpr size_t maxSteps = 64;
  Function f(program, name, "pppppp");
  auto callPart = [&](ArrayRef<Operation *> part) {
    LLVM::CallOp::create(
        f, emitSteps(formatv("steps{0}", partCount++).str(), part),
        f.function.getArguments());
  };
  for (size_t stride = llvm::divideCeil(steps.size(), maxSteps);
       stride > 1 && !steps.empty();) {
    size_t length = std::min(std::max(stride, maxSteps), steps.size());
    callPart(steps.take_front(length));
    steps = steps.drop_front(length);
  }

  unsigned mostBuffers = 1;
  for (Operation *step : steps)
    mostBuffers = std::max(mostBuffers, step->getNumOperands());
  Ptr buffers = f.stackArray(f.pointerType(), mostBuffers);
  for (Operation *step : steps) {
    if (auto launch = dyn_cast<plan::LaunchOp>(step)) {
      emitLaunch(f, launch, buffers);
    } else if (auto branch = dyn_cast<plan::BranchOp>(step)) {
      Value byte = f.load(f.getI8Type(), addressOf(f, branch.getCondition(),
                                                   branch.getOffset()));
      Int flag = f.wrap(f.make<arith::ExtUIOp>(f.getI64Type(), byte));
      f.when(unequal(flag, 0),
             [&] { callPart(stepsOf(branch.getThenBranch().front())); });
      f.when(equal(flag, 0),
             [&] { callPart(stepsOf(branch.getElseBranch().front())); });
    } else {
      emitCheck(f, cast<graph::RequireOp>(step));
    }
  }
  f.finish();
  return f.function;
}

void ProgramEmitter::emitRun() {
  emitSteps("onnxc_program_run", stepsOf(model.front()));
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
