#include "lib/Support/Error.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "targets/CPU/Steps.h"
#include "llvm/ADT/MapVector.h"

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

namespace {

/// A slot is the greatest of its terms, each of which is
/// `slots[base] + size + threads * perThread`.
struct SlotTerm {
  int64_t slot;
  int64_t base; ///< Negative for none.
  Size size, perThread = 0;
  bool isFirst = false; ///< Of its slot.
};

/// The slots, as terms in an order where each finds its base complete.
class SlotTable {
public:
  explicit SlotTable(func::FuncOp model);

  ArenaOffsets offsets;
  SmallVector<SlotTerm, 0> terms;

private:
  int64_t addSlot(const Size &size);
  void addTerm(int64_t slot, SlotTerm term);
  /// Returns where the tenant ends.
  SlotTerm place(Operation *tenant, ValueRange below, const Size &bytes,
                 const Size &perThread, bool gpu);

  MLIRContext *context;
  DenseMap<Value, SlotTerm> ends;
  DenseSet<std::tuple<int64_t, int64_t, Attribute, Attribute>> seen;
};

} // namespace

/// The checks in a branch or a loop come only when it runs, so the sizes there
/// may be negative in a run that goes past it.
static Size bytesIfUnchecked(Operation *user, const Size &bytes) {
  return isa<func::FuncOp>(user->getParentOp()) ? bytes : max(bytes, 0);
}

SlotTable::SlotTable(func::FuncOp model) : context(model.getContext()) {
  // The sizes of the two arenas come first.
  addSlot(0);
  addSlot(0);
  plan::Signature signature(model);
  for (const plan::Port &output : signature.outputs)
    for (const Size &size : output.type.getShape())
      addSlot(dependsOnData(size) ? -1 : size);
  if (!signature.state.empty())
    for (const Size &dim : signature.dims)
      addSlot(signature.after(dim));

  for (auto alloc : model.getOps<plan::AllocOp>())
    if (!alloc.getBlock()) {
      Size bytes = plan::footprint(alloc);
      for (Operation *user : alloc->getUsers())
        bytes = bytesIfUnchecked(user, bytes);
      SlotTerm end = place(alloc, alloc.getBelow(), bytes, 0,
                           plan::memoryOf(alloc) != plan::host);
      ends.try_emplace(alloc, end);
    }
  model.walk([&](plan::WorkspaceOp workspace) {
    if (!dependsOnData(workspace.getBytes()))
      place(workspace, workspace.getBelow(), 0,
            bytesIfUnchecked(workspace, workspace.getBytes()),
            /*gpu=*/false);
  });
}

int64_t SlotTable::addSlot(const Size &size) {
  terms.push_back({offsets.slotCount, -1, size, 0, /*isFirst=*/true});
  return offsets.slotCount++;
}

void SlotTable::addTerm(int64_t slot, SlotTerm term) {
  term.slot = slot;
  if (seen.insert({slot, term.base, graph::SizeAttr::get(context, term.size),
                   graph::SizeAttr::get(context, term.perThread)})
          .second)
    terms.push_back(std::move(term));
}

static bool isFixed(const SlotTerm &term) {
  return term.base < 0 && term.size.isStatic() && term.perThread == 0;
}

SlotTerm SlotTable::place(Operation *tenant, ValueRange below,
                          const Size &bytes, const Size &perThread, bool gpu) {
  int64_t least = 0;
  SmallVector<SlotTerm, 0> moving;
  for (Value buffer : below)
    if (const SlotTerm &end = ends.at(buffer); isFixed(end))
      least = std::max(least, end.size.constantTerm());
    else
      moving.push_back(end);

  SlotTerm end{-1, -1, bytes, perThread};
  if (moving.empty()) {
    offsets.fixed[tenant] = least;
    end.size += least;
  } else {
    end.base = offsets.slots[tenant] = addSlot(least);
    for (const SlotTerm &term : moving)
      addTerm(end.base, term);
  }
  if (Size &arena = terms[gpu].size; isFixed(end))
    arena = max(arena, end.size);
  else
    addTerm(gpu, end);
  return end;
}

static void emitTerms(Function &f, ArrayRef<SlotTerm> terms) {
  Ptr slots = f.pointer(f.argument(2), f.getI64Type());
  llvm::MapVector<int64_t, Int> changed;
  auto valueOf = [&](int64_t slot) {
    return changed.contains(slot)
               ? changed[slot]
               : f.wrap(f.load(f.getI64Type(), slots + slot));
  };
  for (const SlotTerm &term : terms) {
    Int value = f.wrap(f.argument(3)) * term.perThread + term.size;
    if (term.base >= 0)
      value = valueOf(term.base) + value;
    if (!term.isFirst)
      value = max(valueOf(term.slot), value);
    changed[term.slot] = value;
  }
  for (auto [slot, value] : changed)
    f.store(value, slots + slot);
}

ArenaOffsets emitMeasure(Program &program, func::FuncOp model) {
  constexpr StringLiteral signature = "pppi";
  Function whole(program, "onnxc_program_measure", signature);
  int64_t partCount = 0;
  auto inParts = [&](auto items, auto emit) {
    if (items.size() <= maxStepsInFunction)
      return emit(whole, items);
    for (size_t first = 0; first < items.size(); first += maxStepsInFunction) {
      Function part(program, formatv("measure{0}", partCount++).str(),
                    signature);
      emit(part, items.drop_front(first).take_front(maxStepsInFunction));
      part.finish();
      LLVM::CallOp::create(whole, part.function, whole.function.getArguments());
    }
  };

  SmallVector<graph::AssignOp> formulas;
  DenseSet<Attribute> named;
  model.walk([&](graph::AssignOp op) {
    if (plan::isDoneAhead(op) && named.insert(op.getSymbolAttr()).second)
      formulas.push_back(op);
  });
  inParts(ArrayRef(formulas), [](Function &f, ArrayRef<graph::AssignOp> some) {
    for (graph::AssignOp op : some) {
      f.setSymbol(op.getSymbol(), f(op.getValue()));
      f.forgetSizes();
    }
  });

  auto checks = llvm::filter_to_vector(model.getOps<graph::RequireOp>(),
                                       plan::isDoneAhead);
  inParts(ArrayRef(checks), [](Function &f, ArrayRef<graph::RequireOp> some) {
    for (graph::RequireOp check : some)
      emitCheck(f, check);
  });
  DenseSet<Type> checked;
  for (Operation *launch : plan::launchesIn(model))
    for (Value buffer : isa<plan::CallOp>(launch)
                            ? launch->getOperands()
                            : plan::buffersOf(launch).take_back(1))
      if (!plan::isDynamic(buffer) && checked.insert(buffer.getType()).second)
        emitSizeCheck(whole, buffer);

  SlotTable table(model);
  inParts(ArrayRef(table.terms), emitTerms);
  whole.finish();
  return std::move(table.offsets);
}

} // namespace onnxc::cpu
