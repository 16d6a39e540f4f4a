// Buffers are packed at their expected sizes, one by one, each into a gap among
// those that it shares time with. What is kept of that packing is only which
// buffer lies above which, so it is right for every size.

#include "passes/Passes.h"
#include "passes/Plan/Lifetimes.h"

#include <map>
#include <random>

namespace onnxc {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {
struct Tenant {
  plan::AllocOp op;
  int64_t bytes;
  Lifetimes::Span life;
  int64_t offset = -1;
  /// The buffers that are alive at some time that it is.
  SmallVector<Tenant *> neighbours = {};
  /// One thread's workspace, which goes on top: at its birth, and at the most.
  int64_t firstHeadroom = 0, headroom = 0;

  int64_t reach() const { return offset + bytes + headroom; }
};
} // namespace

/// Those of the arena, or else those whose size depends on data, by their
/// birth.
static std::vector<Tenant> findTenants(func::FuncOp model,
                                       const Lifetimes &lifetimes, bool gpu,
                                       bool dynamic) {
  std::vector<Tenant> tenants;
  // Even a buffer that is empty at the expected sizes needs a place in the
  // order.
  for (auto alloc : model.getOps<plan::AllocOp>())
    if (plan::isOnGpu(alloc.getResult()) == gpu &&
        plan::isDynamic(alloc) == dynamic)
      tenants.emplace_back(
          alloc, std::max<int64_t>(expectedBytes(plan::footprint(alloc)), 1),
          lifetimes.of(alloc));
  llvm::stable_sort(tenants, [](const Tenant &a, const Tenant &b) {
    return a.life.first < b.life.first;
  });
  for (auto a = tenants.begin(); a != tenants.end(); ++a)
    for (auto b = std::next(a);
         b != tenants.end() && b->life.first <= a->life.last; ++b) {
      a->neighbours.push_back(&*b);
      b->neighbours.push_back(&*a);
    }
  return tenants;
}

//===--- The arena --------------------------------------------------------===//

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

/// Returns the one that reaches highest.
static Tenant *pack(ArrayRef<Tenant *> order) {
  for (Tenant *tenant : order)
    tenant->offset = -1;
  for (Tenant *tenant : order)
    tenant->offset = tightestGap(*tenant);
  return *std::ranges::max_element(order, {}, &Tenant::reach);
}

/// No packing is lower than the bytes that are alive when some buffer is born.
static int64_t lowerBound(ArrayRef<Tenant *> tenants) {
  int64_t most = 0;
  for (const Tenant *tenant : tenants) {
    int64_t alive = tenant->bytes + tenant->firstHeadroom;
    for (const Tenant *other : tenant->neighbours)
      alive += other->life.contains(tenant->life.first) ? other->bytes : 0;
    most = std::max(most, alive);
  }
  return most;
}

/// Largest first is often as low as can be. Where it is not, the buffer that
/// sticks out or one of its neighbours gets its turn earlier, for as long as
/// that does no harm and the effort stays small.
static void packTightly(SmallVector<Tenant *> order) {
  constexpr size_t effort = 2'000'000, maxAttempts = 2000;
  llvm::stable_sort(order, [](const Tenant *a, const Tenant *b) {
    return a->bytes > b->bytes;
  });
  size_t work = 0;
  for (const Tenant *tenant : order)
    work += 1 + tenant->neighbours.size();
  int64_t bound = lowerBound(order);
  Tenant *highest = pack(order);
  int64_t top = highest->reach();

  std::minstd_rand random;
  for (size_t left = std::min(effort / work, maxAttempts);
       left > 0 && top > bound + bound / 100; --left) {
    size_t choice = random() % (2 * highest->neighbours.size() + 1);
    SmallVector<Tenant *> other = order;
    Tenant **moved = llvm::find(other, choice < highest->neighbours.size()
                                           ? highest->neighbours[choice]
                                           : highest);
    std::rotate(other.begin() + random() % (moved - other.begin() + 1), moved,
                moved + 1);
    if (Tenant *now = pack(other); now->reach() <= top)
      std::tie(order, highest, top) = std::tuple(other, now, now->reach());
  }
  pack(order);
}

static void findHeadroom(func::FuncOp model, const Lifetimes &lifetimes,
                         MutableArrayRef<Tenant> tenants) {
  std::map<int64_t, int64_t> bytesAt;
  model.walk([&](plan::WorkspaceOp workspace) {
    if (!dependsOnData(workspace.getBytes()))
      bytesAt[lifetimes.stepOf(workspace)] =
          expectedBytes(workspace.getBytes());
  });
  for (Tenant &tenant : tenants)
    for (auto [step, bytes] :
         llvm::make_range(bytesAt.lower_bound(tenant.life.first),
                          bytesAt.upper_bound(tenant.life.last))) {
      tenant.headroom = std::max(tenant.headroom, bytes);
      if (step == tenant.life.first)
        tenant.firstHeadroom = bytes;
    }
}

static void planArena(func::FuncOp model, const Lifetimes &lifetimes,
                      bool gpu) {
  std::vector<Tenant> tenants =
      findTenants(model, lifetimes, gpu, /*dynamic=*/false);
  auto order = llvm::to_vector(llvm::make_pointer_range(tenants));
  if (order.empty())
    return;
  if (!gpu)
    findHeadroom(model, lifetimes, tenants);
  packTightly(order);

  // Workspace grows with the threads, so it lies above all that is alive.
  SmallVector<Tenant *> alive;
  auto unborn = tenants.begin();
  model.walk([&](plan::WorkspaceOp workspace) {
    if (gpu)
      return;
    int64_t step = lifetimes.stepOf(workspace);
    for (; unborn != tenants.end() && unborn->life.first <= step; ++unborn)
      alive.push_back(&*unborn);
    llvm::erase_if(alive,
                   [&](Tenant *tenant) { return tenant->life.last < step; });
    for (Tenant *tenant : alive)
      workspace.getBelowMutable().append(tenant->op.getResult());
  });

  llvm::stable_sort(order, liesLower);
  for (Tenant *tenant : llvm::reverse(order)) {
    tenant->op->moveBefore(&model.front(), model.front().begin());
    llvm::stable_sort(tenant->neighbours, liesLower);
    for (Tenant *other : tenant->neighbours)
      if (liesLower(other, tenant))
        tenant->op.getBelowMutable().append(other->op.getResult());
  }
}

//===--- Blocks and weights -----------------------------------------------===//

/// A block is as large as its largest tenant, so each takes the free one that
/// is nearest to its own size.
static void planBlocks(func::FuncOp model, const Lifetimes &lifetimes,
                       bool gpu) {
  struct Tenancy {
    int64_t bytes, last;
  };
  SmallVector<Tenancy> blocks;
  for (Tenant &tenant : findTenants(model, lifetimes, gpu, /*dynamic=*/true)) {
    auto misfit = [&](const Tenancy &block) {
      return block.last < tenant.life.first
                 ? std::abs(block.bytes - tenant.bytes)
                 : INT64_MAX;
    };
    Tenancy *best = std::ranges::min_element(blocks, {}, misfit);
    if (best == blocks.end() || best->last >= tenant.life.first)
      best = &blocks.emplace_back();
    *best = {std::max(best->bytes, tenant.bytes), tenant.life.last};
    tenant.op.setBlock(best - blocks.begin());
  }
}

/// In the order of first use, so that a run reads them from start to end. Those
/// of the GPU come last, to be uploaded in one piece.
static void planWeights(func::FuncOp model) {
  int64_t offset = 0;
  for (bool gpu : {false, true})
    for (auto weight : model.getOps<plan::WeightOp>())
      if (plan::isOnGpu(weight.getResult()) == gpu)
        weight.setOffset(std::exchange(
            offset, offset + plan::footprint(weight).constantTerm()));
}

namespace {
struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      Lifetimes lifetimes(model);
      for (bool gpu : {false, true}) {
        planArena(model, lifetimes, gpu);
        planBlocks(model, lifetimes, gpu);
      }
      planWeights(model);
    }
  }
};
} // namespace

} // namespace onnxc
