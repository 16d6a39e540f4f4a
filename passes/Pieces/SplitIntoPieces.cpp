// Chooses which tensors to keep whole: the fastest way that fits the room, or
// else the smallest. It tries a series of limits on their size, and then
// improves on those tensor by tensor.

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
/// The search among the splittings of a block, for inputs of one size.
class Search {
public:
  Search(Block &block, double room, Footprints &footprints,
         const SplitIntoPiecesOptions &options, double unbounded)
      : block(block), room(room), allowsLoops(options.allowsLoops),
        footprints(footprints),
        costs(footprints.facts, options.multiplyAddsPerCycle, options.streams,
              unbounded),
        whole(find({})) {}

  bool fits(const Splitting &splitting) const {
    return splitting.peakBytes <= room;
  }
  Splitting find(Splitting::Rules rules) const {
    rules.allowsLoops = allowsLoops;
    return Splitting::find(block, rules, room, footprints, costs);
  }
  Splitting findBest() const;

private:
  bool isBetter(const Splitting &a, const Splitting &b) const {
    return fits(b) ? fits(a) && a.cycles < b.cycles : a.peakBytes < b.peakBytes;
  }
  SmallVector<double> limitsToTry() const;
  Splitting thinOut(Splitting::Rules &rules, Operation *spared) const;
  Splitting keepForAWhile(const Splitting &start) const;

  Block &block;
  double room;
  bool allowsLoops;
  Footprints &footprints;
  CostModel costs;

public:
  /// The one that splits nothing.
  const Splitting whole;
};
} // namespace

/// Just below each size that a stored tensor has, from the largest down.
SmallVector<double> Search::limitsToTry() const {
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

/// Starts from rules that keep too much, and gives up one tensor at a time, of
/// those that are alive where the room is tightest.
Splitting Search::thinOut(Splitting::Rules &rules, Operation *spared) const {
  constexpr size_t mostRounds = 12, mostTried = 5;
  auto penaltyOf = [&](const Splitting &splitting) {
    constexpr double weightOfExcess = 20;
    return splitting.cycles / whole.cycles +
           weightOfExcess * splitting.excessBytes / room;
  };
  Splitting best = find(rules);
  for (size_t round = 0; round < mostRounds; ++round) {
    Operation *chosen = nullptr;
    SmallVector<Operation *> crowd(ArrayRef(best.crowd).take_front(mostTried));
    llvm::erase(crowd, spared);
    for (Operation *op : crowd) {
      Splitting::Rules tried = rules;
      tried.recomputed.insert(op);
      if (Splitting other = find(tried); penaltyOf(other) < penaltyOf(best))
        std::tie(best, chosen) = std::pair(std::move(other), op);
    }
    if (!chosen)
      break;
    rules.recomputed.insert(chosen);
  }
  return best;
}

/// A tensor that three chains compute may be too large to keep until the last,
/// and yet fit between the others.
Splitting Search::keepForAWhile(const Splitting &start) const {
  constexpr size_t mostTried = 16;
  llvm::MapVector<Operation *, SmallVector<Operation *>> rootsOf;
  for (const Splitting::Part &part : start.parts)
    for (Operation *op : llvm::make_first_range(part.chain.members))
      if (isStored(op) && costs.bytesOf(op->getResult(0)) < room)
        rootsOf[op].push_back(part.chain.roots.back().op);
  rootsOf.remove_if([](const auto &entry) { return entry.second.size() < 3; });
  Splitting best = start;
  for (const auto &[op, roots] : rootsOf.getArrayRef().take_front(mostTried)) {
    Splitting::Rules tried = start.rules;
    tried.keptUntil[op] = roots.back();
    if (Splitting other = find(tried); isBetter(other, best))
      best = std::move(other);
  }
  return best;
}

/// The tensor that is given up first may be the one that spared the most work,
/// so a second try keeps it.
Splitting Search::findBest() const {
  constexpr double goodEnough = 1.1;
  constexpr size_t mostStarts = 3;
  Splitting best = whole;
  auto consider = [&](Splitting other) {
    if (isBetter(other, best))
      best = std::move(other);
  };
  SmallVector<double> tooLarge;
  for (double limit : fits(whole) ? SmallVector<double>() : limitsToTry()) {
    consider(find({limit}));
    if (!fits(best) && limit < room)
      tooLarge.push_back(limit);
  }
  for (double limit : ArrayRef(tooLarge).take_front(mostStarts)) {
    if (fits(best) && best.cycles <= goodEnough * whole.cycles)
      break;
    Splitting::Rules first{limit}, second{limit};
    consider(thinOut(first, /*spared=*/nullptr));
    if (!first.recomputed.empty())
      consider(thinOut(second, first.recomputed.front()));
  }
  return fits(best) ? keepForAWhile(best) : best;
}

namespace {
class Splitter {
public:
  Splitter(func::FuncOp model, Block &block, double room,
           const SplitIntoPiecesOptions &options);

  void run(bool mayNest);

private:
  Search search(double within, double unbounded = Size::middling) {
    return {block, within, footprints, options, unbounded};
  }
  Splitting findForLargestInputs();
  Block *apply(const Splitting::Part &part, bool isOuter) const;

  func::FuncOp model;
  Block &block;
  double room;
  const SplitIntoPiecesOptions &options;
  SizeFacts facts;
  Footprints footprints;
  bool isUnbounded;
};
} // namespace

Splitter::Splitter(func::FuncOp model, Block &block, double room,
                   const SplitIntoPiecesOptions &options)
    : model(model), block(block), room(room), options(options), facts(model),
      footprints(facts),
      isUnbounded(options.allowsLoops && llvm::any_of(block, [&](auto &op) {
                    if (!isStored(&op))
                      return false;
                    TensorType type = facts.capacityOf(typeOf(op.getResult(0)));
                    return !dependsOnData(type.getShape()) &&
                           !llvm::all_of(type.getShape(), isBounded);
                  })) {}

/// Dimensions with no bound are planned for the largest size that fits, as long
/// as it costs little time. Smaller inputs then take larger pieces.
Splitting Splitter::findForLargestInputs() {
  constexpr double tolerated = 1.5, precision = 1.15;
  double fitting = 16, tooLarge = 1 << 20;
  std::optional<Splitting> largest;
  while (tooLarge > precision * fitting) {
    double size = std::round(std::sqrt(fitting * tooLarge));
    Search own = search(room, size);
    Splitting best = own.findBest();
    bool isGood = own.fits(best) && best.cycles <= tolerated * own.whole.cycles;
    (isGood ? fitting : tooLarge) = size;
    if (isGood)
      largest = std::move(best);
  }
  return largest ? *largest : search(room).findBest();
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
  Search usual = search(isUnbounded ? 0 : room);
  if (usual.fits(usual.whole))
    return;
  Splitting outer = mayNest && options.allowsLoops
                        ? usual.find({.mostKept = 0, .isOuter = true})
                        : usual.whole;
  bool isOuter = !outer.parts.empty();
  Splitting inner = isUnbounded && !isOuter ? usual.whole : usual.findBest();
  if (isOuter && usual.fits(outer))
    isOuter = !usual.fits(inner) || outer.cycles <= inner.cycles;
  else // Splitting further inside its loops cannot shrink what lies beside
       // them.
    isOuter &= outer.peakBytes <= worthwhile * usual.whole.peakBytes &&
               llvm::all_of(outer.parts, [&](const Splitting::Part &part) {
                 return part.beside <= std::max(room, inner.peakBytes);
               });
  Splitting chosen = isOuter       ? outer
                     : isUnbounded ? findForLargestInputs()
                                   : inner;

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
