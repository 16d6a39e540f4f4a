// What the inputs' shapes decide, which the runtime works out before each run:
// the shapes of the outputs, the size of the arena, and the offsets in it.

#pragma once

#include "dialects/Plan/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace onnxc {

/// lib/Runtime/StepTable.h lists the first slots. The others are offsets.
class SlotTable {
public:
  explicit SlotTable(func::FuncOp model);

  /// A slot is the greatest of its terms, each of which is
  /// `slots[base] + size + threads * perThread`.
  struct Term {
    int64_t slot;
    int64_t base; ///< Negative for none.
    Size size, perThread = 0;
    bool isFirst = false; ///< Of its slot.
    bool differsBySequence = false;
  };
  /// In an order where each finds its base complete.
  ArrayRef<Term> terms() const { return allTerms; }
  int64_t size() const { return slotCount; }

  /// An offset in the arena is `slots[slot] + start`.
  struct Offset {
    int64_t slot = -1; ///< Negative if the offset is a constant.
    int64_t start = 0;
  };
  /// Of a buffer or a workspace in the arena.
  Offset offsetOf(Operation *allocation) const {
    return offsets.lookup(allocation);
  }
  /// The slot with the bytes that each sequence has of a buffer, if it has
  /// parts.
  int64_t partSlotOf(plan::AllocOp alloc) const {
    return partSlots.lookup(alloc.getPartsAttr());
  }

private:
  int64_t addSlot(const Size &size);
  void addTerm(int64_t slot, Term term);
  /// Puts an allocation above these buffers, and returns where it ends.
  Term place(Operation *allocation, ValueRange below, const Size &bytes,
             const Size &perThread, int64_t arenaSlot);

  MLIRContext *context;
  SmallVector<Term, 0> allTerms;
  int64_t slotCount = 0;
  DenseMap<Operation *, Offset> offsets;
  DenseMap<Attribute, int64_t> partSlots;
  DenseMap<Value, Term> ends;
  DenseSet<std::tuple<int64_t, int64_t, Attribute, Attribute>> seen;
};

} // namespace onnxc
