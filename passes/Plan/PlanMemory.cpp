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
  /// The first and the last step that use it.
  int64_t first = INT64_MAX, last = -1;
  int64_t offset = -1;
  /// The buffers that are alive at some time that it is.
  SmallVector<Tenant *> neighbours = {};
};
} // namespace

/// Those of the arena, or else those whose size depends on data.
static std::vector<Tenant> findTenants(func::FuncOp model, bool dynamic) {
  // The steps that each op spans, with those inside it.
  DenseMap<Operation *, std::pair<int64_t, int64_t>> spans;
  for (auto [step, op] : llvm::enumerate(tensorOpsIn(model))) {
    spans[op].first = static_cast<int64_t>(step);
    for (Operation *outer = op; outer != model; outer = outer->getParentOp())
      spans[outer].second = static_cast<int64_t>(step);
  }

  std::vector<Tenant> tenants;
  for (auto alloc : model.getOps<plan::AllocOp>()) {
    if (plan::isDynamic(alloc) != dynamic)
      continue;
    // Even a buffer that is empty at typical sizes needs a place in the order.
    Tenant &tenant = tenants.emplace_back(
        alloc, std::clamp<int64_t>(plan::footprint(alloc).typical(), 1,
                                   int64_t{1} << 44));
    auto cover = [&](Operation *op) {
      tenant.first = std::min(tenant.first, spans[op].first);
      tenant.last = std::max(tenant.last, spans[op].second);
    };
    llvm::for_each(alloc->getUsers(), cover);
    // What is used both inside a loop and outside lives through all its trips.
    for (Operation *user : alloc->getUsers())
      for (auto loop = user->getParentOfType<plan::LoopOp>(); loop;
           loop = loop->getParentOfType<plan::LoopOp>())
        if (tenant.first < spans[loop].first ||
            tenant.last > spans[loop].second)
          cover(loop);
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
  std::vector<Tenant> tenants = findTenants(model, /*dynamic=*/false);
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

/// A block is as large as its largest tenant, so each takes the free one that
/// is nearest to its own size.
static void planBlocks(func::FuncOp model) {
  struct Tenancy {
    int64_t bytes, last;
  };
  SmallVector<Tenancy> blocks;
  for (Tenant &tenant : findTenants(model, /*dynamic=*/true)) {
    auto misfit = [&](const Tenancy &block) {
      return block.last < tenant.first ? std::abs(block.bytes - tenant.bytes)
                                       : INT64_MAX;
    };
    Tenancy *best = std::ranges::min_element(blocks, {}, misfit);
    if (best == blocks.end() || best->last >= tenant.first)
      best = &blocks.emplace_back();
    *best = {std::max(best->bytes, tenant.bytes), tenant.last};
    tenant.op.setBlock(best - blocks.begin());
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
      planBlocks(model);
      planWeights(model);
    }
  }
};
} // namespace

} // namespace onnxc
