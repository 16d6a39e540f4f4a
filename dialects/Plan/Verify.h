// The checks that the verifiers of ops and of attributes share.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc::plan {

/// Checks that `order` lists each axis of the result of `op` once.
LogicalResult verifyOrder(Operation *op, ArrayRef<int64_t> order);

/// Checks an argument that has `stateBufferAttr` against its state.
LogicalResult verifyStateBuffer(FunctionOpInterface model, unsigned position);

/// Checks what no single op of a finished plan can: that buffers which are
/// alive together never overlap, and that each symbol gets a value. The time is
/// O(n log n) in the ops.
LogicalResult verifyFinishedPlan(func::FuncOp model);

} // namespace onnxc::plan
