#include "lib/Artifact/StepTable.h"

#include "lib/Runtime/StepTable.h"
#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "mlir/IR/BuiltinOps.h"
#include "targets/Common/Emitter.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

StepTable::StepTable(ConstantData &data, SizeTable &sizes,
                     const SlotTable &slots, func::FuncOp model)
    : data(data), sizes(sizes), slots(slots), model(model),
      kernels(model->getParentOfType<ModuleOp>().getOps<plan::KernelOp>()) {
  for (auto [number, kernel] : llvm::enumerate(kernels))
    kernelNumbers[kernel.getName()] = number;
}

//===--- Kernels ----------------------------------------------------------===//

Datum StepTable::kernel(plan::EntryAttr entry, plan::EntryAttr fastPath) {
  return data.record(
      "onnxc_kernel",
      {{"function", data.function(entry.getFunction())},
       {"tasks", sizes(entry.getTasks())},
       {"cycles", sizes(entry.getCycles())},
       {"flops", sizes(entry.getFlops())},
       {"bytes", sizes(entry.getBytes())},
       {"fast_path", fastPath ? data.add(kernel(fastPath)) : Address()},
       {"mismatch", sizes(fastPath ? fastPath.getUnless().getValue() : 0)}});
}

Address StepTable::kernelsFor(int64_t cpu) {
  return data.array(kernels, [&](plan::KernelOp op) {
    plan::EntryAttr general, fastPath;
    for (auto entry : op.getEntriesAttr().getAsRange<plan::EntryAttr>())
      if (entry.getCpu() == cpu)
        (entry.getUnless() ? fastPath : general) = entry;
    return kernel(general, fastPath);
  });
}

//===--- Operands ---------------------------------------------------------===//

namespace {
/// The fields of an `onnxc_operand`.
struct Operand {
  onnxc_storage storage = ONNXC_IN_NOTHING;
  onnxc_device device = ONNXC_CPU;
  uint64_t index = 0;
  SlotTable::Offset start = {};
  int64_t bytes = 0;
  Size offset = 0;

  Datum write(ConstantData &data, SizeTable &sizes) const {
    return data.record("onnxc_operand", {{"storage", storage},
                                         {"device", device},
                                         {"index", index},
                                         {"slot", start.slot},
                                         {"start", start.start},
                                         {"bytes", bytes},
                                         {"offset", sizes(offset)}});
  }
};
} // namespace

static onnxc_device runtimeDeviceOf(Value buffer) {
  return plan::memoryOf(buffer) ? ONNXC_CUDA : ONNXC_CPU;
}

Datum StepTable::operand(Value buffer, const Size &offset) {
  Operand result{.device = runtimeDeviceOf(buffer),
                 .offset = offset *
                           byteWidth(plan::tensorIn(buffer).getElementType())};
  auto alloc = buffer.getDefiningOp<plan::AllocOp>();
  if (auto port = dyn_cast<BlockArgument>(buffer)) {
    result.storage = ONNXC_IN_PORT;
    result.index = port.getArgNumber();
  } else if (auto weight = buffer.getDefiningOp<plan::WeightOp>()) {
    result.storage = ONNXC_IN_WEIGHTS;
    result.start.start = static_cast<int64_t>(weight.getOffset().value_or(0));
    result.bytes = plan::footprint(weight).constantTerm();
  } else if (std::optional<uint64_t> block = alloc.getBlock()) {
    result.storage = ONNXC_IN_BLOCK;
    result.index = *block;
  } else {
    result.storage = alloc.getPort() ? ONNXC_IN_PORT_OR_ARENA : ONNXC_IN_ARENA;
    result.index = alloc.getPort().value_or(slots.partSlotOf(alloc));
    result.start = slots.offsetOf(alloc);
  }
  return result.write(data, sizes);
}

Datum StepTable::workspace(plan::WorkspaceOp workspace) {
  Operand result;
  if (workspace && dependsOnData(workspace.getBytes()))
    result.storage = ONNXC_IN_BLOCK;
  else if (workspace)
    result = {.storage = ONNXC_IN_ARENA, .start = slots.offsetOf(workspace)};
  return result.write(data, sizes);
}

//===--- Steps ------------------------------------------------------------===//

static Datum taggedStep(const ConstantData &data, onnxc_step_kind kind,
                        StringRef type, ArrayRef<ConstantData::Field> fields) {
  return data.record("onnxc_step",
                     {{"kind", kind}, {"as", data.record(type, fields)}});
}

Datum StepTable::step(plan::LaunchOp op) {
  plan::WorkspaceOp scratch = op.getWorkspaceOp();
  Address operands =
      data.array(llvm::zip(op.getBuffers(), op.getOffsets()), [&](auto pair) {
        return operand(std::get<0>(pair), std::get<1>(pair));
      });
  return taggedStep(
      data, ONNXC_STEP_LAUNCH, "onnxc_launch_step",
      {{"launch", launchCount++},
       {"kernel", kernelNumbers.lookup(op.getKernel())},
       {"operand_count", op.getOffsets().size()},
       {"is_batched", op.getBatched()},
       {"operands", operands},
       {"workspace", workspace(scratch)},
       {"workspace_bytes", sizes(scratch ? scratch.getBytes() : 0)}});
}

Datum StepTable::step(plan::DispatchOp op) {
  Address operands =
      data.array(llvm::zip(op.getBuffers(), op.getOffsets()), [&](auto pair) {
        return operand(std::get<0>(pair), std::get<1>(pair));
      });
  return taggedStep(
      data, ONNXC_STEP_DISPATCH, "onnxc_dispatch_step",
      {{"launch", op.getAlternative() ? launchCount - 1 : launchCount++},
       {"kernel", op.getKernel()},
       {"operand_count", op.getBuffers().size()},
       {"size_count", op.getSizes().size()},
       {"operands", operands},
       {"sizes", sizes.list(op.getSizes())},
       {"blocks", sizes(op.getBlocks())}});
}

Datum StepTable::step(plan::TransferOp op) {
  return taggedStep(
      data, ONNXC_STEP_TRANSFER, "onnxc_transfer_step",
      {{"launch", launchCount++},
       {"operands", data.array({operand(op.getFrom()), operand(op.getTo())})},
       {"bytes", sizes(plan::tensorIn(op.getFrom()).getNumBytes())}});
}

Datum StepTable::step(plan::CallOp op) {
  std::vector<Datum> tensors;
  int64_t totalRank = 0;
  for (auto [buffer, offset, type] :
       llvm::zip(op.getBuffers(), op.getOffsets(),
                 op.getTypes().getAsValueRange<TypeAttr>())) {
    auto tensor = cast<TensorType>(type);
    totalRank += tensor.getRank();
    tensors.push_back(
        data.record("onnxc_tensor_operand",
                    {{"data", operand(buffer, offset)},
                     {"type", ElementType::find(tensor.getElementType())->code},
                     {"rank", tensor.getRank()},
                     {"shape", sizes.list(tensor.getShape())}}));
  }
  std::optional<StringRef> custom = op.getFunction();
  return taggedStep(
      data, ONNXC_STEP_CALL, "onnxc_call_step",
      {{"launch", launchCount++},
       {"tensor_count", tensors.size()},
       {"parameter_count", op.getParameters().size()},
       {"total_rank", totalRank},
       {"routine", data.function("onnxc_routine_" + op.getRoutine())},
       {"function", custom ? data.function(*custom) : Address()},
       {"tensors", data.array(tensors)},
       {"parameters", sizes.list(op.getParameters())}});
}

Datum StepTable::step(plan::BranchOp op) {
  return taggedStep(data, ONNXC_STEP_BRANCH, "onnxc_branch_step",
                    {{"condition", operand(op.getCondition(), op.getOffset())},
                     {"if_true", stepsOf(op.getThenBranch().front())},
                     {"if_false", stepsOf(op.getElseBranch().front())}});
}

Datum StepTable::step(plan::LoopOp op) {
  Value condition = op.getCondition();
  return taggedStep(
      data, ONNXC_STEP_LOOP, "onnxc_loop_step",
      {{"condition", condition ? data.add(operand(condition)) : Address()},
       {"index", sizes.symbol(op.getIndex())},
       {"limit", sizes(op.getLimit())},
       {"body", stepsOf(op.getBody().front())}});
}

Datum StepTable::step(plan::ReserveOp op) {
  auto alloc = op.getBuffer().getDefiningOp<plan::AllocOp>();
  return taggedStep(data, ONNXC_STEP_RESERVE, "onnxc_reserve_step",
                    {{"device", runtimeDeviceOf(alloc)},
                     {"block", alloc.getBlock().value_or(0)},
                     {"keeps_content", op.getKeeping()},
                     {"bytes", sizes(plan::footprint(alloc))}});
}

Datum StepTable::step(plan::BindOp op) {
  return taggedStep(data, ONNXC_STEP_BIND, "onnxc_bind_step",
                    {{"symbol", sizes.symbol(op.getSymbol())},
                     {"value", operand(op.getBuffer(), op.getOffset())}});
}

Datum StepTable::step(graph::AssignOp op) {
  return taggedStep(data, ONNXC_STEP_ASSIGN, "onnxc_assign_step",
                    {{"symbol", sizes.symbol(op.getSymbol())},
                     {"value", sizes(op.getValue())}});
}

Datum StepTable::step(graph::RequireOp op) {
  SmallVector<StringRef> nodes = nodeNames(op.getLoc());
  std::string message = Emitter::rejectionFormat(
      nodes.empty() ? "" : nodes.front(), op.getMessage());
  graph::Relation relation = op.getRelation();
  return taggedStep(
      data, ONNXC_STEP_REQUIRE, "onnxc_require_step",
      {{"relation", relation == graph::Relation::Equal    ? ONNXC_EQUAL
                    : relation == graph::Relation::AtMost ? ONNXC_AT_MOST
                                                          : ONNXC_EQUAL_OR_ONE},
       {"lhs", sizes(op.getLhs())},
       {"rhs", sizes(op.getRhs())},
       {"message", data.string(message)}});
}

std::optional<Datum> StepTable::limitStep(Value buffer) {
  TensorType tensor = plan::tensorIn(buffer);
  if (tensor.getNumElements().bounds().hi <= maxElements)
    return std::nullopt;
  SmallVector<StringRef> nodes = nodeNames(buffer.getLoc());
  return taggedStep(data, ONNXC_STEP_LIMIT, "onnxc_limit_step",
                    {{"rank", tensor.getRank()},
                     {"shape", sizes.list(tensor.getShape())},
                     {"most_elements", static_cast<int64_t>(maxElements)},
                     {"node", data.string(nodes.empty() ? "" : nodes.back())}});
}

//===--- Lists of steps ---------------------------------------------------===//

Datum StepTable::list(ArrayRef<Datum> steps) {
  return data.record("onnxc_steps",
                     {{"first", data.array(steps)}, {"count", steps.size()}});
}

Datum StepTable::stepsOf(Block &block) {
  std::vector<Datum> steps;
  for (Operation &op : block) {
    if (plan::isDoneAhead(&op))
      continue;
    if (auto reserve = dyn_cast<plan::ReserveOp>(op))
      if (std::optional<Datum> limit = limitStep(reserve.getBuffer()))
        steps.push_back(*limit);
    TypeSwitch<Operation *>(&op)
        .Case<plan::LaunchOp, plan::DispatchOp, plan::TransferOp, plan::CallOp,
              plan::BranchOp, plan::LoopOp, plan::ReserveOp, plan::BindOp,
              graph::AssignOp, graph::RequireOp>(
            [&](auto known) { steps.push_back(step(known)); });
  }
  return list(steps);
}

Datum StepTable::sizeSteps() {
  std::vector<Datum> steps;
  DenseSet<Attribute> assigned;
  model.walk([&](graph::AssignOp op) {
    if (plan::isDoneAhead(op) && assigned.insert(op.getSymbolAttr()).second)
      steps.push_back(step(op));
  });
  model.walk([&](plan::PieceOp op) {
    steps.push_back(taggedStep(data, ONNXC_STEP_ASSIGN, "onnxc_assign_step",
                               {{"symbol", sizes.symbol(op.getSymbol())},
                                {"value", sizes(op.getUnits())}}));
  });
  for (auto check : model.getOps<graph::RequireOp>())
    if (plan::isDoneAhead(check))
      steps.push_back(step(check));

  DenseSet<Type> limited;
  for (Operation *launch : plan::launchesIn(model))
    for (Value buffer : isa<plan::CallOp>(launch)
                            ? launch->getOperands()
                            : plan::buffersOf(launch).take_back(1))
      if (!plan::isDynamic(buffer) && limited.insert(buffer.getType()).second)
        if (std::optional<Datum> limit = limitStep(buffer))
          steps.push_back(*limit);
  return list(steps);
}

} // namespace onnxc
