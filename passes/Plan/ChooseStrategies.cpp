#include "lib/Support/Error.h"
#include "passes/Decompose.h"
#include "passes/Device.h"
#include "passes/Environment.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_CHOOSESTRATEGIES
#include "passes/Passes.h.inc"

namespace {

/// The choice among the strategies for one op.
class Contest {
public:
  Contest(Operation *op, const Target &target, Goal goal);

  /// Settles it by measured times, if there are any for what can run.
  void consult(const std::map<Choice, double> &times);
  /// Gives the op the winner. False if there is none.
  bool award();
  Decision explain(std::string key) const;

private:
  struct Entrant {
    const Strategy *strategy;
    /// Empty unless it can run the op at all sizes.
    SmallVector<Parameters> variants = {};
    /// Why it is not taken, or else why it is.
    std::string reason = {};
    Parameters chosen = {};
  };
  plan::StrategyAttr attributeOf(const Entrant &entrant) const {
    return plan::StrategyAttr::get(op->getContext(), entrant.strategy->name,
                                   entrant.chosen);
  }

  Operation *op;
  Goal goal;
  /// By falling priority.
  SmallVector<Entrant> entrants;
  Entrant *winner = nullptr, *shortcut = nullptr;
};

} // namespace

Contest::Contest(Operation *op, const Target &target, Goal goal)
    : op(op), goal(goal) {
  for (const Strategy *strategy : target.strategies())
    if (strategy->opName == op->getName().getStringRef())
      entrants.push_back({strategy});
  llvm::stable_sort(entrants, [](const Entrant &a, const Entrant &b) {
    return a.strategy->priority > b.strategy->priority;
  });

  for (Entrant &entrant : entrants) {
    const Strategy &strategy = *entrant.strategy;
    if (std::optional<std::string> whyUnsupported =
            strategy.whyUnsupported(op)) {
      entrant.reason = *whyUnsupported;
      continue;
    }
    Strategy::Limit limit = strategy.limit(op);
    if (!provedAtMost(limit.size, limit.most)) {
      entrant.reason = formatv("it needs {0} <= {1}, and that is {2}",
                               limit.name, limit.most, limit.size);
      if (!winner && !shortcut && !provedAtMost(limit.most + 1, limit.size))
        shortcut = &entrant;
      continue;
    }
    entrant.variants = strategy.variants(op, goal);
    entrant.reason = strategy.whyUnprofitable(op, goal).value_or(
        winner ? "its priority is lower" : "");
    if (entrant.reason.empty()) {
      winner = &entrant;
      entrant.chosen = entrant.variants.front();
      entrant.reason = "by priority";
    }
  }
}

void Contest::consult(const std::map<Choice, double> &times) {
  Entrant *expected = winner;
  double least = HUGE_VAL;
  for (Entrant &entrant : entrants) {
    double own = HUGE_VAL;
    for (const Parameters &variant : entrant.variants)
      if (auto time = times.find({entrant.strategy->name.str(), variant});
          time != times.end() && time->second < own) {
        own = time->second;
        entrant.chosen = variant;
        entrant.reason = formatv("measured at {0:F4} ms", own);
      }
    if (own < least)
      std::tie(least, winner) = std::pair(own, &entrant);
  }
  if (expected && expected != winner && expected->reason == "by priority")
    expected->reason = "it has not been measured";
}

bool Contest::award() {
  if (!winner) {
    shortcut = nullptr;
    return false;
  }
  winner->strategy->adopt(op);
  op->setAttr(plan::strategyAttr, attributeOf(*winner));
  if (shortcut) {
    shortcut->chosen = shortcut->strategy->variants(op, goal).front();
    op->setAttr(plan::fastPathAttr, attributeOf(*shortcut));
  }
  return true;
}

Decision Contest::explain(std::string key) const {
  Decision decision{std::move(key), {}, {}, {}, {}};
  for (StringRef node : nodeNames(op->getLoc()))
    decision.nodes.push_back(node.str());
  for (const Entrant &entrant : entrants) {
    Choice choice{entrant.strategy->name.str(), entrant.chosen};
    std::string verdict = "not " + choice.strategy + ": " + entrant.reason;
    if (&entrant == winner) {
      decision.winner = choice;
      verdict = "takes " + choice.str() + ": " + entrant.reason;
    } else if (&entrant == shortcut) {
      Strategy::Limit limit = entrant.strategy->limit(op);
      verdict = formatv("takes {0} at run time if {1} <= {2}", choice.str(),
                        limit.size, limit.most);
    }
    decision.verdicts.push_back(verdict);
  }
  if (!winner)
    decision.verdicts.emplace_back("takes its plain form");

  for (size_t rank = 0, before = 1; before != decision.options.size(); ++rank) {
    before = decision.options.size();
    for (const Entrant &entrant : entrants)
      if (rank < entrant.variants.size())
        decision.options.push_back(
            {entrant.strategy->name.str(), entrant.variants[rank]});
  }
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
    Contest contest(op, devices.of(op), lean ? Goal::Memory : Goal::Speed);
    // Times say nothing about memory.
    if (auto times = timings.find(key); times != timings.end() && !lean)
      contest.consult(times->second);
    bool isWon = contest.award();
    if (environment.decisions)
      environment.decisions->push_back(contest.explain(key));
    if (!isWon)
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
