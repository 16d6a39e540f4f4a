#include "lib/Support/Error.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "targets/CPU/Steps.h"

namespace onnxc::cpu {

void emitCheck(Function &f, graph::RequireOp check) {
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
void emitSizeCheck(Function &f, Value buffer) {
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
    f.callRuntime("too_large", f.text(nodes.empty() ? "" : nodes.back()));
  });
}

ArenaOffsets emitMeasure(Program &program, func::FuncOp model) {
  Function f(program, "onnxc_program_measure", "pppi");
  for (auto check : model.getOps<graph::RequireOp>())
    if (plan::isCheckedAhead(check))
      emitCheck(f, check);
  DenseSet<Type> checked;
  for (Operation *launch : plan::launchesIn(model))
    for (Value buffer : isa<plan::CallOp>(launch)
                            ? launch->getOperands()
                            : launch->getOperands().take_back(1))
      if (!plan::isDynamic(buffer) && checked.insert(buffer.getType()).second)
        emitSizeCheck(f, buffer);

  // The sizes of the two arenas come first, and are known last.
  SmallVector<Int> slots{f(0), f(0)};
  plan::Signature signature(model);
  for (const plan::Port &output : signature.outputs)
    for (const Size &size : output.type.getShape())
      slots.push_back(f(dependsOnData(size) ? -1 : size));
  if (!signature.state.empty())
    for (const Size &dim : signature.dims)
      slots.push_back(f(signature.after(dim)));

  ArenaOffsets offsets;
  DenseMap<Value, Int> ends;
  auto place = [&](auto op, Int bytes, bool gpu) {
    Int offset = f(0);
    for (Value below : op.getBelow())
      offset = max(offset, ends[below]);
    if (std::optional<int64_t> fixed = offset.known()) {
      offsets.fixed[op] = *fixed;
    } else {
      offsets.slots[op] = std::ssize(slots);
      slots.push_back(offset);
    }
    slots[gpu] = max(slots[gpu], offset + bytes);
    return offset + bytes;
  };
  for (auto alloc : model.getOps<plan::AllocOp>())
    if (!alloc.getBlock()) {
      Int end = place(alloc, f(plan::footprint(alloc)),
                      plan::isOnGpu(alloc.getResult()));
      ends[alloc] = end;
    }
  model.walk([&](plan::WorkspaceOp workspace) {
    if (!dependsOnData(workspace.getBytes()))
      place(workspace, f.wrap(f.argument(3)) * workspace.getBytes(),
            /*gpu=*/false);
  });
  for (auto [position, value] : llvm::enumerate(slots))
    f.store(value, f.pointer(f.argument(2), f.getI64Type()) + position);
  f.finish();
  offsets.slotCount = std::ssize(slots);
  return offsets;
}

} // namespace onnxc::cpu
