#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

bool Rewriter::replace(Operation *op, ValueRange results) {
  Operation *replacement = results.front().getDefiningOp();
  bool isNew = replacement && replacement->use_empty();
  op->replaceAllUsesWith(results);

  SmallVector<Location> names;
  for (SmallVector<Operation *> dead{op}; !dead.empty();) {
    Operation *next = dead.pop_back_val();
    if (!next || erased.contains(next) || !next->use_empty())
      continue;
    for (Value operand : next->getOperands())
      dead.push_back(operand.getDefiningOp());
    if (next->getNumOperands() > 0 && !belongsTo<View>(next))
      names.push_back(next->getLoc());
    erased.insert(next);
    next->erase();
  }
  if (isNew && !replacement->use_empty() && !names.empty())
    replacement->setLoc(getFusedLoc(llvm::to_vector(llvm::reverse(names))));
  return true;
}

bool Rewriter::refuse(const Twine &reason) {
  run->refuse(getLoc(), reason);
  return false;
}

class RuleRunner : OpBuilder::Listener {
public:
  RuleRunner(func::FuncOp model, const Environment &environment, Role role)
      : model(model), ops(tensorOpsIn(model)),
        r(model.getContext(), environment, role) {
    r.setListener(this);
  }

  void run(const Rule &rule) {
    Trace::RuleRun record{rule.name.str()};
    if (r.environment.disabled.contains(record.name))
      record.skipped = "disabled";
    else if (rule.gate)
      record.skipped = rule.gate(r);
    if (record.skipped.empty())
      apply(rule, record);
    if (r.environment.trace)
      r.environment.trace->add(std::move(record));
  }

private:
  /// A new op may have the address of one that was erased.
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    mayHaveDeadCode = true;
    if (r.erased.erase(op))
      reborn.insert(op);
  }

  void apply(const Rule &rule, Trace::RuleRun &record) {
    if (r.environment.trace)
      record.before = Trace::census(model);
    r.run = &record;
    r.erased.clear();
    reborn.clear();
    for (Operation *op : ops) {
      if (r.erased.contains(op) || reborn.contains(op) || op->use_empty())
        continue;
      r.setInsertionPoint(op);
      r.setLoc(op->getLoc());
      record.matches += rule.apply(r, op);
    }
    // Most rules find nothing, and a walk takes longer than their search.
    if (std::exchange(mayHaveDeadCode, false) || record.matches > 0) {
      removeDeadCode(model);
      ops = tensorOpsIn(model);
    }
    if (r.environment.trace)
      record.after = Trace::census(model);

    if (rule.isMissed && rule.isMissed(model, r.role))
      emitWarning(model.getLoc())
          << "the EP '" << r.provider.name << "' expects " << rule.name
          << " in a model of the role "
          << roleNames[llvm::to_underlying(r.role)] << ", and none was fused"
          << (record.refusals.empty() ? ""
                                      : ": " + record.refusals.begin()->first);
  }

  func::FuncOp model;
  SmallVector<Operation *> ops;
  /// A rule may build ops and then refuse.
  bool mayHaveDeadCode = true;
  Rewriter r;
  DenseSet<Operation *> reborn;
};

void runRules(func::FuncOp model, ArrayRef<const Rule *> rules,
              const Environment &environment, Role role) {
  RuleRunner runner(model, environment, role);
  for (const Rule *rule : rules)
    runner.run(*rule);
}

//===--- Matching ---------------------------------------------------------===//

std::optional<double> realLiteral(Value value) {
  std::optional<Number> number = literalValue(value);
  const double *real = number ? std::get_if<double>(&*number) : nullptr;
  return real ? std::optional(*real) : std::nullopt;
}

Value withoutBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

bool followsFromOperands(Operation *op) {
  auto call = dyn_cast<CallOp>(op);
  return call ? call.getPurity() == Purity::Operands : !isa<IfOp, LoopOp>(op);
}

bool mentionsDimensions(Operation *root) {
  auto isSymbolic = [](Attribute attribute) {
    auto one = dyn_cast<SizeAttr>(attribute);
    auto many = dyn_cast<SizesAttr>(attribute);
    return (one && !one.getValue().isStatic()) ||
           (many && !asStatic(many.getValue()));
  };
  auto check = [&](Operation *op) {
    bool found = llvm::any_of(op->getAttrs(), [&](NamedAttribute a) {
      return isSymbolic(a.getValue());
    });
    return found ? WalkResult::interrupt() : WalkResult::advance();
  };
  return !asStatic(shapeOf(root->getResult(0))) ||
         root->walk(check).wasInterrupted();
}

bool isConstant(Value value) {
  // Folding has run, so what is left are views and the few ops of other rules.
  constexpr int maxOps = 64;
  SmallVector<Value> pending{value};
  for (int seen = 0; !pending.empty(); ++seen) {
    Value next = pending.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (!op || seen == maxOps || !followsFromOperands(op) ||
        !asStatic(shapeOf(next)) || mentionsDimensions(op))
      return false;
    llvm::append_range(pending, op->getOperands());
  }
  return true;
}

Type widenedFrom(Value tensor) {
  Value source = rootOf(tensor);
  if (auto cast = source.getDefiningOp<CastOp>();
      cast && elementTypeOf(cast.getType()).isF32())
    source = cast.getInput();
  Type stored = typeOf(source).getElementType();
  return isHalf(stored) && typeOf(tensor).getElementType().isF32() ? stored
                                                                   : nullptr;
}

Operation *onlyUser(Value value) {
  Operation *user = value.hasOneUse() ? *value.user_begin() : nullptr;
  return user && user->getBlock() == value.getParentBlock() ? user : nullptr;
}

bool hasConstantMatrix(MatMulOp op) {
  return typeOf(op.getRhs()).getRank() == 2 && isConstant(op.getRhs());
}

std::optional<std::pair<Value, double>> matchScaling(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<MulOp, DivOp>(op))
    return std::nullopt;
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  if (isa<MulOp>(op) && realLiteral(lhs))
    std::swap(lhs, rhs);
  std::optional<double> number = realLiteral(rhs);
  // Kernels hold the factor as an f32, and it may be the inverse.
  if (!number || !std::isnormal(*number) ||
      std::abs(std::ilogb(*number)) >= 126)
    return std::nullopt;
  return std::pair(lhs, isa<MulOp>(op) ? *number : 1 / *number);
}

Value withoutScaling(Value value, double &factor) {
  constexpr int maxScalings = 8;
  for (int count = 0; count < maxScalings; ++count) {
    auto scaling = matchScaling(value);
    if (!scaling)
      break;
    value = scaling->first;
    factor *= scaling->second;
  }
  return value;
}

Value matchVectorAlong(Value value, int64_t axis) {
  Value source = withoutBroadcast(value);
  return product(shapeOf(source)) == shapeOf(source)[axis] ? source : Value();
}

} // namespace onnxc::optimize
