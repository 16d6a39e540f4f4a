#include "targets/CPU/Steps.h"
#include "lib/Support/ElementType.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc::cpu {

namespace {

/// What the functions of a run share.
struct Steps {
  Program &program;
  const llvm::StringMap<EmittedKernel> &kernels;
  const ArenaOffsets &offsets;
  int64_t launchCount = 0, partCount = 0;
};

/// Some steps of a run, as a function with the arguments of
/// `onnxc_program_run`.
class Part : Function {
public:
  Part(Steps &all, StringRef name, ArrayRef<Operation *> steps);

private:
  void callPart(ArrayRef<Operation *> steps);
  Ptr inArena(Operation *tenant, bool gpu);
  Ptr amongWeights(plan::WeightOp weight, bool gpu);
  Ptr addressOf(Value buffer, const Size &offset);
  Ptr words(int64_t count) { return stackArray(getI64Type(), count); }

  void emit(plan::LaunchOp op);
  void emit(plan::DispatchOp op);
  void emit(plan::TransferOp op);
  void emit(plan::CallOp op);
  void emit(plan::BranchOp op);
  void emit(plan::LoopOp op);
  void emit(plan::ReserveOp op);
  void emit(plan::BindOp op);
  void emit(graph::AssignOp op) {
    setSymbol(op.getSymbol(), (*this)(op.getValue()));
  }
  void emit(graph::RequireOp op) { emitCheck(*this, op); }

  Steps &all;
  /// Where a launch lists its buffers, and on the GPU its symbols.
  Ptr buffers;
};

} // namespace

static SmallVector<Operation *> stepsOf(Block &block) {
  SmallVector<Operation *> steps;
  for (Operation &op : block)
    if (!plan::isDoneAhead(&op) &&
        !isa<plan::AllocOp, plan::WeightOp, plan::WorkspaceOp, func::ReturnOp>(
            op))
      steps.push_back(&op);
  return steps;
}

Part::Part(Steps &all, StringRef name, ArrayRef<Operation *> steps)
    : Function(all.program, name.str() + all.program.suffix, "pppppppp"),
      all(all) {
  for (size_t stride = llvm::divideCeil(steps.size(), maxStepsInFunction);
       stride > 1 && !steps.empty();) {
    size_t length =
        std::min(std::max(stride, maxStepsInFunction), steps.size());
    callPart(steps.take_front(length));
    steps = steps.drop_front(length);
  }

  int64_t mostBuffers = 1;
  for (Operation *step : steps) {
    auto dispatch = dyn_cast<plan::DispatchOp>(step);
    mostBuffers = std::max(
        mostBuffers, step->getNumOperands() +
                         (dispatch ? std::ssize(dispatch.getSymbols()) : 0));
  }
  buffers = stackArray(pointerType(), mostBuffers);
  for (Operation *step : steps) {
    TypeSwitch<Operation *>(step)
        .Case<plan::LaunchOp, plan::DispatchOp, plan::TransferOp, plan::CallOp,
              plan::BranchOp, plan::LoopOp, plan::ReserveOp, plan::BindOp,
              graph::AssignOp, graph::RequireOp>([&](auto op) { emit(op); });
    if (isa<plan::BranchOp, plan::LoopOp, plan::BindOp, graph::AssignOp>(step))
      forgetSizes();
  }
  finish();
}

void Part::callPart(ArrayRef<Operation *> steps) {
  Part part(all, formatv("steps{0}", all.partCount++).str(), steps);
  LLVM::CallOp::create(*this, part.function, function.getArguments());
}

Ptr Part::inArena(Operation *tenant, bool gpu) {
  Ptr arena = pointer(argument(gpu ? 6 : 4), getI8Type()),
      slots = pointer(argument(2), getI64Type());
  if (all.offsets.fixed.contains(tenant))
    return arena + all.offsets.fixed.lookup(tenant);
  return arena +
         wrap(load(getI64Type(), slots + all.offsets.slots.lookup(tenant)));
}

/// Those of the GPU are checked as they are uploaded.
Ptr Part::amongWeights(plan::WeightOp weight, bool gpu) {
  Emitter &e = *this;
  auto offset = static_cast<int64_t>(weight.getOffset().value_or(0));
  if (!gpu)
    callRuntime("use_weights", {e(offset), e(plan::footprint(weight))});
  return pointer(argument(gpu ? 7 : 5), getI8Type()) + offset;
}

Ptr Part::addressOf(Value buffer, const Size &offset) {
  auto bytesAt = [&](Value address) { return pointer(address, getI8Type()); };
  Ptr ports = pointer(argument(3), pointerType());
  Ptr start;
  bool gpu = plan::memoryOf(buffer) != plan::host;
  auto alloc = buffer.getDefiningOp<plan::AllocOp>();
  if (auto port = dyn_cast<BlockArgument>(buffer))
    start = bytesAt(load(pointerType(), ports + port.getArgNumber()));
  else if (auto weight = buffer.getDefiningOp<plan::WeightOp>())
    start = amongWeights(weight, gpu);
  else if (std::optional<uint64_t> block = alloc.getBlock())
    start = bytesAt(callRuntime(gpu ? "gpu_block" : "block",
                                Value((*this)(*block)), pointerType()));
  else if (std::optional<uint64_t> shadowed = alloc.getPort())
    start = bytesAt(callRuntime(
        "port", {(*this)(*shadowed), (*this)(gpu), inArena(alloc, gpu).address},
        pointerType()));
  else
    start = inArena(alloc, gpu);
  return start + offset * byteWidth(plan::tensorIn(buffer).getElementType());
}

void Part::emit(plan::LaunchOp op) {
  Emitter &e = *this;
  for (auto [i, buffer, offset] :
       llvm::enumerate(op.getBuffers(), op.getOffsets()))
    store(addressOf(buffer, offset).address, buffers + i);
  const EmittedKernel &kernel = all.kernels.at(op.getKernel());
  plan::WorkspaceOp workspace = op.getWorkspaceOp();
  Size bytes = workspace ? workspace.getBytes() : 0;
  Value scratch = dependsOnData(bytes)
                      ? callRuntime("workspace", Value(e(bytes)), pointerType())
                  : workspace ? inArena(workspace, /*gpu=*/false).address
                              : LLVM::ZeroOp::create(e, pointerType());
  Value function = LLVM::AddressOfOp::create(e, kernel.function),
        tasks = e(kernel.work.tasks), cycles = e(kernel.work.cycles);
  if (const std::optional<FastPath> &fast = kernel.fastPath) {
    Int applies = equal(e(fast->mismatch), 0);
    function = LLVM::SelectOp::create(
        e, applies, LLVM::AddressOfOp::create(e, fast->function), function);
    tasks = select(applies, e(fast->work.tasks), tasks);
    cycles = select(applies, e(fast->work.cycles), cycles);
  }
  callRuntime("launch",
              {e(all.launchCount++), function, buffers.address, tasks, cycles,
               scratch, e(bytes), e(kernel.flops), e(kernel.bytes)});
}

void Part::emit(plan::DispatchOp op) {
  Emitter &e = *this;
  int64_t count = 0;
  for (auto [buffer, offset] : llvm::zip(op.getBuffers(), op.getOffsets()))
    store(addressOf(buffer, offset).address, buffers + count++);
  for (const Size &symbol : op.getSymbols())
    store(e(symbol), buffers + count++);
  callRuntime("dispatch", {e(all.launchCount++), e(op.getKernel()),
                           buffers.address, e(count), e(op.getBlocks())});
}

void Part::emit(plan::TransferOp op) {
  Emitter &e = *this;
  auto placeOf = [&](Value buffer) {
    auto port = dyn_cast<BlockArgument>(buffer);
    return e(port ? 2 + port.getArgNumber()
                  : plan::memoryOf(buffer) != plan::host);
  };
  callRuntime("transfer",
              {e(all.launchCount++), addressOf(op.getTo(), 0).address,
               placeOf(op.getTo()), addressOf(op.getFrom(), 0).address,
               placeOf(op.getFrom()),
               e(plan::tensorIn(op.getFrom()).getNumBytes())});
}

/// Each `onnxc_tensor` is five words.
void Part::emit(plan::CallOp op) {
  Emitter &e = *this;
  auto list = [&](ArrayRef<Size> sizes) {
    Ptr array = words(std::ssize(sizes));
    for (auto [i, size] : llvm::enumerate(sizes))
      store(e(size), array + i);
    return array.address;
  };
  Ptr tensors = words(int64_t{5} * op.getNumOperands());
  for (auto [i, buffer, offset, type] :
       llvm::enumerate(op.getBuffers(), op.getOffsets(),
                       op.getTypes().getAsValueRange<TypeAttr>())) {
    auto tensor = cast<TensorType>(type);
    Value members[] = {addressOf(buffer, offset).address,
                       list(tensor.getShape()),
                       e(ElementType::find(tensor.getElementType())->code),
                       e(tensor.getRank()), e(tensor.getNumElements())};
    for (auto [k, member] : llvm::enumerate(members))
      store(member, tensors + (5 * i + k));
  }
  auto named = [&](const Twine &name) -> Value {
    return LLVM::AddressOfOp::create(e, all.program.declare(name.str(), "p"));
  };
  std::optional<StringRef> custom = op.getFunction();
  callRuntime("call",
              {e(all.launchCount++), named("onnxc_routine_" + op.getRoutine()),
               tensors.address, list(op.getParameters()),
               custom ? named(customOpPrefix + *custom)
                      : LLVM::ZeroOp::create(e, pointerType())});
}

void Part::emit(plan::BranchOp op) {
  Int flag = wrap(
      callRuntime("flag", addressOf(op.getCondition(), op.getOffset()).address,
                  getI64Type()));
  when(unequal(flag, 0),
       [&] { callPart(stepsOf(op.getThenBranch().front())); });
  when(equal(flag, 0), [&] { callPart(stepsOf(op.getElseBranch().front())); });
}

void Part::emit(plan::LoopOp op) {
  Value flag = op.getCondition() ? addressOf(op.getCondition(), 0).address
                                 : LLVM::ZeroOp::create(*this, pointerType());
  State trips{(*this)(0)};
  repeat(trips, [&] {
    Int index = wrap(trips[0]);
    Int goesOn = (index < op.getLimit()) &
                 unequal(wrap(callRuntime("flag", flag, getI64Type())), 0);
    when(goesOn, [&] {
      setSymbol(op.getIndex(), index);
      callPart(stepsOf(op.getBody().front()));
    });
    trips[0] = index + 1;
    return Value(goesOn);
  });
}

void Part::emit(plan::ReserveOp op) {
  Emitter &e = *this;
  auto alloc = op.getBuffer().getDefiningOp<plan::AllocOp>();
  emitSizeCheck(*this, alloc);
  callRuntime(plan::memoryOf(op.getBuffer()) ? "gpu_reserve" : "reserve",
              {e(alloc.getBlock().value_or(0)), e(plan::footprint(alloc)),
               e(op.getKeeping())});
}

void Part::emit(plan::BindOp op) {
  Value address = addressOf(op.getBuffer(), op.getOffset()).address;
  setSymbol(op.getSymbol(),
            wrap(callRuntime("integer", address, getI64Type())));
}

void emitRun(Program &program, func::FuncOp model,
             const llvm::StringMap<EmittedKernel> &kernels,
             const ArenaOffsets &offsets) {
  Steps all{program, kernels, offsets};
  Part whole(all, runFunction, stepsOf(model.front()));
}

} // namespace onnxc::cpu
