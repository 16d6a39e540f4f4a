// Small tensors were evaluated as they were built. Those that are left here are
// gathered into one function, which the environment compiles and runs, so an op
// means the same whether it is folded or not.

#include "lib/Support/Error.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"

namespace onnxc {

#define GEN_PASS_DEF_FOLDCONSTANTS
#include "passes/Passes.h.inc"

using namespace optimize;

/// A result may always be this large, and beyond that as large as its sources.
constexpr int64_t freeBytes = 64 << 10;
/// Nor is anything folded by way of a tensor larger than this and its sources.
constexpr int64_t maxInnerBytes = 64 << 20;

namespace {
class Folder {
public:
  Folder(func::FuncOp model, const Environment &environment)
      : ops(tensorOpsIn(model)), environment(environment) {}

  void run(Trace::RuleRun &record) {
    for (Operation *op : ops)
      noteIfKnown(op);
    choose(record);
    if (!chosen.empty())
      fold(record);
  }

private:
  void noteIfKnown(Operation *op);
  void choose(Trace::RuleRun &record);
  void fold(Trace::RuleRun &record);
  OwningOpRef<ModuleOp> outline(SmallVectorImpl<ElementsAttr> &arguments);

  SmallVector<Operation *> ops;
  const Environment &environment;
  /// The ops that depend on constants alone, with the bytes of those.
  DenseMap<Operation *, int64_t> sourceBytes;
  /// The ops to replace, and all that it takes to compute them.
  SmallVector<Operation *> chosen;
  DenseSet<Operation *> needed;
};
} // namespace

static int64_t resultBytes(Operation *op) {
  return typeOf(op->getResult(0)).getNumBytes().constantTerm();
}

static bool isFree(Operation *op) {
  return belongsTo<View>(op) || isa<ConstantOp, LiteralOp>(op);
}

void Folder::noteIfKnown(Operation *op) {
  if (op->getNumResults() != 1 || !followsFromOperands(op))
    return;
  int64_t bytes = isa<ConstantOp>(op) ? resultBytes(op) : 0;
  SmallPtrSet<Operation *, 4> seen;
  for (Value operand : op->getOperands()) {
    auto known = sourceBytes.find(operand.getDefiningOp());
    if (known == sourceBytes.end())
      return;
    if (seen.insert(known->first).second)
      bytes = std::min(bytes + known->second, int64_t{1} << 50);
  }
  if (!mentionsDimensions(op) &&
      (isFree(op) || resultBytes(op) <= std::max(bytes, maxInnerBytes)))
    sourceBytes[op] = bytes;
}

/// From the back: an op is folded if something that stays at run time uses it.
/// Views stay, since they cost nothing, and so does what would inflate.
void Folder::choose(Trace::RuleRun &record) {
  DenseSet<Operation *> staying;
  for (Operation *op : llvm::reverse(ops)) {
    auto usedBy = [&](const DenseSet<Operation *> &set) {
      return llvm::any_of(op->getUsers(),
                          [&](Operation *user) { return set.contains(user); });
    };
    if (!sourceBytes.contains(op)) {
      staying.insert(op);
      continue;
    }
    if (usedBy(needed))
      needed.insert(op);
    if (!usedBy(staying))
      continue;
    bool inflates = resultBytes(op) > std::max(sourceBytes[op], freeBytes);
    if (inflates && !isFree(op))
      record.refuse(op->getLoc(),
                    "the result is larger than what it is made of");
    if (isFree(op) || inflates) {
      staying.insert(op);
    } else {
      chosen.push_back(op);
      needed.insert(op);
    }
  }
}

/// The stored constants become arguments, so that none is copied.
OwningOpRef<ModuleOp>
Folder::outline(SmallVectorImpl<ElementsAttr> &arguments) {
  ImplicitLocOpBuilder b(chosen.front()->getLoc(),
                         chosen.front()->getContext());
  OwningOpRef<ModuleOp> module = ModuleOp::create(b.getLoc());
  b.setInsertionPointToEnd(module->getBody());
  auto main = func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
  Block *body = main.addEntryBlock();
  b.setInsertionPointToEnd(body);

  IRMapping copies;
  for (Operation *op : ops) {
    if (!needed.contains(op))
      continue;
    if (auto constant = dyn_cast<ConstantOp>(op)) {
      copies.map(constant.getResult(),
                 body->addArgument(constant.getType(), op->getLoc()));
      arguments.push_back(constant.getValue());
    } else {
      b.clone(*op, copies);
    }
  }
  auto results = llvm::map_to_vector(
      chosen, [&](Operation *op) { return copies.lookup(op->getResult(0)); });
  func::ReturnOp::create(b, results);
  main.setType(b.getFunctionType(body->getArgumentTypes(),
                                 ValueRange(results).getTypes()));
  return module;
}

void Folder::fold(Trace::RuleRun &record) {
  SmallVector<ElementsAttr> arguments;
  OwningOpRef<ModuleOp> module = outline(arguments);
  std::vector<OwnedBytes> results;
  try {
    results = environment.evaluate(*module, arguments);
  } catch (const Error &error) {
    // A bad index is the run's to report: its branch may never be taken.
    return record.refuse(chosen.front()->getLoc(), error.what());
  }
  for (auto [op, bytes] : llvm::zip(chosen, results)) {
    TensorType type = typeOf(op->getResult(0));
    ElementsAttr value =
        storeConstant(asStatic(type.getShape()).value_or(Axes()),
                      type.getElementType(), bytes);
    op->getResult(0).replaceAllUsesWith(graph::Builder(op).constant(value));
    ++record.matches;
  }
}

namespace {
struct FoldConstants : impl::FoldConstantsBase<FoldConstants> {
  explicit FoldConstants(const Environment &environment)
      : environment(environment) {}

  void runOnOperation() override {
    for (auto model : getOperation().getOps<func::FuncOp>()) {
      optimize::removeDeadCode(model);
      Trace::RuleRun record{"fold"};
      record.before = Trace::census(model);
      Folder(model, environment).run(record);
      optimize::removeDeadCode(model);
      record.after = Trace::census(model);
      if (environment.trace)
        environment.trace->add(std::move(record));
    }
  }

  const Environment &environment;
};
} // namespace

std::unique_ptr<Pass> createFoldConstants(const Environment &environment) {
  return std::make_unique<FoldConstants>(environment);
}

} // namespace onnxc
