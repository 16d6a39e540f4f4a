// Verifies the plan dialect's types and attributes, and where they stand.

#include "dialects/Graph/Verify.h"
#include "dialects/Plan/Verify.h"

namespace onnxc::plan {

using ErrorEmitter = function_ref<InFlightDiagnostic()>;

// NOLINTBEGIN(performance-unnecessary-value-param): TableGen declares these.
LogicalResult BufferType::verify(ErrorEmitter emitError, graph::StoredShape,
                                 Type elementType, DeviceAttr) {
  if (!elementType.isIntOrFloat())
    return emitError() << "a buffer should hold integers or floats, not "
                       << elementType;
  return success();
}

LogicalResult PanelsAttr::verify(ErrorEmitter emitError, int64_t, int64_t width,
                                 int64_t, bool, int64_t group) {
  if (group < 1)
    return emitError() << "panels should have a group of at least 1, not "
                       << group;
  if (width < 1)
    return emitError() << "panels should have a width of at least 1, not "
                       << width;
  return success();
}

LogicalResult LayoutAttr::verify(ErrorEmitter emitError,
                                 graph::StoredShape strides, PanelsAttr panels,
                                 Type) {
  if (panels &&
      (panels.getAxis() < 0 || panels.getAxis() >= std::ssize(strides)))
    return emitError() << "a layout of rank " << strides.size()
                       << " cannot have panels along axis " << panels.getAxis();
  return success();
}
// NOLINTEND(performance-unnecessary-value-param)

LogicalResult PackingAttr::verify(ErrorEmitter emitError, int64_t,
                                  DenseI64ArrayAttr shape,
                                  DenseI64ArrayAttr strides, int64_t width,
                                  DenseF64ArrayAttr, int64_t group) {
  if (strides.size() != shape.size())
    return emitError() << "a packing of rank " << shape.size()
                       << " should have as many strides, not "
                       << strides.size();
  if (width < 1 || group < 1)
    return emitError()
           << "a packing should have a width and a group of at least 1, not "
           << width << " and " << group;
  return success();
}

static bool isAnyOp(Operation *) { return true; }

static bool isHeavy(Operation *op) { return belongsTo<graph::Heavy>(op); }

static bool writesF32(Operation *op) {
  auto result = isa<GroupOp, CopyOp, graph::ConcatOp>(op)
                    ? dyn_cast<TensorType>(op->getResult(0).getType())
                    : nullptr;
  return result && result.getElementType().isF32();
}

static bool isSymbolTable(Operation *op) {
  return op->hasTrait<OpTrait::SymbolTable>();
}

constexpr AttributeRule opRules[] = {
    {deviceAttr, isAnyOp, "ops", isAttr<DeviceAttr>, "a #plan.device"},
    {strategyAttr, isHeavy, "heavy ops", isAttr<StrategyAttr>,
     "a #plan.strategy"},
    {capacityAttr, isOp<graph::AssignOp>, "graph.assign",
     isAttr<graph::SizeAttr>, "a #graph.size"},
    {orderAttr, isOp<graph::ConcatOp, PlaceOp>, "graph.concat and plan.place",
     isAttr<DenseI64ArrayAttr>, "an array of axes"},
    {storedAttr, writesF32, "groups, copies and concatenations of f32",
     graph::isHalfTypeAttr, "f16 or bf16"},
    {streamsWeightsAttr, isFunction, "functions", isAttr<UnitAttr>, "no value"},
    {lockstepAttr, isFunction, "functions", isAttr<UnitAttr>, "no value"},
    {memoryPlannedAttr, isOp<func::FuncOp>, "func.func", isAttr<UnitAttr>,
     "no value"},
    {sharedBytesAttr, isFunction, "functions", isAttr<IntegerAttr>,
     "an integer"},
    {tensorMapsAttr, isFunction, "functions", isAttr<DenseI64ArrayAttr>,
     "an array of integers"},
    {faultsAttr, isSymbolTable, "modules", isStringArray,
     "an array of strings"},
};

constexpr AttributeRule argumentRules[] = {
    {outputAttr, isFunction, "functions", isAttr<UnitAttr>, "no value"},
    {stateBufferAttr, isFunction, "functions", isAttr<StateAttr>,
     "a #plan.state"},
};

LogicalResult PlanDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  if (failed(verifyAttribute(op, attribute, opRules)))
    return failure();
  if (attribute.getName() == orderAttr)
    return verifyOrder(op, cast<DenseI64ArrayAttr>(attribute.getValue()));
  if (attribute.getName() == memoryPlannedAttr)
    return verifyFinishedPlan(cast<func::FuncOp>(op));
  return success();
}

LogicalResult PlanDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned position,
                                                    NamedAttribute attribute) {
  if (failed(verifyAttribute(op, attribute, argumentRules)))
    return failure();
  if (attribute.getName() == stateBufferAttr)
    return verifyStateBuffer(cast<FunctionOpInterface>(op), position);
  return success();
}

} // namespace onnxc::plan
