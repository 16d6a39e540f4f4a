// A chain grows backwards from the op whose result is kept whole, through all
// that is too large to keep. For each strip of that result, one pass back finds
// the rows that each member must compute, and one pass forward copies the
// members for those rows. Rows under a window that two strips share are
// computed twice.

#include "dialects/Graph/Builder.h"
#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

namespace onnxc {

#define GEN_PASS_DEF_RUNINSTRIPS
#include "passes/Passes.h.inc"

using namespace graph;

constexpr int64_t maxStrips = 64;
/// With more multiplications than this for each byte that it stores, a chain is
/// compute-bound.
constexpr int64_t maxIntensity = 16;
/// A chain that is not split is tried again with an earlier end, which shortens
/// it by at least 1 / retryParts. That keeps the time linear in its length.
constexpr size_t retryParts = 128;

namespace {

struct Rows {
  int64_t from = INT64_MAX, to = INT64_MIN;
  int64_t count() const { return to - from; }
};

/// Row `i` of a result needs the `extent` rows from `i * stride - pad` of an
/// operand.
struct Footprint {
  int64_t stride = 1, extent = 1, pad = 0;
};

class Chain {
public:
  Chain(Operation *last, int64_t axis, int64_t limit);

  /// The largest tensor between two kernels of the chain that is over the
  /// limit.
  int64_t largestIntermediate() const { return largest; }
  bool isMemoryBound() const;
  /// The last few members, which need not be tried as the end of another chain.
  ArrayRef<Operation *> tail() const {
    return members.getArrayRef().take_front(members.size() / retryParts);
  }
  void split(DenseSet<Operation *> &erased, bool forSpeed) const;

private:
  std::optional<Footprint> footprintOf(Operation *op) const;
  static bool hasRows(OpOperand &use) {
    return use.getOperandNumber() == 0 || belongsTo<Pointwise>(use.getOwner());
  }
  int64_t heightOf(Value tensor) const {
    return shapeOf(tensor)[axis].constantTerm();
  }
  Rows inputRowsOf(Operation *op, Rows own) const;
  DenseMap<Operation *, Rows> rowsFor(Rows wanted) const;
  std::optional<double> workRatio(int64_t height) const;
  Expr build(graph::Builder &b, Rows wanted) const;

  int64_t axis, limit, largest = 0, stored = 0;
  /// In reverse order: the end of the chain comes first.
  SetVector<Operation *> members;
};

} // namespace

static int64_t bytesOf(Operation *op) {
  return expectedBytes(typeOf(op->getResult(0)).getNumBytes());
}

/// None if the op cannot be cut along the axis.
std::optional<Footprint> Chain::footprintOf(Operation *op) const {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0 || axis < 0 ||
      axis >= typeOf(op->getResult(0)).getRank() ||
      !shapeOf(op->getResult(0))[axis].isStatic())
    return std::nullopt;
  auto when = [](bool can) {
    return can ? std::optional(Footprint()) : std::nullopt;
  };
  return TypeSwitch<Operation *, std::optional<Footprint>>(op)
      .Case<ConvOp, PoolOp>([&](auto windows) -> std::optional<Footprint> {
        if (axis == 0)
          return Footprint();
        if (axis != 2 ||
            !asStatic({windows.getWindow()[0], windows.getPads()[0],
                       shapeOf(windows.getInput())[2]}))
          return std::nullopt;
        return Footprint{windows.getStrides()[0],
                         (windows.getWindow()[0].constantTerm() - 1) *
                                 windows.getDilations()[0] +
                             1,
                         windows.getPads()[0].constantTerm()};
      })
      .Case<SoftmaxOp, NormalizeOp>(
          [&](auto rows) { return when(rows.getAxis() != axis); })
      .Case([&](ProductOpInterface product) {
        return when(product.getRowAxis() == axis);
      })
      .Default([&](Operation *) { return when(belongsTo<Pointwise>(op)); });
}

Chain::Chain(Operation *last, int64_t axis, int64_t limit)
    : axis(axis), limit(limit) {
  auto isLater = [](Operation *a, Operation *b) {
    return b->isBeforeInBlock(a);
  };
  std::set<Operation *, decltype(isLater)> candidates{last};
  while (!candidates.empty()) {
    Operation *op = candidates.extract(candidates.begin()).value();
    bool isUsedOnlyInChain = llvm::all_of(op->getUses(), [&](OpOperand &use) {
      return members.contains(use.getOwner()) && hasRows(use);
    });
    if (!footprintOf(op) || (op != last && !isUsedOnlyInChain))
      continue;
    // What only pointwise ops use is in their kernel, and so is never stored.
    bool isStored =
        op != last && !llvm::all_of(op->getUsers(), belongsTo<Pointwise>);
    if (isStored && bytesOf(op) <= limit)
      continue;
    members.insert(op);
    if (isStored) {
      largest = std::max(largest, bytesOf(op));
      stored += bytesOf(op);
    }
    for (OpOperand &use : op->getOpOperands())
      if (Operation *producer = use.get().getDefiningOp();
          hasRows(use) && producer && producer->getBlock() == op->getBlock())
        candidates.insert(producer);
  }
}

/// The rows of its operands that `op` reads for its rows `own`, less padding.
Rows Chain::inputRowsOf(Operation *op, Rows own) const {
  auto [stride, extent, pad] = footprintOf(op).value_or(Footprint());
  return {std::max<int64_t>(own.from * stride - pad, 0),
          std::min((own.to - 1) * stride - pad + extent,
                   heightOf(op->getOperand(0)))};
}

DenseMap<Operation *, Rows> Chain::rowsFor(Rows wanted) const {
  DenseMap<Operation *, Rows> rows{{members.front(), wanted}};
  for (Operation *op : members) {
    Rows input = inputRowsOf(op, rows[op]);
    for (OpOperand &use : op->getOpOperands())
      if (Operation *producer = use.get().getDefiningOp();
          members.contains(producer))
        rows[producer] = {std::min(rows[producer].from, input.from),
                          std::max(rows[producer].to, input.to)};
  }
  return rows;
}

/// The work in strips of this height, divided by the work without strips. None
/// if a strip would read only padding.
std::optional<double> Chain::workRatio(int64_t height) const {
  double whole = 0, done = 0;
  int64_t total = heightOf(members.front()->getResult(0));
  for (int64_t from = 0; from < total; from += height) {
    DenseMap<Operation *, Rows> rows =
        rowsFor({from, std::min(from + height, total)});
    for (Operation *op : members) {
      if (inputRowsOf(op, rows[op]).count() < 1)
        return std::nullopt;
      auto bytes = static_cast<double>(bytesOf(op));
      whole += from == 0 ? bytes : 0;
      done += bytes * static_cast<double>(rows[op].count()) /
              static_cast<double>(heightOf(op->getResult(0)));
    }
  }
  return done / whole;
}

Expr Chain::build(graph::Builder &b, Rows wanted) const {
  DenseMap<Operation *, Rows> rows = rowsFor(wanted);
  DenseMap<Operation *, Value> copies;
  for (Operation *op : llvm::reverse(members)) {
    b.setLoc(op->getLoc());
    Rows own = rows[op], input = inputRowsOf(op, own);
    SmallVector<Value> operands;
    for (OpOperand &use : op->getOpOperands()) {
      Operation *producer = use.get().getDefiningOp();
      bool isMember = members.contains(producer);
      Expr x = b(isMember ? copies[producer] : use.get());
      operands.push_back(
          hasRows(use)
              ? x.slice(axis, input.from - (isMember ? rows[producer].from : 0),
                        input.count())
              : x);
    }
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    Shape shape(shapeOf(op->getResult(0)));
    shape[axis] = own.count();
    copies[op] = copy->getResult(0);
    copies[op].setType(
        TensorType::get(shape, typeOf(op->getResult(0)).getElementType()));
    TypeSwitch<Operation *>(copy).Case<ConvOp, PoolOp>([&](auto windows) {
      Shape pads(windows.getPads());
      if (axis == 2)
        pads[0] += input.from - own.from * windows.getStrides()[0];
      windows.setPads(pads);
    });
  }
  return b(copies[members.front()]);
}

bool Chain::isMemoryBound() const {
  Size products = 0;
  for (Operation *op : members)
    if (auto product = dyn_cast<ProductOpInterface>(op))
      products += product.getNumMultiplyAdds();
  return products.isStatic() && provedAtMost(products, stored * maxIntensity);
}

/// The tensors of a strip should be small beside the limit. Strips are then
/// made taller until they repeat little work.
void Chain::split(DenseSet<Operation *> &erased, bool forSpeed) const {
  double maxWorkRatio = forSpeed ? 1.2 : 2;
  Operation *last = members.front();
  int64_t total = heightOf(last->getResult(0));
  int64_t height = llvm::divideCeilSigned(
      total,
      std::min(llvm::divideCeilSigned((forSpeed ? 2 : 4) * largest, limit),
               maxStrips));
  while (height < total && workRatio(height).value_or(HUGE_VAL) > maxWorkRatio)
    height += llvm::divideCeilSigned(height, 2);
  if (height >= total)
    return;

  graph::Builder b(last);
  SmallVector<Expr> strips;
  for (int64_t from = 0; from < total; from += height)
    strips.push_back(build(b, {from, std::min(from + height, total)}));
  last->getResult(0).replaceAllUsesWith(b.concat(strips, axis));
  erased.insert_range(members);
}

namespace {
struct RunInStrips : impl::RunInStripsBase<RunInStrips> {
  using RunInStripsBase::RunInStripsBase;

  /// `axesOf` gives the axes to choose from, for a result of some rank.
  void splitChains(func::FuncOp model, function_ref<Axes(int64_t)> axesOf) {
    DenseSet<Operation *> erased, skipped;
    SmallVector<Operation *> ops = tensorOpsIn(model);
    if (llvm::none_of(ops, [&](Operation *op) {
          return op->getNumResults() == 1 && bytesOf(op) > above;
        }))
      return;
    for (Operation *op : llvm::reverse(ops)) {
      if (!erased.contains(op) && !skipped.contains(op) &&
          (belongsTo<Pointwise>(op) || belongsTo<Heavy>(op)) && above > 0) {
        SmallVector<Chain, 2> chains;
        for (int64_t axis : axesOf(typeOf(op->getResult(0)).getRank()))
          skipped.insert_range(chains.emplace_back(op, axis, above).tail());
        auto *best =
            std::ranges::max_element(chains, {}, &Chain::largestIntermediate);
        if (best != chains.end() && best->largestIntermediate() > 0 &&
            (!forSpeed || best->isMemoryBound()))
          best->split(erased, forSpeed);
      }
      if (erased.erase(op))
        op->erase();
    }
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      // A strip of a whole batch of images would be too large for a cache.
      if (forSpeed)
        splitChains(model, [](int64_t rank) { return Axes(rank > 3, 0); });
      // The rows of an image, or else those of a matrix.
      splitChains(model, [](int64_t rank) { return Axes{2, rank - 2}; });
    }
  }
};
} // namespace

} // namespace onnxc
