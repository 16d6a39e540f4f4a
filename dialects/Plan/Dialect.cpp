#include "dialects/Plan/Ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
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
  addTypes<BufferType>();
  addAttributes<StrategyAttr, PanelsAttr, LayoutAttr, PackingAttr>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Plan/Ops.cpp.inc"
      >();
}

BufferType roomOf(Value root) {
  TypeAttr room;
  if (Operation *maker = root.getDefiningOp())
    room = maker->getAttrOfType<TypeAttr>(roomAttr);
  else if (nextValueOf(root))
    room = cast<FunctionOpInterface>(root.getParentBlock()->getParentOp())
               .getArgAttrOfType<TypeAttr>(
                   cast<BlockArgument>(root).getArgNumber(), roomAttr);
  return room ? cast<BufferType>(room.getValue()) : nullptr;
}

Size footprint(Value buffer) {
  return ceilDiv(tensorIn(buffer).getNumBytes(), bufferAlignment) *
         bufferAlignment;
}

SmallVector<Operation *> launchesIn(Operation *model) {
  return llvm::filter_to_vector(tensorOpsIn(model), isLaunch);
}

std::optional<bool> isWrittenOnGpu(Value root) {
  Operation *maker = root.getDefiningOp();
  if (!maker)
    maker = dyn_cast<graph::LoopOp>(root.getParentBlock()->getParentOp());
  return !maker || isa<graph::ConstantOp>(maker)
             ? std::nullopt
             : std::optional(isOnGpu(maker));
}

bool usesHeap(CallOp call) {
  return !llvm::is_contained<StringRef>(
      {loadRoutine, rowsRoutine, "determinant", "draw", "sort", "suppress",
       "enter_loop", "collect", "leave_loop"},
      call.getRoutine());
}

/// A check in a branch or a loop holds only if that runs.
bool isDoneAhead(Operation *op) {
  if (auto assign = dyn_cast<graph::AssignOp>(op))
    return !dependsOnData(assign.getSymbol());
  auto check = dyn_cast<graph::RequireOp>(op);
  return check &&
         !isa<graph::IfOp, graph::LoopOp, BranchOp, LoopOp>(
             check->getParentOp()) &&
         !dependsOnData({check.getLhs(), check.getRhs()});
}

static bool isAnchor(Operation &op) {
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

static LogicalResult verifyBody(Operation *op) {
  Block &body = op->getRegion(0).front();
  if (body.empty() || !isa<YieldOp>(body.back()))
    return op->emitOpError("should end in plan.yield");
  if (llvm::count_if(body, isAnchor) > 1)
    return op->emitOpError("has more than one heavy op or reduction");
  for (Operation &inner : body)
    if (belongsTo<graph::View>(&inner) ||
        isa<graph::ConcatOp, graph::ConstantOp>(inner))
      return op->emitOpError("cannot hold ") << inner.getName();
  return success();
}

LogicalResult GroupOp::verify() {
  if (!llvm::equal(getBody().getArgumentTypes(), getInputs().getTypes()))
    return emitOpError("should have a body that takes its inputs");
  return verifyBody(*this);
}

LogicalResult KernelOp::verify() {
  if (getLayouts().size() != getBody().getNumArguments() + 1)
    return emitOpError("should have a layout for each argument and the result");
  return verifyBody(*this);
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("names no kernel");
  size_t count = kernel.getLayouts().size();
  if (getNumOperands() != count || getOffsets().size() != count)
    return emitOpError("should have ") << count << " buffers and offsets";
  return success();
}

} // namespace onnxc::plan
