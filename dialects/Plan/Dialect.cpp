#include "dialects/Plan/Ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/Plan/Dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Plan/Types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Plan/Attrs.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/Plan/Ops.cpp.inc"

namespace onnxc::plan {

void PlanDialect::initialize() {
  addTypes<BufferType, WorkspaceType>();
  addAttributes<DeviceAttr, StrategyAttr, PanelsAttr, LayoutAttr, PackingAttr,
                EntryAttr, StateAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Plan/Ops.cpp.inc"
      >();
}

Size footprint(Value buffer) {
  Size bytes = tensorIn(buffer).getNumBytes();
  if (auto alloc = buffer.getDefiningOp<AllocOp>())
    if (std::optional<ArrayRef<Size>> parts = alloc.getParts())
      bytes = max(bytes, product(*parts));
  return ceilDiv(bytes, bufferAlignment) * bufferAlignment;
}

SmallVector<Operation *> launchesIn(Operation *model) {
  return llvm::filter_to_vector(tensorOpsIn(model), isLaunch);
}

WorkspaceOp LaunchOp::getWorkspaceOp() {
  Value workspace = getWorkspace();
  return workspace ? workspace.getDefiningOp<WorkspaceOp>() : nullptr;
}

LaunchOp WorkspaceOp::getLaunch() {
  return cast<LaunchOp>(*getResult().user_begin());
}

Value PlaceOp::getWhole() {
  return (*this)->getParentOp()->getResult(
      getResult().use_begin()->getOperandNumber());
}

PlaceOp findPlace(Value whole) {
  auto loop = whole.getDefiningOp<graph::LoopOp>();
  if (!loop)
    return nullptr;
  return loop.getBody()
      .front()
      .getTerminator()
      ->getOperand(cast<OpResult>(whole).getResultNumber())
      .getDefiningOp<PlaceOp>();
}

void setDevice(Operation *op, DeviceAttr device) {
  if (device)
    op->setDiscardableAttr(deviceAttr, device);
  else
    op->removeDiscardableAttr(deviceAttr);
}

std::optional<DeviceAttr> deviceThatWrites(Value root) {
  Operation *producer = root.getDefiningOp();
  if (!producer)
    producer = dyn_cast<graph::LoopOp>(root.getParentBlock()->getParentOp());
  if (!producer || isa<graph::ConstantOp, StateReadOp>(producer))
    return std::nullopt;
  return deviceOf(producer);
}

DenseI64ArrayAttr resultOrderOf(Operation *op) {
  if (auto group = dyn_cast_or_null<GroupOp>(op))
    return group.getOrderAttr();
  if (auto copy = dyn_cast_or_null<CopyOp>(op))
    return copy.getOrderAttr();
  if (isa_and_nonnull<graph::ConcatOp, PlaceOp>(op))
    return cast_or_null<DenseI64ArrayAttr>(op->getDiscardableAttr(orderAttr));
  return nullptr;
}

void setResultOrder(Operation *op, ArrayRef<int64_t> order) {
  if (auto group = dyn_cast<GroupOp>(op))
    group.setOrder(order);
  else if (auto copy = dyn_cast<CopyOp>(op))
    copy.setOrder(order);
  else
    op->setDiscardableAttr(orderAttr,
                           DenseI64ArrayAttr::get(op->getContext(), order));
}

Type storedTypeOf(Operation *op) {
  auto stored = op ? op->getAttrOfType<TypeAttr>(storedAttr) : nullptr;
  return stored ? stored.getValue() : nullptr;
}

std::optional<Size> symbolDefinedBy(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Size>>(op)
      .Case<BindOp, PieceOp, graph::AssignOp>(
          [](auto step) { return step.getSymbol(); })
      .Case([](LoopOp loop) { return loop.getIndex(); })
      .Default([](Operation *) { return std::nullopt; });
}

bool usesHeap(CallOp call) {
  return !llvm::is_contained<StringRef>(
      {loadRoutine, rowsRoutine, "determinant", "draw", "positions_of_set",
       "sort", "suppress", "constrain", "advance_beams", "finish_beams",
       "enter_loop", "collect", "leave_loop"},
      call.getRoutine());
}

/// A check in a branch or a loop holds only if that runs.
bool isDoneAhead(Operation *op) {
  if (auto assign = dyn_cast<graph::AssignOp>(op))
    return !dependsOnData(assign.getSymbol());
  if (isa<PieceOp>(op))
    return true;
  auto check = dyn_cast<graph::RequireOp>(op);
  return check &&
         !isa<graph::IfOp, graph::LoopOp, BranchOp, LoopOp>(
             check->getParentOp()) &&
         !dependsOnData({check.getLhs(), check.getRhs()});
}

bool isAnchor(Operation &op) {
  return belongsTo<graph::Heavy>(&op) || belongsTo<graph::Serial>(&op) ||
         isa<graph::ReduceOp>(op);
}

Operation *findAnchor(Region &body) {
  auto anchor = llvm::find_if(body.front(), isAnchor);
  return anchor == body.front().end() ? nullptr : &*anchor;
}

StrategyAttr strategyOf(Operation *op) {
  return op ? op->getAttrOfType<StrategyAttr>(strategyAttr) : nullptr;
}

} // namespace onnxc::plan
