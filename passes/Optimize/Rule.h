// Rewrite rules on the graph dialect.
//
// A rule proves its conditions or does not fire. Once it has seen enough of its
// pattern to be sure what the model meant, it says why it gives up, and the
// trace passes that on.

#pragma once

#include "dialects/Graph/Builder.h"
#include "passes/Environment.h"

namespace onnxc::optimize {

using namespace graph;

class Rewriter : public graph::Builder {
public:
  Rewriter(MLIRContext *context, const Environment &environment, Role role)
      : graph::Builder(UnknownLoc::get(context), context),
        environment(environment), provider(environment.provider), role(role) {}

  /// Erases `op` and all that only it used. What replaces it takes over their
  /// names. Returns true, for a rule to return.
  bool replace(Operation *op, ValueRange results);
  bool replace(Operation *op, Expr result) {
    return replace(op, ValueRange(Value(result)));
  }
  /// Notes a near miss. Returns false, likewise.
  bool refuse(const Twine &reason);

  const Environment &environment;
  const Provider &provider;
  const Role role;

private:
  friend class RuleRunner;
  DenseSet<Operation *> erased;
  Trace::RuleRun *run = nullptr;
};

struct Rule {
  StringLiteral name;
  /// Gets each op in turn, with the rewriter just before it. Returns whether it
  /// has changed the model.
  bool (*apply)(Rewriter &r, Operation *op);
  /// Why the rule is off for this EP and role; empty if it is on.
  StringRef (*gate)(const Rewriter &r) = nullptr;
  /// Whether the model lacks what the rule makes, and in this role should not.
  bool (*isMissed)(func::FuncOp model, Role role) = nullptr;
};

/// Adapts a function of one kind of op.
template <typename Op, bool (*function)(Rewriter &, Op)>
bool on(Rewriter &r, Operation *op) {
  auto typed = dyn_cast<Op>(op);
  return typed && function(r, typed);
}

template <bool Provider::*capability>
StringRef needs(const Rewriter &r) {
  return r.provider.*capability ? "" : "the EP lacks it";
}

template <bool Provider::*capability>
StringRef unless(const Rewriter &r) {
  return r.provider.*capability ? "the EP has it" : "";
}

/// For rules that compute new weights.
inline StringRef needsFolding(const Rewriter &r) {
  return r.environment.foldsConstants ? "" : "constants are not folded";
}

// The rules, a file for each family. Stages.cpp puts them in order.
extern const Rule identities, castPairs, indexArithmetic, constantSlices;
extern const Rule integerProducts, requantization, integerPooling;
extern const Rule integerSums, fixedPoint;
extern const Rule quantizedWeights, accuracyLevel, tiedEmbeddings;
extern const Rule gelu, silu, gatedMlp, biasGelu;
extern const Rule layerNorm, rmsNorm, skipNorm;
extern const Rule rotary, attention;
extern const Rule foldScale, foldPadding, fusedMatMul, packQkv, unpackQkv;

/// Runs each rule once over the model, in order.
void runRules(func::FuncOp model, ArrayRef<const Rule *> rules,
              const Environment &environment, Role role);

Role inferRole(func::FuncOp model);
void removeDeadCode(func::FuncOp model);

//===--- Matching ---------------------------------------------------------===//

std::optional<double> realLiteral(Value value);
Value withoutBroadcast(Value value);
/// Whether an op's results depend on nothing but its operands and its sizes.
bool followsFromOperands(Operation *op);
/// Whether a size in an op, or in its first result, is not static.
bool mentionsDimensions(Operation *root);
/// Whether a value is computed from constants alone, with static sizes.
bool isConstant(Value value);
/// The f16 or bf16 that a tensor of f32 is widened from, behind any views; null
/// if it is not.
Type widenedFrom(Value tensor);
/// Whether a product is by one constant matrix, as a layer's is.
bool hasConstantMatrix(MatMulOp op);
/// The user of a value, if it has just one and that is in the same block.
Operation *onlyUser(Value value);

/// Of a commutative op: the operand that an `Op` made, and the other one.
template <typename Op>
std::pair<Op, Value> producerAndOther(Operation *op) {
  for (unsigned side : {0, 1})
    if (auto producer = op->getOperand(side).getDefiningOp<Op>())
      return {producer, op->getOperand(1 - side)};
  return {};
}

/// The operand of a binary op that is not `value`.
inline Value otherOperand(Operation *op, Value value) {
  return op->getOperand(op->getOperand(0) == value ? 1 : 0);
}

inline bool hasUnitSteps(SliceOp slice) {
  return llvm::all_of(slice.getSteps(),
                      [](const Size &step) { return step == 1; });
}

/// If `value` is x * c or x / c for a float literal well within the range of
/// f32: x, and the factor.
std::optional<std::pair<Value, double>> matchScaling(Value value);
/// Strips a few such scalings off a value, and multiplies `factor` by them.
Value withoutScaling(Value value, double &factor);

/// If `value` varies only along `axis`: the tensor that it is a broadcast of.
Value matchVectorAlong(Value value, int64_t axis);

} // namespace onnxc::optimize
