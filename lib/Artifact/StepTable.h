// Writes the steps of a plan as the data of lib/Runtime/StepTable.h.

#pragma once

#include "lib/Artifact/SizeTable.h"
#include "lib/Artifact/SlotTable.h"

namespace onnxc {

class StepTable {
public:
  /// The kernels of the plan have been emitted.
  StepTable(ConstantData &data, SizeTable &sizes, const SlotTable &slots,
            func::FuncOp model);

  /// The `onnxc_steps` that need only the inputs' shapes: they compute the
  /// symbols that stand for formulas, and check the sizes.
  Datum sizeSteps();
  /// The `onnxc_steps` of a run.
  Datum runSteps() { return stepsOf(model.front()); }
  /// The array of `onnxc_kernel` for the CPU at this position of `--cpu`.
  Address kernelsFor(int64_t cpu);

private:
  Datum stepsOf(Block &block);
  Datum list(ArrayRef<Datum> steps);

  Datum operand(Value buffer, const Size &offset = 0);
  Datum workspace(plan::WorkspaceOp workspace);
  Datum kernel(plan::EntryAttr entry, plan::EntryAttr fastPath = {});

  Datum step(plan::LaunchOp op);
  Datum step(plan::DispatchOp op);
  Datum step(plan::TransferOp op);
  Datum step(plan::CallOp op);
  Datum step(plan::BranchOp op);
  Datum step(plan::LoopOp op);
  Datum step(plan::ReserveOp op);
  Datum step(plan::BindOp op);
  Datum step(graph::AssignOp op);
  Datum step(graph::RequireOp op);
  /// None if the bounds of the buffer's sizes make it needless.
  std::optional<Datum> limitStep(Value buffer);

  ConstantData &data;
  SizeTable &sizes;
  const SlotTable &slots;
  func::FuncOp model;
  SmallVector<plan::KernelOp> kernels;
  llvm::StringMap<size_t> kernelNumbers;
  int64_t launchCount = 0;
};

} // namespace onnxc
