// Reorders kernels as Sethi and Ullman order an expression. Each result is
// computed only when an op needs it. Of several operands, the one whose peak
// memory most exceeds the size of its result comes first. The new order is kept
// only if it lowers the peak.

#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

#define GEN_PASS_DEF_ORDERKERNELS
#include "passes/Passes.h.inc"

using Ops = SmallVector<Operation *>;

static int64_t bytesMadeBy(Operation *op) {
  int64_t bytes = 0;
  if (op && !belongsTo<graph::View>(op) &&
      !isa<graph::ConstantOp, plan::StateReadOp>(op))
    for (Value result : op->getResults())
      bytes += expectedBytes(typeOf(result).getNumBytes());
  return bytes;
}

/// A view keeps its input alive for as long as it is used itself.
static int64_t peakOf(ArrayRef<Operation *> order,
                      const DenseMap<Operation *, int64_t> &bytes) {
  DenseMap<Operation *, int64_t> usesLeft;
  int64_t alive = 0, peak = 0;
  for (Operation *op : order) {
    alive += bytes.lookup(op);
    peak = std::max(peak, alive);
    if (belongsTo<graph::View>(op))
      continue;
    for (SmallVector<Value> done(op->getOperands()); !done.empty();) {
      Operation *producer = done.pop_back_val().getDefiningOp();
      if (!bytes.contains(producer))
        continue;
      if (!usesLeft.contains(producer))
        usesLeft[producer] =
            std::distance(producer->use_begin(), producer->use_end());
      if (--usesLeft[producer] > 0)
        continue;
      alive -= bytes.lookup(producer);
      if (belongsTo<graph::View>(producer))
        done.push_back(producer->getOperand(0));
    }
  }
  return peak;
}

static Ops orderByDemand(ArrayRef<Operation *> ops,
                         const DenseMap<Operation *, int64_t> &bytes) {
  struct Demand {
    /// The bytes that computing an op takes at most, and those that stay alive.
    int64_t peak, retained;
    Ops producers;
  };
  DenseMap<Operation *, Demand> demands;
  DenseSet<Operation *> hasUser;
  for (Operation *op : ops) {
    Demand own{0, 0, {}};
    for (Value operand : op->getOperands())
      if (demands.contains(operand.getDefiningOp()))
        own.producers.push_back(operand.getDefiningOp());
    auto surplus = [&](Operation *producer) {
      return demands[producer].peak - demands[producer].retained;
    };
    llvm::stable_sort(own.producers, [&](Operation *a, Operation *b) {
      return surplus(a) > surplus(b);
    });
    int64_t held = 0;
    for (Operation *producer : own.producers) {
      own.peak = std::max(own.peak, held + demands[producer].peak);
      held += demands[producer].retained;
    }
    own.peak =
        std::min(std::max(own.peak, held + bytes.lookup(op)), int64_t{1} << 50);
    own.retained = belongsTo<graph::View>(op) ? held : bytes.lookup(op);
    hasUser.insert_range(own.producers);
    demands[op] = own;
  }

  // A depth-first search, iterative because graphs can be very deep.
  SetVector<Operation *, Ops> order;
  for (Operation *last : ops)
    for (Ops path(hasUser.contains(last) ? 0 : 1, last); !path.empty();) {
      Ops &producers = demands[path.back()].producers;
      auto *next = llvm::find_if(producers, [&](Operation *producer) {
        return !order.contains(producer);
      });
      producers.erase(producers.begin(), next);
      if (producers.empty())
        order.insert(path.pop_back_val());
      else
        path.push_back(producers.front());
    }
  return order.takeVector();
}

/// Moves the ops, which have no effects, to just before `end`.
static void reorder(ArrayRef<Operation *> ops, Operation *end) {
  DenseMap<Operation *, int64_t> bytes;
  for (Operation *op : ops)
    bytes[op] = bytesMadeBy(op);
  Ops other = orderByDemand(ops, bytes);
  if (peakOf(other, bytes) < peakOf(ops, bytes))
    for (Operation *op : other)
      op->moveBefore(end);
}

/// Nothing moves past an op that gives a symbol its value or guards what
/// follows.
static void orderBlock(Block &block) {
  Ops free;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    bool branches = isa<graph::IfOp, graph::LoopOp>(op);
    if (plan::isDoneAhead(op))
      continue;
    if (isMemoryEffectFree(op) && !branches && op != block.getTerminator()) {
      free.push_back(op);
      continue;
    }
    reorder(std::exchange(free, {}), op);
    for (Region &region :
         branches ? op->getRegions() : MutableArrayRef<Region>())
      orderBlock(region.front());
  }
}

namespace {
struct OrderKernels : impl::OrderKernelsBase<OrderKernels> {
  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      orderBlock(model.front());
  }
};
} // namespace

} // namespace onnxc
