// One sweep from the end of a block finds its chains: each op whose result is
// needed whole is tried as a root. A skip connection that is too large to keep
// is then a member of two chains, and so is the input of a global pooling.

#include "passes/Pieces/Splitting.h"

#include "mlir/Transforms/RegionUtils.h"

#include <numeric>
#include <ranges>

namespace onnxc {

using namespace graph;

/// No piece is so small that its chain takes more than this many times as long.
constexpr double worstSlowdown = 3;

/// A view that is needed whole costs nothing, but a reshape may undo the
/// flattening of a batch.
static bool mayBeRoot(Operation *op) {
  if (isa<ReshapeOp>(op))
    return op->getOperand(0).hasOneUse() &&
           !asStatic(shapeOf(op->getResult(0)));
  return op->getNumResults() == 1 && !takesNoMemory(op);
}

/// Its operands, and what its branches or its body use from outside.
static SmallVector<Value> tensorsUsedBy(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  if (isa<IfOp, LoopOp>(op))
    getUsedValuesDefinedAbove(op->getRegions(), used);
  return {used.begin(), used.end()};
}

//===--- Liveness ---------------------------------------------------------===//

namespace {
/// An op or a chain. One with no bytes is a part of its users, so its inputs
/// live as long as they need it.
struct Step {
  SmallVector<std::pair<Value, double>, 1> results;
  SmallVector<Value> inputs;
  bool isPartOfUsers = false;
};
} // namespace

static SmallVector<double> bytesAliveAt(ArrayRef<Step> steps,
                                        DenseMap<Value, size_t> &lastUses) {
  SmallVector<double> alive(steps.size() + 1);
  for (size_t position : llvm::reverse(llvm::seq(steps.size()))) {
    size_t until = position;
    for (auto [result, bytes] : steps[position].results) {
      size_t last = std::max(lastUses.lookup(result), position);
      alive[position] += bytes;
      alive[last + 1] -= bytes;
      until = steps[position].isPartOfUsers ? last : until;
    }
    for (Value input : steps[position].inputs)
      lastUses[input] = std::max(lastUses.lookup(input), until);
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return alive;
}

/// Whether a tensor lies in the caller's buffer, or in that of an outer loop.
static bool liesOutside(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<func::ReturnOp, plan::PlaceOp>(user) ||
           (isa<ReshapeOp>(user) && liesOutside(user->getResult(0)));
  });
}

//===--- One chain --------------------------------------------------------===//

namespace {
/// A chain's memory and time, by the units in a piece.
class ChainCost {
public:
  ChainCost(const Chain &chain, const CostModel &model);

  double bytesFor(int64_t piece) const;
  double cyclesFor(int64_t piece) const;
  /// The smallest piece that takes at most so many cycles.
  int64_t leastWithin(double cycles) const {
    return firstPiece([&](int64_t n) { return cyclesFor(n) <= cycles; });
  }
  int64_t least() const {
    return leastWithin(worstSlowdown * cyclesFor(units));
  }
  /// The largest piece that fits; zero if none does.
  int64_t mostWithin(double bytes) const {
    return firstPiece([&](int64_t n) { return bytesFor(n) > bytes; }) - 1;
  }

  const int64_t units;

private:
  int64_t firstPiece(function_ref<bool(int64_t)> holds) const {
    auto pieces = std::views::iota(int64_t{1}, units + 1);
    return 1 + (std::ranges::partition_point(pieces, std::not_fn(holds)) -
                pieces.begin());
  }

  struct Member {
    Operation *op;
    double extent, rate, halo, bytes;
    CostModel::Cost cost;
  };
  SmallVector<Member> members;
};
} // namespace

ChainCost::ChainCost(const Chain &chain, const CostModel &model)
    : units(static_cast<int64_t>(
          std::clamp<double>(model.valueOf(chain.units()), 1, maxDimension))) {
  for (const auto &[op, member] : llvm::reverse(chain.members)) {
    bool isUsedInside = llvm::any_of(op->getUsers(), [&](Operation *user) {
      return chain.members.contains(user);
    });
    members.push_back(
        {op, std::max(model.valueOf(extentOf(op, member.rows.axis)), 1.0),
         model.valueOf(member.rows.rate),
         static_cast<double>(member.rows.halo()),
         isUsedInside && isStored(op) ? model.bytesOf(op->getResult(0)) : 0,
         model.costOf(op)});
  }
}

double ChainCost::bytesFor(int64_t piece) const {
  std::vector<Step> steps;
  for (const Member &m : members) {
    double rows =
        std::min(m.rate * static_cast<double>(piece) + m.halo, m.extent);
    steps.push_back({{{m.op->getResult(0), m.bytes * rows / m.extent}},
                     m.op->getOperands(),
                     m.bytes == 0});
  }
  DenseMap<Value, size_t> lastUses;
  return std::ranges::max(bytesAliveAt(steps, lastUses));
}

double ChainCost::cyclesFor(int64_t piece) const {
  auto trips = static_cast<double>(llvm::divideCeilSigned(units, piece));
  double cycles = 0;
  for (const Member &m : members)
    cycles += m.cost.cycles *
                  std::clamp(1 + (trips - 1) * m.halo / m.extent, 1.0, trips) +
              m.cost.cyclesPerLaunch * trips;
  return cycles;
}

//===--- The chains of a block --------------------------------------------===//

namespace {
class ChainFinder {
public:
  ChainFinder(Block &block, const Splitting::Rules &rules,
              Footprints &footprints, const CostModel &model)
      : block(block), rules(rules), footprints(footprints), model(model) {}

  /// The latest comes first.
  std::vector<Chain> find();

  /// The ops whose results exist whole.
  DenseSet<Operation *> whole;

private:
  bool isLarge(Operation *op) const {
    return model.bytesOf(op->getResult(0)) > rules.mostKept ||
           rules.recomputed.contains(op);
  }
  std::optional<Chain> grow(ArrayRef<Chain::Root> roots) const;
  double largestInputOf(const Chain &chain) const;
  std::optional<Chain> bestChainFor(Operation *root);
  std::optional<Chain> merged(const Chain &earlier, const Chain &later) const;
  bool isAvailableAt(Value tensor, Operation *place) const;
  std::vector<Chain> sweep();

  Block &block;
  const Splitting::Rules &rules;
  Footprints &footprints;
  const CostModel &model;
  DenseSet<Operation *> hopeless;
};
} // namespace

std::optional<Chain> ChainFinder::grow(ArrayRef<Chain::Root> roots) const {
  std::optional<Chain> chain =
      Chain::grow(roots, footprints, [&](Operation *op, bool hasOtherUsers) {
        if (Operation *end = rules.keptUntil.lookup(op))
          return !roots.front().op->isBeforeInBlock(end);
        if (op->getNumResults() != 1 || (mayBeRoot(op) && whole.contains(op)))
          return false;
        return takesNoMemory(op) || isLarge(op) ||
               (!isStored(op) && !hasOtherUsers);
      });
  if (chain && ((rules.isOuter && chain->hasHalos()) ||
                (!rules.allowsLoops && !chain->hasStaticShapes())))
    return std::nullopt;
  return chain;
}

double ChainFinder::largestInputOf(const Chain &chain) const {
  double largest = 0;
  for (Value input : chain.inputs)
    if (Operation *producer = rootOf(input).getDefiningOp();
        producer && producer->getBlock() == &block && !takesNoMemory(producer))
      largest = std::max(largest, model.bytesOf(rootOf(input)));
  return largest;
}

/// An inner axis must do much better than an outer one, whose rows are longer.
std::optional<Chain> ChainFinder::bestChainFor(Operation *root) {
  auto spares = [&](const Chain &chain) {
    return llvm::any_of(llvm::make_first_range(chain.members),
                        [&](Operation *op) {
                          return op != root && isStored(op) && isLarge(op);
                        });
  };
  std::optional<Chain> best;
  double leastBytes = HUGE_VAL;
  SmallVector<Operation *> tried;
  for (int64_t axis : llvm::seq(typeOf(root->getResult(0)).getRank())) {
    std::optional<Chain> chain = model.valueOf(extentOf(root, axis)) > 1
                                     ? grow({{root, {axis}}})
                                     : std::nullopt;
    if (!chain)
      continue;
    llvm::append_range(tried, llvm::make_first_range(chain->members));
    if (!spares(*chain))
      continue;
    ChainCost cost(*chain, model);
    double bytes = largestInputOf(*chain) +
                   (rules.isOuter ? 0 : cost.bytesFor(cost.least()));
    if (cost.units > 1 && bytes < leastBytes / 2)
      std::tie(best, leastBytes) = std::pair(std::move(chain), bytes);
  }
  if (!best)
    hopeless.insert_range(llvm::make_filter_range(tried, belongsTo<Pointwise>));
  return best;
}

std::vector<Chain> ChainFinder::sweep() {
  // Recomputing without a limit would take time in the square of the ops.
  int64_t allowance = 8 * std::ssize(block.getOperations());
  std::vector<Chain> chains;
  DenseSet<Operation *> needed;
  hopeless.clear();
  auto need = [&](Value tensor) {
    needed.insert(tensor.getDefiningOp());
    whole.insert(tensor.getDefiningOp());
  };
  for (Operation &op : llvm::reverse(block)) {
    if (!needed.contains(&op) && wouldOpBeTriviallyDead(&op))
      continue;
    std::optional<Chain> chain =
        mayBeRoot(&op) && !hopeless.contains(&op) && allowance > 0
            ? bestChainFor(&op)
            : std::nullopt;
    if (chain) {
      allowance -= std::ssize(chain->members);
      llvm::for_each(chain->inputs, need);
      chains.push_back(std::move(*chain));
    } else {
      llvm::for_each(tensorsUsedBy(&op), need);
    }
  }
  whole = std::move(needed);
  return chains;
}

/// Whether it is there, or is a view or a constant that can be moved there.
bool ChainFinder::isAvailableAt(Value tensor, Operation *place) const {
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getBlock() != &block || op->isBeforeInBlock(place))
    return true;
  return !mayBeRoot(op) && takesNoMemory(op) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return isAvailableAt(operand, place);
         });
}

/// One chain with the roots of both, if they have a large member in common.
std::optional<Chain> ChainFinder::merged(const Chain &earlier,
                                         const Chain &later) const {
  const auto *shared = llvm::find_if(later.members, [&](const auto &member) {
    return isStored(member.first) && earlier.members.contains(member.first);
  });
  if (shared == later.members.end())
    return std::nullopt;
  Size own = shared->second.rows.rate,
       other = earlier.members.find(shared->first)->second.rows.rate;
  if (own == other)
    own = other = 1;
  if (!own.isStatic() || !other.isStatic() ||
      !provedAtMost(own * other, maxDimension))
    return std::nullopt;
  SmallVector<Chain::Root> roots;
  for (const auto &[chain, factor] :
       {std::pair(&later, other), {&earlier, own}})
    for (Chain::Root root : chain->roots) {
      root.rows.rate *= factor;
      roots.push_back(std::move(root));
    }

  std::optional<Chain> both = grow(roots);
  Operation *first = earlier.roots.back().op, *last = later.roots.front().op;
  auto guardsWhatFollows = [](Operation &op) {
    return !isMemoryEffectFree(&op) && !plan::isDoneAhead(&op);
  };
  auto isKnown = [&](Value input) {
    return (earlier.inputs.contains(input) || later.inputs.contains(input)) &&
           isAvailableAt(input, first);
  };
  if (!both || !first->isBeforeInBlock(last) ||
      std::any_of(first->getIterator(), last->getIterator(),
                  guardsWhatFollows) ||
      !llvm::all_of(both->inputs, isKnown))
    return std::nullopt;
  return both;
}

std::vector<Chain> ChainFinder::find() {
  // The first sweep learns what earlier ops need whole, and is not worth
  // computing again.
  sweep();
  std::vector<Chain> chains;
  for (Chain &chain : sweep()) {
    constexpr size_t mostTried = 8;
    size_t first = chains.size() - std::min(chains.size(), mostTried);
    for (size_t k : llvm::reverse(llvm::seq(first, chains.size())))
      if (std::optional<Chain> both = merged(chain, chains[k])) {
        chain = std::move(*both);
        chains.erase(chains.begin() + static_cast<ptrdiff_t>(k));
      }
    chains.push_back(std::move(chain));
  }
  return chains;
}

//===--- Their pieces -----------------------------------------------------===//

/// A smaller piece than fits leaves room for threads, and suits the cache.
static void planPieces(Splitting::Part &part, const ChainCost &cost,
                       double room) {
  constexpr double tolerated = 1.02;
  part.units = cost.units;
  part.least = cost.least();
  part.planned = std::max(cost.mostWithin(room - part.beside), part.least);
  if (part.planned < part.units && !part.chain.hasStaticShapes())
    part.planned =
        std::clamp(cost.leastWithin(tolerated * cost.cyclesFor(part.planned)),
                   part.least, part.planned);
  part.planned = llvm::divideCeilSigned(
      part.units, llvm::divideCeilSigned(part.units, part.planned));
}

static SmallVector<Operation *>
largestAliveAt(size_t position, ArrayRef<Step> steps,
               const DenseMap<Value, size_t> &lastUses) {
  SmallVector<std::pair<Value, double>> alive;
  for (const Step &step : steps.take_front(position + 1))
    for (auto result : step.results)
      if (result.second > 0 && lastUses.lookup(result.first) >= position)
        alive.push_back(result);
  std::ranges::stable_sort(alive, std::greater(),
                           &std::pair<Value, double>::second);
  return llvm::map_to_vector(
      alive, [](auto result) { return result.first.getDefiningOp(); });
}

Splitting Splitting::find(Block &block, const Rules &rules, double room,
                          Footprints &footprints, const CostModel &model) {
  ChainFinder finder(block, rules, footprints, model);
  Splitting splitting;
  splitting.rules = rules;
  DenseMap<Operation *, size_t> partOf;
  DenseSet<Value> chainInputs;
  std::vector<Chain> chains = finder.find();
  for (Chain &chain : llvm::reverse(chains)) {
    for (const Chain::Root &root : chain.roots)
      partOf[root.op] = splitting.parts.size();
    chainInputs.insert_range(llvm::map_range(chain.inputs, rootOf));
    splitting.parts.push_back({std::move(chain)});
  }

  auto resultOf = [&](Value tensor, bool isWritten) {
    return std::pair(
        tensor, isWritten && !liesOutside(tensor) ? model.bytesOf(tensor) : 0);
  };
  std::vector<Step> steps;
  SmallVector<size_t> stepOfPart(splitting.parts.size());
  for (Operation &op : block) {
    if (auto found = partOf.find(&op); found != partOf.end()) {
      const Chain &chain = splitting.parts[found->second].chain;
      if (&op != chain.roots.back().op)
        continue;
      stepOfPart[found->second] = steps.size();
      Step &step = steps.emplace_back();
      step.inputs.assign(chain.inputs.begin(), chain.inputs.end());
      for (const Chain::Root &root : chain.roots)
        step.results.push_back(resultOf(root.op->getResult(0), true));
    } else if (finder.whole.contains(&op) || !wouldOpBeTriviallyDead(&op)) {
      Step &step = steps.emplace_back();
      step.inputs = tensorsUsedBy(&op);
      step.isPartOfUsers =
          op.getNumResults() == 1 && !isStored(&op) &&
          (takesNoMemory(&op) || !chainInputs.contains(op.getResult(0)));
      for (Value result : op.getResults())
        step.results.push_back(resultOf(result, !step.isPartOfUsers));
      auto [cycles, perLaunch] = model.costOf(&op);
      splitting.cycles += cycles + perLaunch;
    }
  }

  DenseMap<Value, size_t> lastUses;
  SmallVector<double> needed = bytesAliveAt(steps, lastUses), least = needed;
  for (auto [part, step] : llvm::zip(splitting.parts, stepOfPart)) {
    ChainCost cost(part.chain, model);
    part.beside = needed[step];
    planPieces(part, cost, room);
    needed[step] += cost.bytesFor(part.planned);
    least[step] += cost.bytesFor(part.least);
    splitting.cycles += cost.cyclesFor(part.planned);
  }
  splitting.peakBytes = std::ranges::max(needed);
  for (double bytes : needed)
    splitting.excessBytes += std::max(bytes - room, 0.0);
  splitting.crowd = largestAliveAt(
      std::ranges::max_element(least) - least.begin(), steps, lastUses);
  return splitting;
}

} // namespace onnxc
