// The plan dialect. Plan.td documents its ops.

#pragma once

#include "dialects/Graph/Ops.h"
#include "mlir/IR/SymbolTable.h"

#include "dialects/Plan/Dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Plan/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Plan/Attrs.h.inc"
#define GET_OP_CLASSES
#include "dialects/Plan/Ops.h.inc"

namespace onnxc::plan {

/// On a heavy op: its StrategyAttr.
constexpr StringLiteral strategyAttr = "plan.strategy";
/// Beside that: the StrategyAttr of one to take instead if the sizes allow.
constexpr StringLiteral fastPathAttr = "plan.shortcut";
/// On an argument of a planned model: the model writes this buffer.
constexpr StringLiteral outputAttr = "plan.output";

/// On an argument or an op whose tensor lies in the context's state: the
/// BufferType that has room for it at its largest, and holds it in one corner.
constexpr StringLiteral roomAttr = "plan.room";
/// Null for any other root.
BufferType roomOf(Value root);
/// On the argument of a planned model that is such a room: the sizes of its
/// tensor before a run and after it. If the run does not append to it, the next
/// argument is another room, for the new value.
constexpr StringLiteral beforeAttr = "plan.before", afterAttr = "plan.after",
                        appendsAttr = "plan.appends";

/// On an op or a kernel: it runs on the GPU, where its results then lie. On a
/// model: it is planned for one.
constexpr StringLiteral gpuAttr = "plan.gpu";
/// On an op whose result of f32 is stored as a narrower type: that type.
constexpr StringLiteral storedAttr = "plan.stored";

inline bool isOnGpu(Operation *op) { return op->hasAttr(gpuAttr); }
inline bool isOnGpu(Value buffer) {
  return cast<BufferType>(buffer.getType()).getGpu();
}
inline void setOnGpu(Operation *op, bool isThere = true) {
  if (isThere)
    op->setAttr(gpuAttr, UnitAttr::get(op->getContext()));
}
/// Whether a root is written on the GPU. None for an input or a constant.
std::optional<bool> isWrittenOnGpu(Value root);

/// On a planned model: its weights stay in their file, and runs read them.
constexpr StringLiteral streamsAttr = "plan.streams_weights";

/// The routines that read such weights: a stretch of one, and rows of a table.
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
  return dependsOnData(tensorIn(buffer).getShape());
}

/// Whether an op is a step that takes time, and that a profile lists.
inline bool isLaunch(Operation *op) {
  return isa<LaunchOp, DispatchOp, CallOp, TransferOp>(op);
}
/// Those of a model in order, with those in branches and loops.
SmallVector<Operation *> launchesIn(Operation *model);

/// Whether a routine may take memory beyond the buffers that it is given.
bool usesHeap(CallOp call);

/// Whether an op is a check, or names a formula, that is done with before the
/// first kernel runs.
bool isDoneAhead(Operation *op);

/// The heavy op, reduction or serial op in a group's or a kernel's body, or
/// null.
Operation *findAnchor(Region &body);

/// The strategy of an op; null if it has none, or is null.
StrategyAttr strategyOf(Operation *op);
inline StrategyAttr fastPathOf(Operation *op) {
  return op ? op->getAttrOfType<StrategyAttr>(fastPathAttr) : nullptr;
}

} // namespace onnxc::plan
