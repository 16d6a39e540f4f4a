// Buffers are packed at their expected sizes, one by one, each into a gap among
// the buffers whose lifetimes overlap its own. The plan records only which
// buffer lies above which, and not the offsets, so it is right for every size.

#include "passes/Passes.h"
#include "passes/Plan/Occupancy.h"
#include "passes/Plan/SizeEstimates.h"

#include <map>
#include <random>

namespace onnxc {

#define GEN_PASS_DEF_PLANMEMORY
#include "passes/Passes.h.inc"

namespace {
struct LiveBuffer {
  plan::AllocOp op;
  int64_t bytes;
  Lifetimes::Span life;
  int64_t offset = -1;
  /// The buffers that are alive at some time that it is, unless those are too
  /// many to list.
  SmallVector<LiveBuffer *> neighbours = {};
  /// One thread's workspace, which lies above all buffers: at this buffer's
  /// first step, and the largest during its life.
  int64_t firstWorkspace = 0, maxWorkspace = 0;

  int64_t top() const { return offset + bytes + maxWorkspace; }
};
} // namespace

/// The buffers of one device's arena or, with `dynamic`, those whose size
/// depends on data. They are sorted by their first step.
static std::vector<LiveBuffer> findBuffers(func::FuncOp model,
                                           const Lifetimes &lifetimes,
                                           plan::DeviceAttr memory,
                                           bool dynamic) {
  std::vector<LiveBuffer> buffers;
  // Even a buffer that is empty at the expected sizes needs a place in the
  // order.
  for (auto alloc : model.getOps<plan::AllocOp>())
    if (plan::memoryOf(alloc) == memory && plan::isDynamic(alloc) == dynamic)
      buffers.emplace_back(
          alloc, std::max<int64_t>(expectedBytes(plan::footprint(alloc)), 1),
          lifetimes.of(alloc));
  llvm::stable_sort(buffers, [](const LiveBuffer &a, const LiveBuffer &b) {
    return a.life.first < b.life.first;
  });
  return buffers;
}

//===--- The arena --------------------------------------------------------===//

static bool liesLower(const LiveBuffer *a, const LiveBuffer *b) {
  return a->offset < b->offset;
}

/// The buffers after `buffers[index]` whose first step lies in its lifetime.
/// `buffers` is sorted by first step.
static MutableArrayRef<LiveBuffer>
startingDuring(MutableArrayRef<LiveBuffer> buffers, size_t index) {
  MutableArrayRef<LiveBuffer> later = buffers.drop_front(index + 1);
  return {later.begin(),
          llvm::partition_point(later, [&](const LiveBuffer &other) {
            return other.life.first <= buffers[index].life.last;
          })};
}

/// `taken` is sorted by where its ranges start, and they may overlap.
static int64_t tightestGap(int64_t bytes, ArrayRef<ByteRange> taken) {
  int64_t top = 0, best = -1, bestGap = INT64_MAX;
  for (auto [from, to] : taken) {
    if (int64_t gap = from - top; gap >= bytes && gap < bestGap) {
      best = top;
      bestGap = gap;
    }
    top = std::max(top, to);
  }
  return best < 0 ? top : best;
}

/// Places the buffers in this order, each by best fit. Returns the one that
/// ends highest.
static LiveBuffer *pack(ArrayRef<LiveBuffer *> order) {
  for (LiveBuffer *buffer : order)
    buffer->offset = -1;
  SmallVector<ByteRange> taken;
  for (LiveBuffer *buffer : order) {
    llvm::stable_sort(buffer->neighbours, liesLower);
    taken.clear();
    for (const LiveBuffer *other : buffer->neighbours)
      if (other->offset >= 0)
        taken.emplace_back(other->offset, other->offset + other->bytes);
    buffer->offset = tightestGap(buffer->bytes, taken);
  }
  return *std::ranges::max_element(order, {}, &LiveBuffer::top);
}

/// The same packing, for buffers whose neighbours are not listed.
static void packWithoutNeighbours(ArrayRef<LiveBuffer *> order) {
  int64_t last = 0;
  for (const LiveBuffer *buffer : order)
    last = std::max(last, buffer->life.last);
  Occupancy occupancy(last + 1);
  for (LiveBuffer *buffer : order) {
    buffer->offset = tightestGap(buffer->bytes, occupancy.during(buffer->life));
    occupancy.take(buffer->life,
                   {buffer->offset, buffer->offset + buffer->bytes});
  }
}

/// No packing is smaller than the bytes that are alive at a buffer's first
/// step.
static int64_t lowerBound(ArrayRef<LiveBuffer *> buffers) {
  int64_t most = 0;
  for (const LiveBuffer *buffer : buffers) {
    int64_t alive = buffer->bytes + buffer->firstWorkspace;
    for (const LiveBuffer *other : buffer->neighbours)
      alive += other->life.contains(buffer->life.first) ? other->bytes : 0;
    most = std::max(most, alive);
  }
  return most;
}

/// Placing the largest buffers first is often optimal. Where it is not, a local
/// search moves the highest buffer or one of its neighbours earlier in the
/// order, and keeps each move that does not enlarge the arena.
static void packTightly(SmallVector<LiveBuffer *> order, size_t attempts) {
  int64_t bound = lowerBound(order);
  LiveBuffer *highest = pack(order);
  int64_t top = highest->top();

  std::minstd_rand random;
  for (; attempts > 0 && top > bound + bound / 100; --attempts) {
    size_t choice = random() % (2 * highest->neighbours.size() + 1);
    SmallVector<LiveBuffer *> other = order;
    LiveBuffer **moved = llvm::find(other, choice < highest->neighbours.size()
                                               ? highest->neighbours[choice]
                                               : highest);
    std::rotate(other.begin() + random() % (moved - other.begin() + 1), moved,
                moved + 1);
    if (LiveBuffer *now = pack(other); now->top() <= top)
      std::tie(order, highest, top) = std::tuple(other, now, now->top());
  }
  pack(order);
}

/// The workspaces of the launches whose buffers lie in this memory.
static SmallVector<plan::WorkspaceOp> workspacesIn(func::FuncOp model,
                                                   plan::DeviceAttr memory) {
  SmallVector<plan::WorkspaceOp> workspaces;
  model.walk([&](plan::WorkspaceOp workspace) {
    if (plan::memoryOf(workspace.getLaunch().getOutput()) == memory)
      workspaces.push_back(workspace);
  });
  return workspaces;
}

static void recordWorkspaces(ArrayRef<plan::WorkspaceOp> workspaces,
                             const Lifetimes &lifetimes,
                             MutableArrayRef<LiveBuffer> buffers) {
  std::map<int64_t, int64_t> bytesAt;
  for (plan::WorkspaceOp workspace : workspaces)
    if (!dependsOnData(workspace.getBytes()))
      bytesAt[lifetimes.stepOf(workspace.getLaunch())] =
          expectedBytes(workspace.getBytes());
  for (LiveBuffer &buffer : buffers)
    for (auto [step, bytes] :
         llvm::make_range(bytesAt.lower_bound(buffer.life.first),
                          bytesAt.upper_bound(buffer.life.last))) {
      buffer.maxWorkspace = std::max(buffer.maxWorkspace, bytes);
      if (step == buffer.life.first)
        buffer.firstWorkspace = bytes;
    }
}

/// To bound the time, fewer orders are tried where more lifetimes overlap.
static void findOffsets(MutableArrayRef<LiveBuffer> buffers,
                        ArrayRef<plan::WorkspaceOp> workspaces,
                        const Lifetimes &lifetimes) {
  constexpr size_t effort = 2'000'000, maxAttempts = 2000;
  auto order = llvm::to_vector(llvm::make_pointer_range(buffers));
  llvm::stable_sort(order, [](const LiveBuffer *a, const LiveBuffer *b) {
    return a->bytes > b->bytes;
  });
  size_t work = 0;
  for (size_t index : llvm::seq(buffers.size()))
    work += 1 + 2 * startingDuring(buffers, index).size();
  if (work > effort)
    return packWithoutNeighbours(order);

  for (auto [index, buffer] : llvm::enumerate(buffers))
    for (LiveBuffer &other : startingDuring(buffers, index)) {
      buffer.neighbours.push_back(&other);
      other.neighbours.push_back(&buffer);
    }
  recordWorkspaces(workspaces, lifetimes, buffers);
  packTightly(order, std::min(effort / work, maxAttempts));
}

/// Each buffer names only those that it lies directly above at some step. The
/// rest lie below those.
static void planArena(func::FuncOp model, const Lifetimes &lifetimes,
                      plan::DeviceAttr memory) {
  std::vector<LiveBuffer> buffers =
      findBuffers(model, lifetimes, memory, /*dynamic=*/false);
  if (buffers.empty())
    return;
  SmallVector<plan::WorkspaceOp> workspaces = workspacesIn(model, memory);
  findOffsets(buffers, workspaces, lifetimes);

  auto order = llvm::to_vector(llvm::make_pointer_range(buffers));
  llvm::stable_sort(order, liesLower);
  Skyline skyline;
  for (LiveBuffer *buffer : order)
    buffer->op.getBelowMutable().append(
        skyline.cover(buffer->life, buffer->op.getResult()));
  for (LiveBuffer *buffer : llvm::reverse(order))
    buffer->op->moveBefore(&model.front(), model.front().begin());

  // Workspace grows with the threads, so it lies above all that is alive.
  for (plan::WorkspaceOp workspace : workspaces)
    if (Value top = skyline.at(lifetimes.stepOf(workspace.getLaunch())))
      workspace.getBelowMutable().append(top);
}

//===--- Blocks and weights -----------------------------------------------===//

/// A block is as large as its largest buffer, so each takes the free one that
/// is nearest to its own size.
static void planBlocks(func::FuncOp model, const Lifetimes &lifetimes,
                       plan::DeviceAttr memory) {
  struct BlockUse {
    int64_t bytes, last;
  };
  SmallVector<BlockUse> blocks;
  for (LiveBuffer &buffer :
       findBuffers(model, lifetimes, memory, /*dynamic=*/true)) {
    auto sizeDifference = [&](const BlockUse &block) {
      return block.last < buffer.life.first
                 ? std::abs(block.bytes - buffer.bytes)
                 : INT64_MAX;
    };
    BlockUse *best = std::ranges::min_element(blocks, {}, sizeDifference);
    if (best == blocks.end() || best->last >= buffer.life.first)
      best = &blocks.emplace_back();
    *best = {std::max(best->bytes, buffer.bytes), buffer.life.last};
    buffer.op.setBlock(best - blocks.begin());
  }
}

/// In the order of first use, so that a run reads them from start to end. Those
/// of one device lie together, to be uploaded in one piece.
static void planWeights(func::FuncOp model,
                        ArrayRef<plan::DeviceAttr> memories) {
  int64_t offset = 0;
  for (plan::DeviceAttr memory : memories)
    for (auto weight : model.getOps<plan::WeightOp>())
      if (plan::memoryOf(weight) == memory)
        weight.setOffset(std::exchange(
            offset, offset + plan::footprint(weight).constantTerm()));
}

/// The devices in whose memory the model has buffers, with the host first.
static SmallVector<plan::DeviceAttr> memoriesOf(func::FuncOp model) {
  SetVector<plan::DeviceAttr, SmallVector<plan::DeviceAttr>> memories;
  memories.insert(plan::host);
  for (Operation &op : model.front())
    if (isa<plan::AllocOp, plan::WeightOp>(op))
      memories.insert(plan::memoryOf(op.getResult(0)));
  return memories.takeVector();
}

namespace {
struct PlanMemory : impl::PlanMemoryBase<PlanMemory> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      Lifetimes lifetimes(model);
      SmallVector<plan::DeviceAttr> memories = memoriesOf(model);
      for (plan::DeviceAttr memory : memories) {
        planArena(model, lifetimes, memory);
        planBlocks(model, lifetimes, memory);
      }
      planWeights(model, memories);
      model->setAttr(plan::memoryPlannedAttr, UnitAttr::get(&getContext()));
    }
  }
};
} // namespace

} // namespace onnxc
