// Small tensors were evaluated as they were built. Those that are left here are
// gathered into one function, which the environment compiles and runs, so an op
// means the same whether it is folded or not. Only concatenations of weights,
// which most transformers have, are copied here without compiling anything.

#include "lib/Support/ElementType.h"
#include "lib/Support/Error.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Optimize/ConstantConcat.h"
#include "passes/Optimize/Rule.h"
#include "passes/Passes.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

namespace onnxc {

#define GEN_PASS_DEF_FOLDCONSTANTS
#include "passes/Passes.h.inc"

using namespace optimize;

/// A result may always be this large, and beyond that as large as its sources.
constexpr int64_t freeBytes = 64 << 10;
/// Nor is anything folded by way of a tensor larger than this and its sources.
constexpr int64_t maxInnerBytes = 64 << 20;

/// The limits of one round: so many steps and bytes, and so many more for each
/// byte of the stored constants. Steps stand for time, which would make the
/// artifact differ from one compile to the next.
constexpr double baseSteps = 1 << 30, stepsPerByte = 32;
constexpr double baseBytes = 128 << 20, bytesPerByte = 2;

static double countOf(ArrayRef<Size> shape) {
  return product(shape).bounds().hi;
}

/// The steps for one element of a result, or for one scalar op.
static double stepsPerElement(Operation *op) {
  constexpr double elementary = 16, treeDepth = 64;
  double body = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.front().without_terminator())
      body += stepsPerElement(&inner);
  return TypeSwitch<Operation *, double>(op)
      .Case([&](MapOp) { return body + 1; })
      .Case(
          [&](FoldOp fold) { return (body + 1) * countOf(fold.getExtents()); })
      .Case([&](IterateOp loop) { return body * countOf(loop.getCount()); })
      .Case([&](FixpointOp) { return body * treeDepth; })
      .Case([](ProductOpInterface product) {
        return countOf(product.getReductionSize() * product.getNumProducts());
      })
      .Case([&](PoolOp pool) { return countOf(pool.getWindow()); })
      .Case<ActivateOp, AtanOp, CosOp, ErfOp, ExpOp, LogOp, PowOp, RemOp,
            SigmoidOp, SinOp, SoftmaxOp, TanhOp>(
          [&](auto) { return elementary; })
      .Default([](Operation *) { return 1; });
}

/// Roughly the multiplications and additions of an op's plain form.
static double stepsOf(Operation *op) {
  double read = 0;
  for (Value operand : op->getOperands())
    read += countOf(shapeOf(operand));
  if (auto call = dyn_cast<CallOp>(op))
    return read * llvm::StringSwitch<double>(call.getRoutine())
                      .Case("sort", std::log2(read + 1))
                      .Case("positions_of_set", 1)
                      .Default(read);
  return countOf(shapeOf(op->getResult(0))) * stepsPerElement(op) +
         (isa<ReduceOp, ScatterOp>(op) ? read : 0);
}

namespace {
class Folder {
public:
  Folder(func::FuncOp model, const Environment &environment,
         Trace::RuleRun &record)
      : ops(tensorOpsIn(model)), environment(environment), record(record) {}

  /// Throws if that fails, and each run would too.
  void run();

private:
  /// What is known of an op that depends on constants alone.
  struct Known {
    /// The bytes of those, with halves that are widened counted as f32.
    int64_t sourceBytes = 0;
    /// If its elements are only widened halves: their type.
    Type half;
  };

  void noteIfKnown(Operation *op);
  void choose();
  void applyLimits();
  void fold();
  OwningOpRef<ModuleOp> outline(SmallVectorImpl<ElementsAttr> &arguments);

  SmallVector<Operation *> ops;
  const Environment &environment;
  Trace::RuleRun &record;
  DenseMap<Operation *, Known> known;
  /// The ops to replace, and all that it takes to compute them.
  SetVector<Operation *> chosen;
  DenseSet<Operation *> needed;
};
} // namespace

static int64_t resultBytes(Operation *op) {
  return typeOf(op->getResult(0)).getNumBytes().constantTerm();
}

static bool isFree(Operation *op) {
  return belongsTo<View>(op) || isa<ConstantOp, LiteralOp>(op);
}

static bool widens(Operation *op) {
  return isa<CastOp, WidenOp>(op) && widenedFrom(op->getResult(0));
}

void Folder::noteIfKnown(Operation *op) {
  if (op->getNumResults() != 1 || !followsFromOperands(op) ||
      op->hasAttr(unfoldedAttr))
    return;
  // The number of a string means nothing outside the model's own table.
  if (isString(elementTypeOf(op->getResult(0).getType())))
    return;
  int64_t bytes = isa<ConstantOp>(op) ? resultBytes(op) : 0;
  SmallPtrSet<Operation *, 4> seen;
  SetVector<Type> halves;
  for (Value operand : op->getOperands()) {
    auto source = known.find(operand.getDefiningOp());
    if (source == known.end())
      return;
    if (seen.insert(source->first).second)
      bytes = std::min(bytes + source->second.sourceBytes, int64_t{1} << 50);
    halves.insert(source->second.half);
  }
  Type half;
  if (widens(op)) {
    half = widenedFrom(op->getResult(0));
    if (isFree(rootOf(op->getOperand(0)).getDefiningOp()))
      bytes *= 2;
  } else if ((belongsTo<View>(op) || isa<ConcatOp>(op)) && halves.size() == 1) {
    half = halves.front();
  }
  if (!mentionsDimensions(op) &&
      (isFree(op) || resultBytes(op) <= std::max(bytes, maxInnerBytes)))
    known[op] = {bytes, half};
}

/// From the back: an op is folded if something that stays at run time uses it.
/// Views stay, since they cost nothing, and so does what would inflate.
void Folder::choose() {
  DenseSet<Operation *> staying;
  for (Operation *op : llvm::reverse(ops)) {
    auto usedBy = [&](const DenseSet<Operation *> &set) {
      return llvm::any_of(op->getUsers(),
                          [&](Operation *user) { return set.contains(user); });
    };
    if (!known.contains(op)) {
      staying.insert(op);
      continue;
    }
    if (usedBy(needed))
      needed.insert(op);
    if (!usedBy(staying))
      continue;
    bool inflates = resultBytes(op) > freeBytes &&
                    (widens(op) || resultBytes(op) > known[op].sourceBytes);
    if (inflates && !isFree(op))
      record.refuse(op->getLoc(),
                    "the result is larger than what it is made of");
    if (isFree(op) || inflates) {
      staying.insert(op);
    } else {
      chosen.insert(op);
      needed.insert(op);
    }
  }
}

/// From the front: an op that is past a limit is left to the run, with all that
/// is computed from it.
void Folder::applyLimits() {
  double stored = 0;
  for (Operation *op : ops)
    if (isa<ConstantOp>(op))
      stored += static_cast<double>(resultBytes(op));
  double stepsLeft = baseSteps + stepsPerByte * stored,
         bytesLeft = baseBytes + bytesPerByte * stored;

  for (Operation *op : ops) {
    if (!llvm::all_of(op->getOperands(), [&](Value operand) {
          return needed.contains(operand.getDefiningOp());
        }))
      needed.erase(op);
    if (!needed.contains(op) || isFree(op))
      continue;
    // A pointwise op is computed in the kernel of its only user.
    bool isStored =
        chosen.contains(op) || !belongsTo<Pointwise>(op) || !op->hasOneUse();
    double steps = stepsOf(op),
           bytes = isStored ? static_cast<double>(resultBytes(op)) : 0;
    if (steps > stepsLeft || bytes > bytesLeft) {
      record.refuse(op->getLoc(), steps > stepsLeft
                                      ? "it is past the limit on work"
                                      : "it is past the limit on memory");
      op->setAttr(unfoldedAttr, UnitAttr::get(op->getContext()));
      needed.erase(op);
    } else {
      stepsLeft -= steps;
      bytesLeft -= bytes;
    }
  }
  chosen.remove_if([&](Operation *op) { return !needed.contains(op); });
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
  auto results = llvm::map_to_vector(chosen, [&](Operation *op) -> Value {
    Value result = copies.lookup(op->getResult(0));
    Type half = known[op].half;
    if (!half || resultBytes(op) <= freeBytes)
      return result;
    return CastOp::create(b, withElementType(result.getType(), half), result);
  });
  func::ReturnOp::create(b, results);
  main.setType(b.getFunctionType(body->getArgumentTypes(),
                                 ValueRange(results).getTypes()));
  removeDeadCode(main);
  return module;
}

void Folder::fold() {
  if (chosen.empty())
    return;
  SmallVector<ElementsAttr> arguments;
  OwningOpRef<ModuleOp> module = outline(arguments);
  FunctionType signature =
      (*module->getOps<func::FuncOp>().begin()).getFunctionType();
  for (auto [op, type, bytes] :
       llvm::zip(chosen, signature.getResults(),
                 environment.evaluate(*module, arguments))) {
    Value result = op->getResult(0);
    graph::Builder b(op);
    Value folded =
        b.constant(storeConstant(asStatic(shapeOf(result)).value_or(Axes()),
                                 elementTypeOf(type), bytes));
    if (type != result.getType())
      folded = WidenOp::create(b, result.getType(), folded);
    result.replaceAllUsesWith(folded);
    ++record.matches;
  }
}

void Folder::run() {
  for (Operation *op : ops)
    noteIfKnown(op);
  choose();
  applyLimits();
  SmallVector<ConcatOp> copied;
  chosen.remove_if([&](Operation *op) {
    auto concat = dyn_cast<ConcatOp>(op);
    bool isCopied = concat && joinsConstants(concat);
    if (isCopied)
      copied.push_back(concat);
    return isCopied;
  });
  try {
    fold();
  } catch (const Error &error) {
    // A bad index in a branch or a loop fails only the run that gets there.
    Location where = chosen.front()->getLoc();
    if (error.status != Status::Invalid || !chosen.remove_if([](Operation *op) {
          return !isa<func::FuncOp>(op->getParentOp());
        }))
      throw;
    fold();
    record.refuse(where, error.what());
  }
  for (ConcatOp concat : copied) {
    concat.replaceAllUsesWith(
        Value(graph::Builder(concat).constant(joinConstants(concat))));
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
      if (environment.trace)
        record.before = Trace::census(model);
      try {
        Folder(model, environment, record).run();
      } catch (const Error &error) {
        report(model.getLoc(), error.status)
            << "the model's constants cannot be computed: " << error.what();
        return signalPassFailure();
      }
      optimize::removeDeadCode(model);
      if (environment.trace) {
        record.after = Trace::census(model);
        environment.trace->add(std::move(record));
      }
    }
  }

  const Environment &environment;
};
} // namespace

std::unique_ptr<Pass> createFoldConstants(const Environment &environment) {
  return std::make_unique<FoldConstants>(environment);
}

} // namespace onnxc
