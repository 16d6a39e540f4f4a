// Buffers are packed at typical sizes, largest first, each into the tightest
// gap among those that it shares time with. What is kept of that packing is
// only which buffer lies above which, so it is right for every size.

#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {
struct Tenant {
  plan::AllocOp op;
  int64_t bytes;
  /// The first and the last launch that use it.
  int64_t first = INT64_MAX, last = -1;
  int64_t offset = -1;
  /// The buffers that are alive at some time that it is.
  SmallVector<Tenant *> neighbours = {};
};
} // namespace

static std::vector<Tenant> findTenants(func::FuncOp model) {
  DenseMap<Operation *, int64_t> steps;
  for (auto [step, op] : llvm::enumerate(tensorOpsIn(model)))
    steps[op] = static_cast<int64_t>(step);

  std::vector<Tenant> tenants;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    // Even a buffer that is empty at typical sizes needs a place in the order.
    Tenant &tenant = tenants.emplace_back(
        alloc, std::clamp<int64_t>(plan::footprint(alloc).typical(), 1,
                                   int64_t{1} << 44));
    for (Operation *user : alloc->getUsers()) {
      tenant.first = std::min(tenant.first, steps[user]);
      tenant.last = std::max(tenant.last, steps[user]);
    }
  }

  llvm::stable_sort(tenants, [](const Tenant &a, const Tenant &b) {
    return a.first < b.first;
  });
  for (auto a = tenants.begin(); a != tenants.end(); ++a)
    for (auto b = std::next(a); b != tenants.end() && b->first <= a->last;
         ++b) {
      a->neighbours.push_back(&*b);
      b->neighbours.push_back(&*a);
    }
  return tenants;
}

static bool liesLower(const Tenant *a, const Tenant *b) {
  return a->offset < b->offset;
}

static int64_t tightestGap(Tenant &tenant) {
  llvm::stable_sort(tenant.neighbours, liesLower);
  int64_t top = 0, best = -1, bestRoom = INT64_MAX;
  for (const Tenant *other : tenant.neighbours) {
    if (other->offset < 0)
      continue;
    if (int64_t room = other->offset - top;
        room >= tenant.bytes && room < bestRoom) {
      best = top;
      bestRoom = room;
    }
    top = std::max(top, other->offset + other->bytes);
  }
  return best < 0 ? top : best;
}

static void planArena(func::FuncOp model) {
  std::vector<Tenant> tenants = findTenants(model);
  auto order = llvm::to_vector(llvm::make_pointer_range(tenants));
  llvm::stable_sort(order, [](const Tenant *a, const Tenant *b) {
    return a->bytes > b->bytes;
  });
  for (Tenant *tenant : order)
    tenant->offset = tightestGap(*tenant);

  llvm::stable_sort(order, liesLower);
  for (Tenant *tenant : llvm::reverse(order)) {
    tenant->op->moveBefore(&model.front(), model.front().begin());
    for (Tenant *other : tenant->neighbours)
      if (liesLower(other, tenant))
        tenant->op.getBelowMutable().append(other->op.getResult());
  }
}

/// In the order of first use, so that a run reads them from start to end.
static void planWeights(func::FuncOp model) {
  int64_t offset = 0;
  for (auto weight : model.getOps<plan::WeightOp>()) {
    weight.setOffset(offset);
    offset += plan::footprint(weight).constantTerm();
  }
}

namespace {
struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      planArena(model);
      planWeights(model);
    }
  }
};
} // namespace

} // namespace onnxc
