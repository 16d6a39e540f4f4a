// Verifies a finished plan as a whole, independently of the pass that made it.

#include "dialects/Plan/Lifetimes.h"
#include "dialects/Plan/Verify.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>
#include <set>

namespace onnxc::plan {

namespace {

/// Checks that the buffers of one arena stay apart at any sizes.
///
/// A buffer can only name earlier `plan.alloc` ops as below it, so the order of
/// those ops is the order from bottom to top. The buffers that are alive at one
/// step cannot overlap if each names the next lower one among them. A sweep
/// over the steps checks that for each pair that becomes adjacent.
class ArenaVerifier {
public:
  void addBuffer(AllocOp buffer, Lifetimes::Span life);
  void addWorkspace(WorkspaceOp workspace, int64_t step) {
    events[step].workspace = workspace;
  }
  LogicalResult verify() const;

private:
  LogicalResult expectAbove(Operation *upper, size_t lower, int64_t step) const;

  /// What changes just before a step. Buffers are indices into `buffers`.
  struct Event {
    SmallVector<size_t, 2> starting, ended;
    WorkspaceOp workspace;
  };
  std::map<int64_t, Event> events;
  SmallVector<AllocOp> buffers;
  /// Each `plan.alloc`, with each buffer that it names as below it.
  DenseSet<std::pair<Operation *, Operation *>> liesAbove;
};

} // namespace

void ArenaVerifier::addBuffer(AllocOp buffer, Lifetimes::Span life) {
  if (life.last < life.first)
    return;
  events[life.first].starting.push_back(buffers.size());
  events[life.last + 1].ended.push_back(buffers.size());
  buffers.push_back(buffer);
  for (Value below : buffer.getBelow())
    liesAbove.insert({buffer, below.getDefiningOp()});
}

LogicalResult ArenaVerifier::expectAbove(Operation *upper, size_t lower,
                                         int64_t step) const {
  AllocOp below = buffers[lower];
  if (isa<WorkspaceOp>(upper)
          ? llvm::is_contained(upper->getOperands(), below.getResult())
          : liesAbove.contains({upper, below}))
    return success();
  InFlightDiagnostic error =
      upper->emitOpError("should lie above the next lower buffer that is "
                         "alive at step ")
      << step << ", and may overlap it instead";
  error.attachNote(below.getLoc()) << "the lower buffer";
  return error;
}

LogicalResult ArenaVerifier::verify() const {
  std::set<size_t> alive;
  for (const auto &[step, event] : events) {
    for (size_t buffer : event.ended)
      alive.erase(buffer);
    alive.insert(event.starting.begin(), event.starting.end());

    SmallVector<std::set<size_t>::iterator> haveNewNeighbour;
    for (size_t buffer :
         llvm::concat<const size_t>(event.starting, event.ended))
      haveNewNeighbour.append({alive.find(buffer), alive.upper_bound(buffer)});
    for (auto upper : haveNewNeighbour)
      if (upper != alive.end() && upper != alive.begin() &&
          failed(expectAbove(buffers[*upper], *std::prev(upper), step)))
        return failure();
    if (event.workspace && !alive.empty() &&
        failed(expectAbove(event.workspace, *alive.rbegin(), step)))
      return failure();
  }
  return success();
}

static LogicalResult verifyArenas(func::FuncOp model,
                                  const Lifetimes &lifetimes) {
  llvm::MapVector<DeviceAttr, ArenaVerifier> arenas;
  for (auto alloc : model.getOps<AllocOp>())
    if (!isDynamic(alloc))
      arenas[memoryOf(alloc)].addBuffer(alloc, lifetimes.of(alloc));
  model.walk([&](LaunchOp launch) {
    if (WorkspaceOp workspace = launch.getWorkspaceOp())
      arenas[memoryOf(launch.getOutput())].addWorkspace(
          workspace, lifetimes.stepOf(launch));
  });
  return success(llvm::all_of(
      llvm::make_second_range(arenas),
      [](const ArenaVerifier &arena) { return succeeded(arena.verify()); }));
}

/// Buffers that share a block must be alive one after the other.
static LogicalResult verifyBlocks(func::FuncOp model,
                                  const Lifetimes &lifetimes) {
  SmallVector<std::pair<Lifetimes::Span, AllocOp>> buffers;
  for (auto alloc : model.getOps<AllocOp>())
    if (isDynamic(alloc))
      buffers.emplace_back(lifetimes.of(alloc), alloc);
  llvm::stable_sort(buffers, [](const auto &a, const auto &b) {
    return a.first.first < b.first.first;
  });
  DenseMap<std::pair<DeviceAttr, uint64_t>, int64_t> lastSteps;
  for (auto [life, alloc] : buffers) {
    std::optional<uint64_t> block = alloc.getBlock();
    if (!block)
      return alloc.emitOpError("should have a block in a finished plan");
    int64_t &last =
        lastSteps.try_emplace({memoryOf(alloc), *block}, -1).first->second;
    if (life.first <= last)
      return alloc.emitOpError("should have block ")
             << *block << " to itself from step " << life.first
             << ", but another buffer has it until step " << last;
    last = life.last;
  }
  return success();
}

static LogicalResult verifyWeights(func::FuncOp model) {
  struct Placed {
    uint64_t start, end;
    WeightOp op;
  };
  SmallVector<Placed> weights;
  for (auto weight : model.getOps<WeightOp>()) {
    std::optional<uint64_t> offset = weight.getOffset();
    if (!offset)
      return weight.emitOpError("should have an offset in a finished plan");
    weights.push_back(
        {*offset, *offset + footprint(weight).constantTerm(), weight});
  }
  llvm::stable_sort(weights, [](const Placed &a, const Placed &b) {
    return std::pair(a.start, a.end) < std::pair(b.start, b.end);
  });
  for (auto [lower, upper] : llvm::zip(
           weights, ArrayRef(weights).drop_front(weights.empty() ? 0 : 1)))
    if (upper.start < lower.end)
      return WeightOp(upper.op).emitOpError("should start at byte ")
             << lower.end << " or later, where another weight ends, not at "
             << upper.start;
  return success();
}

/// The sizes that the host's program evaluates for a step.
static Shape sizesUsedBy(Operation *op) {
  return TypeSwitch<Operation *, Shape>(op)
      .Case<LaunchOp, DispatchOp, CallOp>(
          [](auto launch) { return Shape(launch.getOffsets()); })
      .Case<BindOp, BranchOp>([](auto read) { return Shape{read.getOffset()}; })
      .Case([](LoopOp loop) { return Shape{loop.getLimit()}; })
      .Case([](graph::AssignOp assign) { return Shape{assign.getValue()}; })
      .Case([](WorkspaceOp workspace) { return Shape{workspace.getBytes()}; })
      .Case([](AllocOp alloc) { return Shape(alloc.getType().getShape()); })
      .Default([](Operation *) { return Shape(); });
}

/// Some op must give a value to each symbol that depends on data.
static LogicalResult verifySymbols(func::FuncOp model) {
  SmallVector<Operation *> ops = tensorOpsIn(model);
  llvm::StringSet<> defined;
  for (Operation *op : ops)
    if (std::optional<Size> symbol = symbolDefinedBy(op);
        symbol && symbol->asSymbol())
      defined.insert(symbol->asSymbol()->name);

  for (Operation *op : ops) {
    std::string undefined;
    for (const Size &size : sizesUsedBy(op))
      forEachSymbol(size, [&](const Size::Atom &symbol) {
        if (symbol.name.starts_with(runTimeMark) &&
            !defined.contains(symbol.name))
          undefined = symbol.name;
      });
    if (!undefined.empty())
      return op->emitOpError("uses the symbol \"")
             << undefined << "\", which no op of the model gives a value";
  }
  return success();
}

/// MLIR verifies the attributes of a function before its ops, so the ops that
/// the checks above rely on may still be malformed.
static LogicalResult verifyEachOp(func::FuncOp model) {
  WalkResult result = model.walk([&](Operation *op) -> WalkResult {
    return op == model ? success() : op->getName().verifyInvariants(op);
  });
  return failure(result.wasInterrupted());
}

LogicalResult verifyFinishedPlan(func::FuncOp model) {
  if (failed(verifyEachOp(model)))
    return failure();
  Lifetimes lifetimes(model);
  return success(succeeded(verifyArenas(model, lifetimes)) &&
                 succeeded(verifyBlocks(model, lifetimes)) &&
                 succeeded(verifyWeights(model)) &&
                 succeeded(verifySymbols(model)));
}

} // namespace onnxc::plan
