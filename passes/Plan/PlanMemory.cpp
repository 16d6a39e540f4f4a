// Buffers are packed at their expected sizes, one by one, each into a gap among
// those that it shares time with. What is kept of that packing is only which
// buffer lies above which, so it is right for every size.

#include "passes/Passes.h"
#include "passes/Plan/Occupancy.h"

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
  /// The buffers that are alive at some time that it is, unless those are too
  /// many to list.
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
  return tenants;
}

//===--- The arena --------------------------------------------------------===//

static bool liesLower(const Tenant *a, const Tenant *b) {
  return a->offset < b->offset;
}

/// Of tenants by their birth: the later ones that are born in the life of one.
static MutableArrayRef<Tenant> bornDuring(MutableArrayRef<Tenant> tenants,
                                          size_t index) {
  MutableArrayRef<Tenant> later = tenants.drop_front(index + 1);
  return {later.begin(), llvm::partition_point(later, [&](const Tenant &other) {
            return other.life.first <= tenants[index].life.last;
          })};
}

/// `taken` is sorted by where its stretches start, and they may overlap.
static int64_t tightestGap(int64_t bytes, ArrayRef<Stretch> taken) {
  int64_t top = 0, best = -1, bestRoom = INT64_MAX;
  for (auto [from, to] : taken) {
    if (int64_t room = from - top; room >= bytes && room < bestRoom) {
      best = top;
      bestRoom = room;
    }
    top = std::max(top, to);
  }
  return best < 0 ? top : best;
}

/// Returns the one that reaches highest.
static Tenant *pack(ArrayRef<Tenant *> order) {
  for (Tenant *tenant : order)
    tenant->offset = -1;
  SmallVector<Stretch> taken;
  for (Tenant *tenant : order) {
    llvm::stable_sort(tenant->neighbours, liesLower);
    taken.clear();
    for (const Tenant *other : tenant->neighbours)
      if (other->offset >= 0)
        taken.emplace_back(other->offset, other->offset + other->bytes);
    tenant->offset = tightestGap(tenant->bytes, taken);
  }
  return *std::ranges::max_element(order, {}, &Tenant::reach);
}

/// The same packing, for tenants whose neighbours are not listed.
static void packCrowd(ArrayRef<Tenant *> order) {
  int64_t last = 0;
  for (const Tenant *tenant : order)
    last = std::max(last, tenant->life.last);
  Occupancy occupancy(last + 1);
  for (Tenant *tenant : order) {
    tenant->offset = tightestGap(tenant->bytes, occupancy.during(tenant->life));
    occupancy.take(tenant->life,
                   {tenant->offset, tenant->offset + tenant->bytes});
  }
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
/// that does no harm.
static void packTightly(SmallVector<Tenant *> order, size_t attempts) {
  int64_t bound = lowerBound(order);
  Tenant *highest = pack(order);
  int64_t top = highest->reach();

  std::minstd_rand random;
  for (; attempts > 0 && top > bound + bound / 100; --attempts) {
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

/// The more neighbours there are, the fewer packings are tried.
static void findOffsets(func::FuncOp model, const Lifetimes &lifetimes,
                        MutableArrayRef<Tenant> tenants, bool gpu) {
  constexpr size_t effort = 2'000'000, maxAttempts = 2000;
  auto order = llvm::to_vector(llvm::make_pointer_range(tenants));
  llvm::stable_sort(order, [](const Tenant *a, const Tenant *b) {
    return a->bytes > b->bytes;
  });
  size_t work = 0;
  for (size_t index : llvm::seq(tenants.size()))
    work += 1 + 2 * bornDuring(tenants, index).size();
  if (work > effort)
    return packCrowd(order);

  for (auto [index, tenant] : llvm::enumerate(tenants))
    for (Tenant &other : bornDuring(tenants, index)) {
      tenant.neighbours.push_back(&other);
      other.neighbours.push_back(&tenant);
    }
  if (!gpu)
    findHeadroom(model, lifetimes, tenants);
  packTightly(order, std::min(effort / work, maxAttempts));
}

/// Each buffer names only those that it lies directly above at some step. The
/// rest lie below those.
static void planArena(func::FuncOp model, const Lifetimes &lifetimes,
                      bool gpu) {
  std::vector<Tenant> tenants =
      findTenants(model, lifetimes, gpu, /*dynamic=*/false);
  if (tenants.empty())
    return;
  findOffsets(model, lifetimes, tenants, gpu);

  auto order = llvm::to_vector(llvm::make_pointer_range(tenants));
  llvm::stable_sort(order, liesLower);
  Skyline skyline;
  for (Tenant *tenant : order)
    tenant->op.getBelowMutable().append(
        skyline.cover(tenant->life, tenant->op.getResult()));
  for (Tenant *tenant : llvm::reverse(order))
    tenant->op->moveBefore(&model.front(), model.front().begin());

  // Workspace grows with the threads, so it lies above all that is alive.
  if (!gpu)
    model.walk([&](plan::WorkspaceOp workspace) {
      if (Value top = skyline.at(lifetimes.stepOf(workspace)))
        workspace.getBelowMutable().append(top);
    });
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
