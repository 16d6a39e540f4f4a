// Chooses among the ways to split a model, by the largest tensor that is kept
// whole: the fastest that fits the room, or else the smallest.

#include "lib/Support/Symbols.h"
#include "passes/Passes.h"
#include "passes/Pieces/Splitting.h"
#include "passes/Plan/SizeEstimates.h"

#include <set>

namespace onnxc {

#define GEN_PASS_DEF_SPLITINTOPIECES
#include "passes/Passes.h.inc"

/// With more pieces than this, even static sizes get a loop.
constexpr int64_t mostUnrolled = 32;

namespace {
class Splitter {
public:
  Splitter(func::FuncOp model, Block &block, double room,
           const SplitIntoPiecesOptions &options);

  void run(bool mayNest);

private:
  bool fits(const Splitting &splitting) const {
    return splitting.peakBytes <= room;
  }
  Splitting find(double mostKept, bool isOuter = false) const {
    return Splitting::find(block, {mostKept, isOuter, options.allowsLoops}, room,
                           costs);
  }
  SmallVector<double> limitsToTry() const;
  Splitting findBest() const;
  Splitting findForLargestInputs();
  Block *apply(const Splitting::Part &part, bool isOuter) const;

  func::FuncOp model;
  Block &block;
  double room;
  const SplitIntoPiecesOptions &options;
  SizeFacts facts;
  CostModel costs;
  bool isUnbounded;
};
} // namespace

Splitter::Splitter(func::FuncOp model, Block &block, double room,
                   const SplitIntoPiecesOptions &options)
    : model(model), block(block), room(room), options(options), facts(model),
      costs{facts, static_cast<double>(options.multiplyAddsPerCycle),
            options.streams} {
  CostModel larger = costs;
  larger.unbounded = maxDimension;
  isUnbounded = llvm::any_of(block, [&](Operation &op) {
    return isStored(&op) && facts.isKnownAhead(typeOf(op.getResult(0))) &&
           larger.bytesOf(op.getResult(0)) > costs.bytesOf(op.getResult(0));
  });
}

/// Just below each size that a stored tensor has, from the largest down.
SmallVector<double> Splitter::limitsToTry() const {
  constexpr double nearlyEqual = 0.85;
  constexpr size_t most = 16;
  std::set<double, std::greater<>> sizes;
  for (Operation &op : block)
    if (isStored(&op))
      sizes.insert(costs.bytesOf(op.getResult(0)));
  SmallVector<double> limits;
  for (double bytes : sizes)
    if (limits.size() < most && (limits.empty() || bytes <= limits.back()))
      limits.push_back(bytes * nearlyEqual);
  return limits;
}

Splitting Splitter::findBest() const {
  Splitting best = find(HUGE_VAL);
  if (fits(best))
    return best;
  for (double limit : limitsToTry()) {
    Splitting other = find(limit);
    if (fits(best) ? fits(other) && other.cycles < best.cycles
                   : other.peakBytes < best.peakBytes)
      best = std::move(other);
  }
  return best;
}

/// Dimensions with no bound are planned for the largest size that fits, as long
/// as it costs little time. Smaller inputs then take larger pieces.
Splitting Splitter::findForLargestInputs() {
  constexpr double tolerated = 1.4, precision = 1.1;
  double fitting = 16, tooLarge = 1 << 24;
  while (tooLarge > precision * fitting) {
    costs.unbounded = std::round(std::sqrt(fitting * tooLarge));
    Splitting best = findBest();
    bool isGood = fits(best) && best.cycles <= tolerated * find(HUGE_VAL).cycles;
    (isGood ? fitting : tooLarge) = costs.unbounded;
  }
  costs.unbounded = fitting;
  return findBest();
}

/// The chain runs at its first root, and a later one may use views that come
/// after that.
static void hoistBefore(Value tensor, Operation *place) {
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getBlock() != place->getBlock() || op->isBeforeInBlock(place))
    return;
  for (Value operand : op->getOperands())
    hoistBefore(operand, place);
  op->moveBefore(place);
}

/// Returns the body of the loop, if it makes one.
Block *Splitter::apply(const Splitting::Part &part, bool isOuter) const {
  const Chain &chain = part.chain;
  Operation *place = chain.roots.back().op;
  for (Value input : chain.inputs)
    hoistBefore(input, place);
  if (part.planned >= part.units && !isUnbounded) {
    chain.recompute();
    return nullptr;
  }
  if (chain.hasStaticShapes()) {
    if (options.allowsLoops &&
        (isOuter || part.units > mostUnrolled * part.planned))
      return chain.loop(part.planned);
    chain.unroll(std::max(
        part.planned, llvm::divideCeilSigned(part.units, 2 * mostUnrolled)));
    return nullptr;
  }
  graph::Builder b(place);
  Size piece = b.newPieceSize(isUnbounded ? part.least : part.planned);
  plan::PieceOp::create(b, piece, facts.capacityOf(chain.units()), isOuter);
  return chain.loop(piece);
}

static void eraseUnused(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

/// A batch is split first, since that repeats no work. The rest then has only
/// to fit one item.
void Splitter::run(bool mayNest) {
  constexpr double worthwhile = 0.6;
  Splitting whole = find(HUGE_VAL);
  if (fits(whole) && !isUnbounded)
    return;
  Splitting outer = mayNest && options.allowsLoops
                        ? Splitting::find(block, {0, /*isOuter=*/true},
                                          isUnbounded ? 0 : room, costs)
                        : whole;
  bool isOuter = !outer.parts.empty() &&
                 (outer.peakBytes <= worthwhile * whole.peakBytes ||
                  (fits(outer) && !isUnbounded));
  Splitting chosen = !isUnbounded ? findBest()
                     : isOuter    ? outer
                                  : findForLargestInputs();
  if (isOuter && fits(outer) && fits(chosen) && chosen.cycles < outer.cycles)
    isOuter = false;
  if (isOuter)
    chosen = std::move(outer);

  // From the last to the first, so that each root is replaced in the chains
  // that read it too.
  SmallVector<std::pair<Block *, double>> bodies;
  for (const Splitting::Part &part : llvm::reverse(chosen.parts))
    if (Block *body = apply(part, isOuter); body && isOuter)
      bodies.emplace_back(body, room - part.beside);
  eraseUnused(block);
  for (auto [body, left] : bodies) {
    eraseUnused(*body);
    Splitter(model, *body, left, options).run(/*mayNest=*/false);
  }
}

namespace {
struct SplitIntoPieces : impl::SplitIntoPiecesBase<SplitIntoPieces> {
  using SplitIntoPiecesBase::SplitIntoPiecesBase;

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect>();
  }

  void runOnOperation() override {
    SplitIntoPiecesOptions options{room, allowsLoops, multiplyAddsPerCycle,
                                   streams};
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      // The inner ones come first, since they are never copied or erased.
      SmallVector<Block *> blocks;
      SmallVector<Operation *> ops = tensorOpsIn(model);
      for (Operation *op : llvm::reverse(ops))
        if (isa<graph::IfOp, graph::LoopOp>(op))
          for (Region &region : op->getRegions())
            blocks.push_back(&region.front());
      blocks.push_back(&model.front());
      for (Block *block : blocks)
        Splitter(model, *block, static_cast<double>(room), options)
            .run(/*mayNest=*/true);
    }
  }
};
} // namespace

} // namespace onnxc
