// Ops that change nothing.

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

static bool isExactly(Value value, int64_t number) {
  return literalValue(value) == Number(Size(number)) ||
         realLiteral(value) == number;
}

/// x + 0, x - 0, x * 1, x / 1, x & true, x | false  ->  x
static bool dropIdentity(Rewriter &r, Operation *op) {
  bool isBoolAnd =
      isa<AndOp>(op) && typeOf(op->getResult(0)).getElementType().isInteger(1);
  if (!isBoolAnd && !isa<AddOp, SubOp, MulOp, DivOp, OrOp>(op))
    return false;
  int64_t neutral = isa<AddOp, SubOp, OrOp>(op) ? 0 : 1;
  for (unsigned side = op->hasTrait<OpTrait::IsCommutative>() ? 0 : 1; side < 2;
       ++side) {
    if (isExactly(op->getOperand(side), neutral))
      return r.replace(op, op->getOperand(1 - side));
    // The epsilon under a root is meant to be there.
    std::optional<double> real = realLiteral(op->getOperand(side));
    if (real && std::abs(*real - static_cast<double>(neutral)) < 1e-6 &&
        !isa_and_nonnull<SqrtOp, PowOp>(onlyUser(op->getResult(0))))
      return r.refuse("the constant is close to " + Twine(neutral) +
                      ", and not exactly that");
  }
  return false;
}

/// The binary digits that a type holds exactly, not counting a sign.
static unsigned digitsOf(Type type) {
  if (auto real = dyn_cast<FloatType>(type))
    return real.getFPMantissaWidth();
  unsigned bits = type.getIntOrFloatBitWidth();
  return type.isSignlessInteger() && bits > 1 ? bits - 1 : bits;
}

static bool holdsAllOf(Type wide, Type narrow) {
  auto hasSign = [](Type type) {
    return !type.isUnsignedInteger() && !type.isInteger(1);
  };
  // The narrow floats differ in range and in their special values, too.
  return !isNarrowFloat(wide) && digitsOf(wide) >= digitsOf(narrow) &&
         (hasSign(wide) || !hasSign(narrow)) &&
         (isa<FloatType>(wide) || !isa<FloatType>(narrow));
}

/// cast(cast(x, B), A)  ->  x, where x is an A and B holds every A
static bool dropCastPair(Rewriter &r, CastOp back) {
  auto there = back.getInput().getDefiningOp<CastOp>();
  if (!there || there.getInput().getType() != back.getType())
    return false;
  if (!holdsAllOf(elementTypeOf(there.getType()),
                  elementTypeOf(back.getType())))
    return r.refuse("the type in between loses something");
  return r.replace(back, there.getInput());
}

constexpr Rule identities{"identities", dropIdentity};
constexpr Rule castPairs{"cast-pairs", on<CastOp, dropCastPair>};

} // namespace onnxc::optimize
