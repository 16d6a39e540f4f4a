#include "passes/Trace.h"

#include "dialects/Onnx/Ops.h"
#include "dialects/Plan/Ops.h"
#include "lib/Support/Error.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

static bool counts(Operation *op) {
  if (isa<plan::LaunchOp, onnx::NodeOp>(op))
    return true;
  return op->getNumOperands() > 0 && op->getNumResults() > 0 &&
         !isa<plan::AllocOp>(op);
}

Trace::Census Trace::census(Operation *root) {
  Census found;
  root->walk<WalkOrder::PreOrder>([&](func::FuncOp model) {
    if (model.isPublic())
      for (Operation *op : tensorOpsIn(model))
        if (counts(op))
          ++found[op->getName().stripDialect().str()];
    return WalkResult::skip();
  });
  return found;
}

static int64_t total(const Trace::Census &census) {
  int64_t sum = 0;
  for (int64_t count : llvm::make_second_range(census))
    sum += count;
  return sum;
}

void Trace::RuleRun::refuse(Location where, const Twine &reason) {
  SmallVector<StringRef> nodes = nodeNames(where);
  refusals[reason.str()].emplace_back(nodes.empty() ? "" : nodes.back());
}

void Trace::beginStage(StringRef name, Operation *module) {
  int64_t nodes = total(census(module));
  stages.push_back({name.str(), nodes, nodes});
}

void Trace::add(RuleRun run) {
  if (stages.empty()) // A pass that runs alone is not in a stage.
    stages.emplace_back();
  stages.back().rules.push_back(std::move(run));
}

void Trace::endStage(Operation *module) {
  stages.back().after = total(census(module));
}

/// What `more` has that `less` has not.
static Trace::Census surplus(Trace::Census more, const Trace::Census &less) {
  for (const auto &[op, count] : less)
    more[op] -= count;
  std::erase_if(more, [](const auto &entry) { return entry.second <= 0; });
  return more;
}

static void printRule(raw_ostream &os, const Trace::RuleRun &rule) {
  os << "  " << rule.name << ": ";
  if (!rule.skipped.empty())
    os << "skipped: " << rule.skipped << '\n';
  else if (rule.matches == 0)
    os << "no matches\n";
  else
    os << rule.matches << (rule.matches == 1 ? " match\n" : " matches\n");

  auto printOps = [&](StringRef verb, const Trace::Census &ops) {
    auto spelled = llvm::map_to_vector(ops, [](const auto &entry) {
      return formatv("{0} {1}", entry.second, entry.first).str();
    });
    if (!ops.empty())
      os << "    " << verb << ' ' << llvm::join(spelled, ", ") << '\n';
  };
  printOps("added", surplus(rule.after, rule.before));
  printOps("removed", surplus(rule.before, rule.after));
  for (const auto &[reason, nodes] : rule.refusals) {
    os << "    refused at '" << nodes.front() << "'";
    if (nodes.size() > 1)
      os << " and " << nodes.size() - 1 << " more";
    os << ": " << reason << '\n';
  }
}

void Trace::print(raw_ostream &os) const {
  os << "target: " << target << '\n';
  if (!role.empty())
    os << "type: " << type << "\nrole: " << role << '\n';
  os << '\n';
  for (const Stage &stage : stages) {
    if (stage.after > 0)
      os << formatv("{0}: {1} -> {2} nodes\n", stage.name, stage.before,
                    stage.after);
    for (const RuleRun &rule : stage.rules)
      printRule(os, rule);
  }

  constexpr const char *row = "{0,-20} {1,-26} {2,7} {3,7} {4,7} {5,7}\n";
  os << "\nsummary\n"
     << formatv(row, "stage", "rule", "matches", "refused", "added", "removed");
  for (const Stage &stage : stages)
    for (const RuleRun &rule : stage.rules) {
      size_t refused = 0;
      for (const auto &nodes : llvm::make_second_range(rule.refusals))
        refused += nodes.size();
      if (rule.matches > 0 || refused > 0)
        os << formatv(row, stage.name, rule.name, rule.matches, refused,
                      total(surplus(rule.after, rule.before)),
                      total(surplus(rule.before, rule.after)));
    }
}

} // namespace onnxc
