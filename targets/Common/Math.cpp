#include "targets/Common/Math.h"

#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "targets/Common/Formula.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace onnxc {

using namespace graph;
using FloatPredicate = arith::CmpFPredicate;
using IntPredicate = arith::CmpIPredicate;

Type registerType(Type element) {
  if (element.isF32() || element.isF64())
    return element;
  return IntegerType::get(element.getContext(),
                          element.getIntOrFloatBitWidth());
}

Type memoryType(Type element) {
  if (element.getIntOrFloatBitWidth() < 8)
    return IntegerType::get(element.getContext(), 8);
  return registerType(element);
}

Value emitNumber(Emitter &e, const Number &number, Type element) {
  if (isNarrowFloat(element))
    return e.integer(registerType(element),
                     cast<FloatAttr>(toAttribute(number, element))
                         .getValue()
                         .bitcastToAPInt()
                         .getSExtValue());
  return arith::ConstantOp::create(e,
                                   toAttribute(number, registerType(element)));
}

static bool isSigned(Type element) {
  return element.isSignlessInteger() && !element.isInteger(1);
}

//===--- Floats -----------------------------------------------------------===//

static Value compareFloats(Emitter &e, FloatPredicate predicate, Value a,
                           Value b) {
  return e.make<arith::CmpFOp>(predicate, a, b);
}

/// `b` if it is NaN or `predicate(b, a)` holds, and otherwise `a`. For a
/// constant `b` this is one instruction.
static Value extremum(Emitter &e, FloatPredicate predicate, Value a, Value b) {
  return e.select(compareFloats(e, FloatPredicate::UNO, b, b), b,
                  e.select(compareFloats(e, predicate, b, a), b, a));
}

static Formula applyActivation(Activation function, Formula x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  constexpr double slope = sqrt2 * inv_sqrtpi;
  if (function == Activation::Silu)
    return swish(x);
  if (function == Activation::Gelu)
    return x.width() == 32 ? fastGelu(x)
                           : x * errorFunction(x * (1 / sqrt2)).fma(0.5, 0.5);
  return x * hyperbolicTangent(x * (x * x).fma(slope * 0.044715, slope))
                 .fma(0.5, 0.5);
}

static Value emitActivation(Emitter &e, ActivateOp op, ValueRange operands) {
  Formula x(e, operands[0]);
  x = applyActivation(op.getFunction(),
                      op.getBias() ? x + Formula(e, operands[1]) : x);
  return op.getFactor() ? x * Formula(e, operands.back()) : x;
}

static Value emitFloatOp(Emitter &e, Operation *op, Value a, Value b) {
  Formula x(e, a), y(e, b);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AddOp) { return e.make<arith::AddFOp>(a, b); })
      .Case([&](SubOp) { return e.make<arith::SubFOp>(a, b); })
      .Case([&](MulOp) { return e.make<arith::MulFOp>(a, b); })
      .Case([&](DivOp) { return e.make<arith::DivFOp>(a, b); })
      .Case([&](RemOp) { return exactRemainder(x, y); })
      .Case([&](PowOp) { return power(x, y); })
      .Case([&](MinOp) { return extremum(e, FloatPredicate::OLT, a, b); })
      .Case([&](MaxOp) { return extremum(e, FloatPredicate::OGT, a, b); })
      .Case([&](NegOp) { return e.make<arith::NegFOp>(a); })
      .Case([&](AbsOp) { return e.make<math::AbsFOp>(a); })
      .Case([&](FloorOp) { return e.make<math::FloorOp>(a); })
      .Case([&](CeilOp) { return e.make<math::CeilOp>(a); })
      .Case([&](RoundOp) { return e.make<math::RoundEvenOp>(a); })
      .Case([&](SqrtOp) { return e.make<math::SqrtOp>(a); })
      .Case([&](ExpOp) { return exponential(x); })
      .Case([&](LogOp) { return logarithm(x); })
      .Case([&](SinOp) { return sine(x); })
      .Case([&](CosOp) { return cosine(x); })
      .Case([&](AtanOp) { return arctangent(x); })
      .Case([&](TanhOp) { return hyperbolicTangent(x); })
      .Case([&](ErfOp) { return errorFunction(x); })
      .Case([&](SigmoidOp) { return logistic(x); })
      .Case(
          [&](EqualOp) { return compareFloats(e, FloatPredicate::OEQ, a, b); })
      .Case([&](LessOp) { return compareFloats(e, FloatPredicate::OLT, a, b); })
      .Case([&](AtMostOp) {
        return compareFloats(e, FloatPredicate::OLE, a, b);
      });
}

//===--- Integers ---------------------------------------------------------===//

/// Divides by one instead where the processor would trap.
static Value divide(Emitter &e, Value a, Value b, bool hasSign,
                    bool remainder) {
  auto number = [&](int64_t value) { return e.integer(a.getType(), value); };
  auto divisorIs = [&](int64_t value) {
    return e.make<arith::CmpIOp>(IntPredicate::eq, b, number(value));
  };
  Value safe = e.select(divisorIs(0), number(1), b);
  if (hasSign)
    safe = e.select(divisorIs(-1), number(1), safe);
  if (remainder)
    return hasSign ? e.make<arith::RemSIOp>(a, safe)
                   : e.make<arith::RemUIOp>(a, safe);
  Value quotient =
      hasSign ? e.select(divisorIs(-1), e.make<arith::SubIOp>(number(0), a),
                         e.make<arith::DivSIOp>(a, safe))
              : e.make<arith::DivUIOp>(a, safe);
  return e.select(divisorIs(0), number(0), quotient);
}

static Value emitIntegerOp(Emitter &e, Operation *op, Type element, Value a,
                           Value b) {
  bool hasSign = isSigned(element);
  auto compare = [&](IntPredicate withSign, IntPredicate without) {
    return e.make<arith::CmpIOp>(hasSign ? withSign : without, a, b);
  };
  Formula x(e, a), y(e, b);
  auto zeroIfShiftedOut = [&](Formula result) {
    return result.unless(y >= x.width(), 0);
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](AddOp) { return e.make<arith::AddIOp>(a, b); })
      .Case([&](SubOp) { return e.make<arith::SubIOp>(a, b); })
      .Case([&](MulOp) { return e.make<arith::MulIOp>(a, b); })
      .Case([&](MulHighOp) {
        return arith::MulSIExtendedOp::create(e, a, b).getHigh();
      })
      .Case(
          [&](DivOp) { return divide(e, a, b, hasSign, /*remainder=*/false); })
      .Case([&](RemOp) { return divide(e, a, b, hasSign, /*remainder=*/true); })
      .Case([&](MinOp) { return emitCombine(e, Combiner::Min, element, a, b); })
      .Case([&](MaxOp) { return emitCombine(e, Combiner::Max, element, a, b); })
      .Case([&](AndOp) { return e.make<arith::AndIOp>(a, b); })
      .Case([&](OrOp) { return e.make<arith::OrIOp>(a, b); })
      .Case([&](XorOp) { return e.make<arith::XOrIOp>(a, b); })
      .Case([&](ShiftLeftOp) { return zeroIfShiftedOut(x << y); })
      .Case([&](ShiftRightOp) { return zeroIfShiftedOut(x >> y); })
      .Case([&](NegOp) {
        return e.make<arith::SubIOp>(e.integer(a.getType(), 0), a);
      })
      .Case([&](AbsOp) { return hasSign ? e.make<math::AbsIOp>(a) : a; })
      .Case(
          [&](EqualOp) { return compare(IntPredicate::eq, IntPredicate::eq); })
      .Case(
          [&](LessOp) { return compare(IntPredicate::slt, IntPredicate::ult); })
      .Case([&](AtMostOp) {
        return compare(IntPredicate::sle, IntPredicate::ule);
      });
}

//===--- Any type ---------------------------------------------------------===//

static Value convert(Emitter &e, Value x, Type from, Type to) {
  if (isNarrowFloat(from))
    return convert(e, widenFloat({e, x}, cast<FloatType>(from)), e.getF32Type(),
                   to);
  if (isNarrowFloat(to)) {
    // Go through a type that holds the number exactly, to round only once.
    Type exact = from.isF32() || from.getIntOrFloatBitWidth() < 32
                     ? e.getF32Type()
                     : e.getF64Type();
    return narrowFloat({e, convert(e, x, from, exact)}, cast<FloatType>(to));
  }
  Type type = shapedLike(registerType(to), x);
  bool widens = to.getIntOrFloatBitWidth() > from.getIntOrFloatBitWidth();
  if (type == x.getType())
    return x;
  if (isa<FloatType>(from)) {
    if (to.isInteger(1))
      return compareFloats(e, FloatPredicate::UNE, x, e.real(x.getType(), 0));
    if (isa<FloatType>(to))
      return widens ? e.make<arith::ExtFOp>(type, x)
                    : e.make<arith::TruncFOp>(type, x);
    if (to.getIntOrFloatBitWidth() < 32)
      return e.make<arith::TruncIOp>(type, convert(e, x, from, e.getI32Type()));
    // Out of range the result is unspecified, but it must not be poison.
    return LLVM::FreezeOp::create(e, isSigned(to)
                                         ? e.make<arith::FPToSIOp>(type, x)
                                         : e.make<arith::FPToUIOp>(type, x));
  }
  if (to.isInteger(1))
    return e.make<arith::CmpIOp>(IntPredicate::ne, x,
                                 e.integer(x.getType(), 0));
  if (isa<FloatType>(to))
    return isSigned(from) ? e.make<arith::SIToFPOp>(type, x)
                          : e.make<arith::UIToFPOp>(type, x);
  if (!widens)
    return e.make<arith::TruncIOp>(type, x);
  return isSigned(from) ? e.make<arith::ExtSIOp>(type, x)
                        : e.make<arith::ExtUIOp>(type, x);
}

Value emitPointwise(Emitter &e, Operation *op, ValueRange x) {
  Type element = elementTypeOf(op->getOperand(0).getType());
  if (isa<SelectOp>(op))
    return e.select(x[0], x[1], x[2]);
  if (auto activation = dyn_cast<ActivateOp>(op))
    return emitActivation(e, activation, x);
  if (auto cast = dyn_cast<CastOp>(op))
    return convert(e, x[0], element, elementTypeOf(cast.getType()));
  if (auto cast = dyn_cast<BitcastOp>(op))
    return Formula(e, x[0]).to<arith::BitcastOp>(
        registerType(elementTypeOf(cast.getType())));
  return isa<FloatType>(element)
             ? emitFloatOp(e, op, x.front(), x.back())
             : emitIntegerOp(e, op, element, x.front(), x.back());
}

Value emitIdentity(Emitter &e, Combiner combiner, Type element) {
  return emitNumber(e, identityOf(combiner, element), element);
}

Value emitCombine(Emitter &e, Combiner combiner, Type element, Value a,
                  Value b) {
  bool isFloat = isa<FloatType>(element);
  switch (combiner) {
  case Combiner::Sum:
    return isFloat ? e.make<arith::AddFOp>(a, b) : e.make<arith::AddIOp>(a, b);
  case Combiner::Product:
    return isFloat ? e.make<arith::MulFOp>(a, b) : e.make<arith::MulIOp>(a, b);
  case Combiner::Min:
    return isFloat             ? extremum(e, FloatPredicate::OLT, a, b)
           : isSigned(element) ? e.make<arith::MinSIOp>(a, b)
                               : e.make<arith::MinUIOp>(a, b);
  case Combiner::Max:
    return isFloat             ? extremum(e, FloatPredicate::OGT, a, b)
           : isSigned(element) ? e.make<arith::MaxSIOp>(a, b)
                               : e.make<arith::MaxUIOp>(a, b);
  }
  llvm_unreachable("unknown combiner");
}

LogicalResult expandMath(Operation *root) {
  RewritePatternSet patterns(root->getContext());
  populateMathPolynomialApproximationPatterns(patterns, [](StringRef name) {
    return llvm::is_contained({"log", "erf"}, name.rsplit('.').second);
  });
  SmallVector<Operation *> functions;
  root->walk([&](Operation *op) {
    if (isa<math::MathDialect>(op->getDialect()))
      functions.push_back(op);
  });
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingOps)
      .enableFolding(false);
  if (failed(applyOpPatternsGreedily(functions, std::move(patterns), config)))
    return failure();

  // A strict fma would call the C library on a machine that lacks one.
  root->walk([](math::FmaOp op) {
    OpBuilder b(op);
    op->replaceAllUsesWith(LLVM::FMulAddOp::create(b, op.getLoc(), op.getA(),
                                                   op.getB(), op.getC()));
    op.erase();
  });
  return success();
}

} // namespace onnxc
