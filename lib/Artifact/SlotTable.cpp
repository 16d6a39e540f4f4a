#include "lib/Artifact/SlotTable.h"

#include "dialects/Plan/Signature.h"
#include "lib/Runtime/StepTable.h"

namespace onnxc {

/// The checks in a branch or a loop come only when it runs, so the sizes there
/// may be negative in a run that goes past it.
static Size bytesIfUnchecked(Operation *user, const Size &bytes) {
  return isa<func::FuncOp>(user->getParentOp()) ? bytes : max(bytes, 0);
}

SlotTable::SlotTable(func::FuncOp model) : context(model.getContext()) {
  while (slotCount < ONNXC_SLOT_OUTPUT_SHAPES)
    addSlot(0);
  plan::Signature signature(model);
  for (const plan::Port &output : signature.outputs)
    for (const Size &size : output.type.getShape())
      addSlot(dependsOnData(size) ? -1 : size);

  for (auto alloc : model.getOps<plan::AllocOp>())
    if (!alloc.getBlock()) {
      Size bytes = plan::footprint(alloc);
      for (Operation *user : alloc->getUsers())
        bytes = bytesIfUnchecked(user, bytes);
      Term end = place(alloc, alloc.getBelow(), bytes, 0,
                       plan::memoryOf(alloc.getResult()) ? ONNXC_SLOT_GPU_ARENA
                                                         : ONNXC_SLOT_ARENA);
      ends.try_emplace(alloc, end);
      if (graph::SizesAttr parts = alloc.getPartsAttr();
          parts && !partSlots.contains(parts))
        partSlots[parts] = addSlot(parts.getValue().back());
    }
  model.walk([&](plan::WorkspaceOp workspace) {
    if (!dependsOnData(workspace.getBytes()))
      place(workspace, workspace.getBelow(), 0,
            bytesIfUnchecked(workspace, workspace.getBytes()),
            ONNXC_SLOT_ARENA);
  });
  // A workspace need not grow with the batch.
  for (Term &term : allTerms)
    term.differsBySequence =
        signature.batch &&
        (!signature.isShared(term.size) || !term.perThread.isStatic());
}

int64_t SlotTable::addSlot(const Size &size) {
  allTerms.push_back({slotCount, -1, size, 0, /*isFirst=*/true});
  return slotCount++;
}

void SlotTable::addTerm(int64_t slot, Term term) {
  term.slot = slot;
  if (seen.insert({slot, term.base, graph::SizeAttr::get(context, term.size),
                   graph::SizeAttr::get(context, term.perThread)})
          .second)
    allTerms.push_back(std::move(term));
}

static bool isConstant(const SlotTable::Term &term) {
  return term.base < 0 && term.size.isStatic() && term.perThread == 0;
}

SlotTable::Term SlotTable::place(Operation *allocation, ValueRange below,
                                 const Size &bytes, const Size &perThread,
                                 int64_t arenaSlot) {
  int64_t least = 0;
  SmallVector<Term, 0> variableEnds;
  for (Value buffer : below)
    if (const Term &end = ends.at(buffer); isConstant(end))
      least = std::max(least, end.size.constantTerm());
    else
      variableEnds.push_back(end);

  Term end{-1, -1, bytes, perThread};
  if (variableEnds.empty()) {
    offsets[allocation] = {.start = least};
    end.size += least;
  } else {
    end.base = addSlot(least);
    offsets[allocation] = {.slot = end.base};
    for (const Term &term : variableEnds)
      addTerm(end.base, term);
  }
  if (Size &arena = allTerms[arenaSlot].size; isConstant(end))
    arena = max(arena, end.size);
  else
    addTerm(arenaSlot, end);
  return end;
}

} // namespace onnxc
