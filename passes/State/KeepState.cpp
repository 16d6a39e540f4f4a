// Turns the inputs and outputs that `--state` pairs into state ops.

#include "dialects/Graph/Builder.h"
#include "dialects/Plan/Signature.h"
#include "dialects/Plan/State.h"
#include "lib/Support/Error.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"
#include "passes/Plan/SizeEstimates.h"
#include "passes/State/CacheUpdate.h"
#include "passes/State/HiddenKeys.h"
#include "passes/State/WrittenOnce.h"
#include "llvm/ADT/BitVector.h"

namespace onnxc {

#define GEN_PASS_DEF_KEEPSTATE
#include "passes/Passes.h.inc"

using namespace graph;

/// The largest shape that a state can have.
static Shape capacityOf(TensorType type) {
  Shape capacity;
  for (const Size &size : type.getShape()) {
    if (!isBounded(size))
      wrongUsage("its dimension '{0}' needs a bound: give --context, or --dim "
                 "{0}=0..2048",
                 size.asSymbol()->name);
    capacity.push_back(budgetedBytes(size));
  }
  if (isAbsurd(capacity))
    wrongUsage("its capacity of {0} is too large", toString(capacity));
  return capacity;
}

namespace {

class StateKeeper {
public:
  /// `cacheType` is f16 or bf16 to store caches of f32 in it, and else null.
  StateKeeper(func::FuncOp model, Type cacheType)
      : model(model), outputs(model.front().getTerminator()), b(outputs),
        cacheType(cacheType) {}

  void run();

private:
  /// Calls `visit` with each state's input and output, and adds the state's
  /// name to an error that it throws.
  void forEachState(function_ref<void(BlockArgument, OpOperand &)> visit);
  void checkTypes(BlockArgument input, Value next);
  plan::StateAttr describe(BlockArgument input, ArrayRef<Size> after,
                           std::optional<int64_t> axis, bool isWrittenOnce);
  void convertIfCache(BlockArgument input, OpOperand &next);
  void convertOther(BlockArgument input, OpOperand &next);
  void checkRoles();
  Shape reconcileSizes(ArrayRef<Size> before, ArrayRef<Size> after,
                       std::optional<int64_t> cacheAxis);
  void checkSizesAreDecided(Value input);
  void commitAndRemovePorts();
  plan::Port portOf(BlockArgument input) {
    return {typeOf(input), model.getArgAttrDict(input.getArgNumber())};
  }
  /// Whether the caller gives a dimension, by an input that is not state.
  bool isGivenByCaller(const Size &dim) {
    return llvm::any_of(model.getArguments(), [&](Value input) {
      return !nextValueOf(input) && llvm::is_contained(shapeOf(input), dim);
    });
  }

  func::FuncOp model;
  Operation *outputs;
  graph::Builder b;
  Type cacheType;
  /// The dimensions that a run changes, and to what.
  SmallVector<std::pair<Size, Size>> lengths;
  /// The branches that start a cache.
  SmallVector<Block *> firstRuns;
};

} // namespace

void StateKeeper::forEachState(
    function_ref<void(BlockArgument, OpOperand &)> visit) {
  for (BlockArgument input : model.getArguments())
    if (std::optional<int64_t> next = nextValueOf(input))
      try {
        b.setLoc(input.getLoc());
        visit(input, outputs->getOpOperand(*next));
      } catch (const Error &error) {
        throw Error(error.status, formatv("--state: '{0}': {1}",
                                          portOf(input).name, error.what()));
      }
}

/// Returns `after`, with the sizes of `before` where a run may not change them,
/// and adds the checks that it does not.
Shape StateKeeper::reconcileSizes(ArrayRef<Size> before, ArrayRef<Size> after,
                                  std::optional<int64_t> cacheAxis) {
  Shape shape(after);
  for (auto [axis, old, next] : llvm::enumerate(before, shape)) {
    if (old == next)
      continue;
    if (dependsOnData(next) && old.asSymbol() && !isGivenByCaller(old))
      unsupported("the size of its output depends on data");
    if (!old.asSymbol() || dependsOnData(next) ||
        (cacheAxis != static_cast<int64_t>(axis) && isGivenByCaller(old))) {
      if (provedDifferent(old, next))
        wrongUsage("its dimension {0} would become {1}; give that a range, as "
                   "with --dim past=0..2048",
                   old, next);
      b.require(next, Relation::Equal, old,
                "a dimension of the state would be {0}, and must stay {1}");
      next = old;
      continue;
    }
    for (const auto &[length, value] : lengths)
      if (length == old)
        b.require(next, Relation::Equal, value,
                  "a dimension of the state would be both {0} and {1}");
    lengths.emplace_back(old, next);
  }
  return shape;
}

void StateKeeper::checkTypes(BlockArgument input, Value next) {
  TensorType type = typeOf(input), nextType = typeOf(next);
  if (!portOf(input).isDirect())
    unsupported("it is not a tensor of numbers");
  capacityOf(type);
  if (type.getRank() != nextType.getRank() ||
      type.getElementType() != nextType.getElementType())
    wrongUsage("it is {0}, and its output {1}", describeType(type),
               describeType(nextType));
}

plan::StateAttr StateKeeper::describe(BlockArgument input, ArrayRef<Size> after,
                                      std::optional<int64_t> axis,
                                      bool isWrittenOnce) {
  TensorType type = typeOf(input);
  Type stored = type.getElementType();
  if (cacheType && stored.isF32() && (axis || isWrittenOnce))
    stored = cacheType;
  return b.getAttr<plan::StateAttr>(
      portOf(input).name, type.getShape(), after,
      plan::BufferType::get(TensorType::get(capacityOf(type), stored)), axis,
      /*window=*/0, /*trimmed=*/false, isWrittenOnce);
}

void StateKeeper::convertIfCache(BlockArgument input, OpOperand &next) {
  std::optional<Trim> trim = Trim::match(input, next.get());
  if (trim)
    next.set(trim->untrimmed);
  std::optional<CacheUpdate> cache = CacheUpdate::match(input, next);
  if (!cache)
    return;
  if (dependsOnData(cache->type().getShape()))
    unsupported("the size of its output depends on data");
  plan::StateAttr state = describe(input, cache->type().getShape(),
                                   cache->axis(), /*isWrittenOnce=*/false);
  if (trim)
    state = state.withWindow(trim->window, /*trimmed=*/true);
  reconcileSizes(shapeOf(input), state.getKeptShape(), cache->axis());
  for (Block *branch : cache->startingBranches())
    if (!llvm::is_contained(firstRuns, branch))
      firstRuns.push_back(branch);
  cache->rewrite(state);
}

void StateKeeper::convertOther(BlockArgument input, OpOperand &next) {
  if (auto once = WrittenOnce::match(input, next, firstRuns))
    return once->rewrite(
        describe(input, shapeOf(input), {}, /*isWrittenOnce=*/true));
  Shape after = reconcileSizes(shapeOf(input), shapeOf(next.get()), {});
  next.set(plan::StateReplaceOp::create(
      b, describe(input, after, {}, /*isWrittenOnce=*/false),
      b(next.get()).reshape(after)));
}

/// The importer goes by names alone. And an exporter may have traced the later
/// branch of a merged decoder with one token, which needs no causal mask.
void StateKeeper::checkRoles() {
  bool hasAttention = false, isAllCausal = true;
  model.walk([&](AttentionOp op) {
    plan::StateAttr cache = plan::stateHolding(rootOf(op.getKey()));
    if (std::optional<int64_t> axis = cache ? cache.getAxis() : std::nullopt;
        axis && !liesIn(op, firstRuns)) {
      hasAttention = true;
      isAllCausal &= isCausal(op, cache.getBefore()[*axis]);
    }
  });
  for (BlockArgument input : model.getArguments()) {
    std::optional<InputRole> role = portOf(input).role;
    auto isInFirstRun = [&](Operation *op) { return liesIn(op, firstRuns); };
    if (role == InputRole::FirstRun &&
        !llvm::all_of(input.getUsers(), isInFirstRun))
      model.removeArgAttr(input.getArgNumber(), roleAttr);
    if (role == InputRole::Tokens && !firstRuns.empty() &&
        !(hasAttention && isAllCausal))
      model.setArgAttr(
          input.getArgNumber(), roleAttr,
          b.getStringAttr(stringifyInputRole(InputRole::SingleTokens)));
  }
}

void StateKeeper::checkSizesAreDecided(Value input) {
  for (const Size &size : shapeOf(input))
    if (size.asSymbol() && !isGivenByCaller(size) &&
        !llvm::is_contained(llvm::make_first_range(lengths), size))
      wrongUsage("nothing decides its dimension '{0}'; pin it with --dim",
                 size.asSymbol()->name);
}

void StateKeeper::commitAndRemovePorts() {
  llvm::BitVector isStateInput(model.getNumArguments()),
      isStateOutput(model.getNumResults());
  SmallVector<Value> nextValues;
  forEachState([&](BlockArgument input, OpOperand &next) {
    isStateInput.set(input.getArgNumber());
    isStateOutput.set(next.getOperandNumber());
    nextValues.push_back(next.get());
  });
  if (nextValues.empty())
    return;
  plan::StateCommitOp::create(b, model.getLoc(), nextValues);
  outputs->eraseOperands(isStateOutput);
  if (failed(model.eraseResults(isStateOutput)) ||
      failed(model.eraseArguments(isStateInput)))
    llvm::reportFatalInternalError("a model cannot lose the ports of a state");
  optimize::removeDeadCode(model);
}

void StateKeeper::run() {
  forEachState([&](BlockArgument input, OpOperand &next) {
    checkTypes(input, next.get());
    convertIfCache(input, next);
  });
  forEachState([&](BlockArgument input, OpOperand &next) {
    if (!plan::stateUpdatedBy(next.get()))
      convertOther(input, next);
    auto start = OpBuilder::atBlockBegin(&model.front());
    input.replaceAllUsesWith(
        plan::StateReadOp::create(start, input.getLoc(), input.getType(),
                                  plan::stateUpdatedBy(next.get())));
  });
  forEachState(
      [&](BlockArgument input, OpOperand &) { checkSizesAreDecided(input); });
  commitAndRemovePorts();
  checkRoles();
}

namespace {
struct KeepState : impl::KeepStateBase<KeepState> {
  using KeepStateBase::KeepStateBase;

  void runOnOperation() override {
    OpBuilder b(&getContext());
    Type cacheType = stored == "f16"    ? Type(b.getF16Type())
                     : stored == "bf16" ? b.getBF16Type()
                                        : nullptr;
    for (auto model : getOperation().getOps<func::FuncOp>())
      try {
        StateKeeper(model, cacheType).run();
      } catch (const Error &error) {
        report(model.getLoc(), error.status) << error.what();
        return signalPassFailure();
      }
  }
};
} // namespace

} // namespace onnxc
