#include "lib/Support/Error.h"
#include "passes/Decompose.h"
#include "passes/Device.h"
#include "passes/Environment.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_CHOOSESTRATEGIES
#include "passes/Passes.h.inc"

namespace {

/// The strategies that compete for one op.
class Candidates {
public:
  /// Picks the winner by priority.
  Candidates(Operation *op, const Devices &devices, Goal goal);

  /// Picks it by measured times instead, if there are any for what can run.
  void preferMeasured(const std::map<Choice, double> &times);
  /// Records the winner on the op. False if there is none.
  bool apply();
  Decision explain(std::string key) const;

private:
  struct Candidate {
    const Strategy *strategy;
    /// Empty unless it can run the op at all sizes.
    SmallVector<Variant> variants = {};
    /// Why it is not taken, or else why it is.
    std::string reason = {};
    Variant chosen = {};

    Choice choiceOf(const Variant &variant) const {
      return {strategy->name, variant.values()};
    }
  };
  plan::StrategyAttr attributeOf(const Candidate &candidate,
                                 plan::StrategyAttr itsFastPath = {}) const {
    return plan::StrategyAttr::get(
        op->getContext(), candidate.strategy->name,
        devices.variantsByCpu(op, *candidate.strategy, candidate.chosen),
        itsFastPath);
  }
  std::string verdictOn(const Candidate &candidate) const;

  Operation *op;
  const Devices &devices;
  Goal goal;
  /// By falling priority.
  SmallVector<Candidate, 0> all;
  Candidate *winner = nullptr, *fastPath = nullptr;
};

} // namespace

Candidates::Candidates(Operation *op, const Devices &devices, Goal goal)
    : op(op), devices(devices), goal(goal) {
  for (const Strategy *strategy : devices.of(op).strategies())
    if (strategy->opName == op->getName().getStringRef())
      all.push_back({strategy});
  llvm::stable_sort(all, [](const Candidate &a, const Candidate &b) {
    return a.strategy->priority > b.strategy->priority;
  });

  for (Candidate &candidate : all) {
    const Strategy &strategy = *candidate.strategy;
    if (std::optional<std::string> reason = strategy.whyUnsupported(op)) {
      candidate.reason = *reason;
      continue;
    }
    Strategy::Limit limit = strategy.limit(op);
    if (!provedAtMost(limit.size, limit.most)) {
      candidate.reason = formatv("it needs {0} <= {1}, and that is {2}",
                                 limit.name, limit.most, limit.size);
      if (!winner && !fastPath && !provedAtMost(limit.most + 1, limit.size))
        fastPath = &candidate;
      continue;
    }
    candidate.variants = strategy.variants(op, goal);
    candidate.reason = strategy.whyUnprofitable(op, goal).value_or(
        winner ? "its priority is lower" : "");
    if (candidate.reason.empty()) {
      winner = &candidate;
      candidate.chosen = candidate.variants.front();
      candidate.reason = "by priority";
    }
  }
}

void Candidates::preferMeasured(const std::map<Choice, double> &times) {
  Candidate *expected = winner;
  double least = HUGE_VAL;
  for (Candidate &candidate : all) {
    double own = HUGE_VAL;
    for (const Variant &variant : candidate.variants)
      if (auto time = times.find(candidate.choiceOf(variant));
          time != times.end() && time->second < own) {
        own = time->second;
        candidate.chosen = variant;
        candidate.reason = formatv("measured at {0:F4} ms", own);
      }
    if (own < least)
      std::tie(least, winner) = std::pair(own, &candidate);
  }
  if (expected && expected != winner && expected->reason == "by priority")
    expected->reason = "it has not been measured";
}

bool Candidates::apply() {
  if (!winner) {
    fastPath = nullptr;
    return false;
  }
  plan::StrategyAttr fastPathAttr;
  if (std::optional<Variant> variant =
          fastPath
              ? fastPath->strategy->fastPathVariant(op, winner->chosen, goal)
              : std::nullopt) {
    fastPath->chosen = *variant;
    fastPathAttr = attributeOf(*fastPath);
  } else {
    fastPath = nullptr;
  }
  op->setAttr(plan::strategyAttr, attributeOf(*winner, fastPathAttr));
  winner->strategy->prepare(op);
  return true;
}

std::string Candidates::verdictOn(const Candidate &candidate) const {
  const Strategy &strategy = *candidate.strategy;
  if (&candidate != winner && &candidate != fastPath)
    return formatv("not {0}: {1}", strategy.name, candidate.reason);

  std::string taken = "takes " + strategy.name + candidate.chosen.str();
  if (StringRef microkernel = strategy.microkernelNameOf(op);
      !microkernel.empty())
    taken += " on " + microkernel.str();
  if (&candidate == winner)
    return taken + ": " + candidate.reason;
  Strategy::Limit limit = strategy.limit(op);
  return formatv("{0} at run time if {1} <= {2}", taken, limit.size,
                 limit.most);
}

Decision Candidates::explain(std::string key) const {
  Decision decision{std::move(key), {}, {}, {}, {}};
  for (StringRef node : nodeNames(op->getLoc()))
    decision.nodes.push_back(node.str());
  for (const Candidate &candidate : all)
    decision.verdicts.push_back(verdictOn(candidate));
  if (winner)
    decision.winner = winner->choiceOf(winner->chosen);
  else
    decision.verdicts.emplace_back("takes its plain form");

  // The first variant of each strategy, then the second of each, and so on.
  size_t most = 0;
  for (const Candidate &candidate : all)
    most = std::max(most, candidate.variants.size());
  for (size_t rank = 0; rank < most; ++rank)
    for (const Candidate &candidate : all)
      if (rank < candidate.variants.size())
        decision.options.push_back(
            candidate.choiceOf(candidate.variants[rank]));
  return decision;
}

namespace {
struct ChooseStrategies : impl::ChooseStrategiesBase<ChooseStrategies> {
  ChooseStrategies(const Devices &devices, const Environment &environment,
                   ChooseStrategiesOptions options)
      : ChooseStrategiesBase(options), devices(devices),
        environment(environment) {}

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<plan::PlanDialect>();
  }

  void choose(Operation *op) const {
    const Timings &timings = environment.timings;
    std::string key =
        environment.decisions || !timings.empty() ? keyOf(op) : "";
    Candidates candidates(op, devices, lean ? Goal::Memory : Goal::Speed);
    // Times say nothing about memory.
    if (auto times = timings.find(key); times != timings.end() && !lean)
      candidates.preferMeasured(times->second);
    bool hasStrategy = candidates.apply();
    if (environment.decisions)
      environment.decisions->push_back(candidates.explain(key));
    if (!hasStrategy)
      makePlain(op);
  }

  void makePlain(Operation *op) const {
    Operation *before = op->getPrevNode();
    graph::Builder b(op);
    op->replaceAllUsesWith(decompose(b, op));
    auto parts = llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
        before ? std::next(before->getIterator()) : op->getBlock()->begin(),
        op->getIterator())));
    for (Operation *part : parts)
      plan::setDevice(part, plan::deviceOf(op));
    chooseAll(parts);
    op->erase();
  }

  void chooseAll(ArrayRef<Operation *> ops) const {
    for (Operation *op : ops)
      if (belongsTo<graph::Heavy>(op))
        choose(op);
  }

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>())
      chooseAll(tensorOpsIn(model));
  }

  const Devices &devices;
  const Environment &environment;
};
} // namespace

std::unique_ptr<Pass> createChooseStrategies(const Devices &devices,
                                             const Environment &environment,
                                             ChooseStrategiesOptions options) {
  return std::make_unique<ChooseStrategies>(devices, environment, options);
}

} // namespace onnxc
