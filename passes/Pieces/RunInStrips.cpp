// Splits a chain for speed: where its tensors are too large for the cache, and
// it computes too little with each byte to hide the wait.

#include "passes/Passes.h"
#include "passes/Pieces/Chain.h"
#include "passes/Plan/SizeEstimates.h"

namespace onnxc {

#define GEN_PASS_DEF_RUNINSTRIPS
#include "passes/Passes.h.inc"

using namespace graph;

constexpr int64_t maxStrips = 64;
/// With more multiplications than this for each byte that it stores, a chain is
/// compute-bound.
constexpr int64_t maxIntensity = 16;
/// Halos may add this much to the work.
constexpr double maxWorkRatio = 1.2;
/// A chain that is not split is tried again with an earlier end, which shortens
/// it by at least 1 / retryParts. That keeps the time linear in its length.
constexpr size_t retryParts = 128;

static int64_t resultBytesOf(Operation *op) {
  return expectedBytes(typeOf(op->getResult(0)).getNumBytes());
}

/// What only pointwise ops use is in their kernel, and so is never stored.
static bool leavesItsKernel(Operation *op) {
  return !llvm::all_of(op->getUsers(), belongsTo<Pointwise>);
}

static bool isLayer(Operation *op, int64_t axis) {
  if (auto product = dyn_cast<ProductOpInterface>(op);
      product && !isa<ConvOp>(op))
    return product.getRowAxis() == axis;
  if (isa<ConvOp, PoolOp>(op))
    return axis == 0 || axis == 2;
  return isa<SoftmaxOp, NormalizeOp>(op) || belongsTo<Pointwise>(op);
}

namespace {
struct Strips {
  Chain chain;
  /// Of the tensors between its kernels.
  int64_t largest = 0, stored = 0;

  static std::optional<Strips> endingAt(Operation *last, int64_t axis,
                                        int64_t limit, const SizeFacts &facts);
  bool isMemoryBound() const;
  /// The work in strips of this height, divided by the work without strips.
  double workRatio(int64_t height) const;
  /// Whether it has split the chain.
  bool split(int64_t limit) const;
};
} // namespace

std::optional<Strips> Strips::endingAt(Operation *last, int64_t axis,
                                       int64_t limit, const SizeFacts &facts) {
  auto fits = [&](Operation *op) {
    return isLayer(op, axis) && axis >= 0 &&
           axis < typeOf(op->getResult(0)).getRank() &&
           extentOf(op, axis).isStatic() &&
           shapeOf(op->getOperand(0))[axis].isStatic();
  };
  auto joins = [&](Operation *op, bool hasOtherUsers) {
    return !hasOtherUsers && fits(op) &&
           (!leavesItsKernel(op) || resultBytesOf(op) > limit);
  };
  Footprints footprints(facts);
  std::optional<Chain> chain =
      fits(last) ? Chain::grow({{last, {axis}}}, footprints, joins)
                 : std::nullopt;
  if (!chain)
    return std::nullopt;
  Strips strips{std::move(*chain)};
  for (Operation *op : llvm::make_first_range(strips.chain.members))
    if (op != last && leavesItsKernel(op)) {
      strips.largest = std::max(strips.largest, resultBytesOf(op));
      strips.stored += resultBytesOf(op);
    }
  return strips;
}

bool Strips::isMemoryBound() const {
  Size products = 0;
  for (Operation *op : llvm::make_first_range(chain.members))
    if (auto product = dyn_cast<ProductOpInterface>(op))
      products += product.getNumMultiplyAdds();
  return products.isStatic() && provedAtMost(products, stored * maxIntensity);
}

double Strips::workRatio(int64_t height) const {
  int64_t seams = (chain.units().constantTerm() - 1) / height;
  double whole = 0, repeated = 0;
  for (const auto &[op, member] : chain.members) {
    auto bytes = static_cast<double>(resultBytesOf(op));
    whole += bytes;
    repeated +=
        bytes * static_cast<double>(seams * member.rows.halo()) /
        static_cast<double>(extentOf(op, member.rows.axis).constantTerm());
  }
  return 1 + repeated / whole;
}

/// The tensors of a strip should be small beside the limit. Strips are then
/// made taller until they repeat little work.
bool Strips::split(int64_t limit) const {
  int64_t total = chain.units().constantTerm();
  int64_t height = llvm::divideCeilSigned(
      total, std::min(llvm::divideCeilSigned(2 * largest, limit), maxStrips));
  while (height < total && workRatio(height) > maxWorkRatio)
    height += llvm::divideCeilSigned(height, 2);
  if (height < total)
    chain.unroll(height);
  return height < total;
}

namespace {
struct RunInStrips : impl::RunInStripsBase<RunInStrips> {
  using RunInStripsBase::RunInStripsBase;

  /// `axesOf` gives the axes to choose from, for a result of some rank.
  void splitChains(func::FuncOp model, function_ref<Axes(int64_t)> axesOf) {
    SmallVector<Operation *> ops = tensorOpsIn(model);
    if (above <= 0 || llvm::none_of(ops, [&](Operation *op) {
          return op->getNumResults() == 1 && resultBytesOf(op) > above;
        }))
      return;
    SizeFacts facts(model);
    DenseSet<Operation *> erased, skipped;
    for (Operation *op : llvm::reverse(ops)) {
      if (!erased.contains(op) && !skipped.contains(op) &&
          (belongsTo<Pointwise>(op) || belongsTo<Heavy>(op))) {
        std::optional<Strips> best;
        for (int64_t axis : axesOf(typeOf(op->getResult(0)).getRank()))
          if (auto own = Strips::endingAt(op, axis, above, facts)) {
            auto members = own->chain.members.getArrayRef();
            skipped.insert_range(llvm::make_first_range(
                members.take_front(members.size() / retryParts)));
            if (own->largest > (best ? best->largest : 0))
              best = std::move(own);
          }
        if (best && best->isMemoryBound() && best->split(above))
          erased.insert_range(llvm::make_first_range(best->chain.members));
      }
      if (erased.erase(op))
        op->erase();
    }
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      // A strip of a whole batch of images would be too large for a cache.
      splitChains(model, [](int64_t rank) { return Axes(rank > 3, 0); });
      // The rows of an image, or else those of a matrix.
      splitChains(model, [](int64_t rank) { return Axes{2, rank - 2}; });
    }
  }
};
} // namespace

} // namespace onnxc
