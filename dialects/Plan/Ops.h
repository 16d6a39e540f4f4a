// The plan dialect. Plan.td documents its ops.

#pragma once

#include "dialects/Graph/Ops.h"
#include "dialects/Plan/Variant.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace onnxc::plan {
class BufferType;
} // namespace onnxc::plan

#define GET_ATTRDEF_CLASSES
#include "dialects/Plan/Attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Plan/Types.h.inc"

#include "dialects/Plan/Dialect.h.inc"
#define GET_OP_CLASSES
#include "dialects/Plan/Ops.h.inc"

namespace onnxc::plan {

/// On a heavy op: its StrategyAttr.
constexpr StringLiteral strategyAttr =
    PlanDialect::StrategyAttrHelper::getNameStr();
/// On an argument of a planned model: the model writes this buffer.
constexpr StringLiteral outputAttr =
    PlanDialect::OutputAttrHelper::getNameStr();
/// On an argument of a planned model: the StateAttr whose buffer it is. Of two
/// buffers, a run reads the first and writes the second.
constexpr StringLiteral stateBufferAttr =
    PlanDialect::StateBufferAttrHelper::getNameStr();

/// On an op or a kernel: the device that runs it, where its results then lie.
/// On a model: the device that it is planned for.
constexpr StringLiteral deviceAttr =
    PlanDialect::DeviceAttrHelper::getNameStr();
/// On a `graph.assign` in a loop over pieces: the most that its symbol is in
/// any trip. The buffers whose sizes it decides can then lie in the arena.
constexpr StringLiteral capacityAttr =
    PlanDialect::CapacityAttrHelper::getNameStr();
/// On a `graph.concat` or a `plan.place`: the order of its result's axes in
/// memory.
constexpr StringLiteral orderAttr = PlanDialect::OrderAttrHelper::getNameStr();
/// On an op whose result of f32 is stored as a narrower type: that type.
constexpr StringLiteral storedAttr =
    PlanDialect::StoredAttrHelper::getNameStr();
/// On a planned model: its weights stay in their file, and runs read them.
constexpr StringLiteral streamsWeightsAttr =
    PlanDialect::StreamsWeightsAttrHelper::getNameStr();
/// On a planned model: its buffers have a part for each sequence, so sequences
/// of different lengths can go through its steps together.
constexpr StringLiteral lockstepAttr =
    PlanDialect::LockstepAttrHelper::getNameStr();
/// On a planned model: each buffer has its place, and the verifier checks that
/// none overlap.
constexpr StringLiteral memoryPlannedAttr =
    PlanDialect::MemoryPlannedAttrHelper::getNameStr();
/// On an accelerator's emitted kernel: the shared memory of one block.
constexpr StringLiteral sharedBytesAttr =
    PlanDialect::SharedBytesAttrHelper::getNameStr();
/// On such a kernel: five numbers for each of its cuda::TensorMaps.
constexpr StringLiteral tensorMapsAttr =
    PlanDialect::TensorMapsAttrHelper::getNameStr();
/// On the module of those kernels: the messages with which they can fail a run.
constexpr StringLiteral faultsAttr =
    PlanDialect::FaultsAttrHelper::getNameStr();

/// The host is the null device, so a plan for the CPU alone mentions none.
constexpr DeviceAttr host{};
constexpr StringLiteral hostName = "cpu";
inline StringRef nameOf(DeviceAttr device) {
  return device ? device.getLabel() : StringRef(hostName);
}

inline DeviceAttr deviceOf(Operation *op) {
  return cast_or_null<DeviceAttr>(op->getDiscardableAttr(deviceAttr));
}
void setDevice(Operation *op, DeviceAttr device);
/// The device that computes a tensor which is no view. None for an input, a
/// constant or a state that is read.
std::optional<DeviceAttr> deviceThatWrites(Value root);

/// The device in whose memory the kernels of `device` find their buffers.
inline DeviceAttr memoryOf(DeviceAttr device) {
  return device && !device.getHostMemory() ? device : host;
}
/// The device in whose memory a buffer lies.
inline DeviceAttr memoryOf(Value buffer) {
  return cast<BufferType>(buffer.getType()).getDevice();
}

/// The order of the axes in memory that the result of a group, a copy or a
/// concatenation has been given. Null for other ops, and before layouts are
/// assigned.
DenseI64ArrayAttr resultOrderOf(Operation *op);
void setResultOrder(Operation *op, ArrayRef<int64_t> order);

/// The op whose pieces make up a result of a loop; null for other tensors.
PlaceOp findPlace(Value whole);

/// The narrower type in which an op's result is stored. Null if there is none,
/// or no op.
Type storedTypeOf(Operation *op);

/// The routines that read streamed weights: a range of one, and rows of a
/// table.
constexpr StringLiteral loadRoutine = "load", rowsRoutine = "rows";

/// Buffers in the arena and weights start at multiples of a cache line.
constexpr int64_t bufferAlignment = 64;

inline TensorType tensorIn(Value buffer) {
  return cast<BufferType>(buffer.getType()).getTensor();
}

/// The bytes that a buffer takes up, with the padding that aligns the next.
Size footprint(Value buffer);

/// Whether the size of a buffer is known only while the model runs.
inline bool isDynamic(Value buffer) {
  return dependsOnData(cast<BufferType>(buffer.getType()).getShape());
}

/// Whether an op is a step that takes time, and that a profile lists.
inline bool isLaunch(Operation *op) {
  return isa<LaunchOp, DispatchOp, CallOp, TransferOp>(op);
}
/// The launches of a model in order, including those in branches and loops.
SmallVector<Operation *> launchesIn(Operation *model);

/// The buffers that a launch reads and writes: its operands, less a workspace.
inline OperandRange buffersOf(Operation *launch) {
  auto kernelLaunch = dyn_cast<LaunchOp>(launch);
  return kernelLaunch ? kernelLaunch.getBuffers() : launch->getOperands();
}

/// The symbol that a bind, an assignment, a piece or a loop gives a value.
std::optional<Size> symbolDefinedBy(Operation *op);

/// Whether a routine may take memory beyond the buffers that it is given.
bool usesHeap(CallOp call);

/// Whether an op is a check, a formula or a piece that is done with before the
/// first kernel runs.
bool isDoneAhead(Operation *op);

/// Whether a kernel is built around this op: a heavy op, a reduction or a
/// serial op.
bool isAnchor(Operation &op);
/// The anchor in the body of a group or a kernel, or null.
Operation *findAnchor(Region &body);

/// The strategy of an op; null if it has none, or is null.
StrategyAttr strategyOf(Operation *op);
inline StrategyAttr fastPathOf(Operation *op) {
  StrategyAttr strategy = strategyOf(op);
  return strategy ? strategy.getFastPath() : nullptr;
}

} // namespace onnxc::plan
