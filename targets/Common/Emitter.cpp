#include "targets/Common/Emitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

Type shapedLike(Type scalar, Value like) {
  auto vector = dyn_cast<VectorType>(like.getType());
  return vector ? vector.clone(scalar) : scalar;
}

//===--- Integers ---------------------------------------------------------===//

std::optional<int64_t> Int::known() const { return getConstantIntValue(value); }

template <typename Op, typename... Args>
Int Int::apply(In a, In b, Args... leading) {
  Emitter &e = *(a.value.emitter ? a.value : b.value).emitter;
  Value lhs = e(a), rhs = e(b);
  return e.wrap(e.make<Op>(leading..., lhs, rhs));
}

using In = const IntOperand &;
using Predicate = arith::CmpIPredicate;

Int operator+(In a, In b) { return Int::apply<arith::AddIOp>(a, b); }
Int operator-(In a, In b) { return Int::apply<arith::SubIOp>(a, b); }
Int operator*(In a, In b) { return Int::apply<arith::MulIOp>(a, b); }
Int operator/(In a, In b) { return Int::apply<arith::DivUIOp>(a, b); }
Int operator%(In a, In b) { return Int::apply<arith::RemUIOp>(a, b); }
Int operator&(In a, In b) { return Int::apply<arith::AndIOp>(a, b); }
Int operator<(In a, In b) {
  return Int::apply<arith::CmpIOp>(a, b, Predicate::slt);
}
Int operator<=(In a, In b) {
  return Int::apply<arith::CmpIOp>(a, b, Predicate::sle);
}
Int operator>(In a, In b) {
  return Int::apply<arith::CmpIOp>(a, b, Predicate::sgt);
}
Int operator>=(In a, In b) {
  return Int::apply<arith::CmpIOp>(a, b, Predicate::sge);
}
Int equal(In a, In b) { return Int::apply<arith::CmpIOp>(a, b, Predicate::eq); }
Int unequal(In a, In b) {
  return Int::apply<arith::CmpIOp>(a, b, Predicate::ne);
}
Int within(In index, In extent) {
  return Int::apply<arith::CmpIOp>(index, extent, Predicate::ult);
}
Int min(In a, In b) { return Int::apply<arith::MinSIOp>(a, b); }
Int max(In a, In b) { return Int::apply<arith::MaxSIOp>(a, b); }

//===--- Sizes ------------------------------------------------------------===//

Emitter::Emitter(Location location, Block *entry)
    : ImplicitLocOpBuilder(location, entry, entry->end()), preamble(entry) {
  Block *body = &entry->getParent()->emplaceBlock();
  LLVM::BrOp::create(*this, body);
  setInsertionPointToEnd(body);
}

Int Emitter::operator()(const IntOperand &operand) {
  if (operand.value.emitter)
    return operand.value;
  if (auto found = sizes.find(operand.size); found != sizes.end())
    return found->second;
  InsertionGuard guard(*this);
  setInsertionPoint(preamble->getTerminator());
  Int value = evaluate(operand.size);
  return sizes[operand.size] = value;
}

std::string Emitter::rejectionFormat(StringRef node, StringRef message) {
  return formatv("node '{0}': {1}", llvm::join(llvm::split(node, '{'), "{{"),
                 message);
}

Int Emitter::evaluate(const Size &size) {
  Int sum = wrap(integer(getI64Type(), size.constantTerm()));
  for (const Size::Term &term : size.terms()) {
    Int product = (*this)(term.coefficient);
    for (const Size::AtomRef &atom : term.factors)
      product = evaluate(*atom) * product;
    sum = product + sum;
  }
  return sum;
}

Int Emitter::evaluate(const Size::Atom &atom) {
  using Kind = Size::Atom::Kind;
  if (atom.kind == Kind::Symbol)
    return wrap(valueOf(atom));
  Int a = (*this)(atom.lhs), b = (*this)(atom.rhs);
  if (atom.kind == Kind::Broadcast)
    return wrap(select(equal(a, 1), b, a));
  if (atom.kind != Kind::FloorDiv)
    return atom.kind == Kind::Min ? min(a, b) : max(a, b);
  Int divisor = max(b, 1);
  if (provedAtMost(0, atom.lhs))
    return a / divisor;
  Int floorOfNegative = -1 - (-1 - a) / divisor;
  return wrap(select(a < 0, floorOfNegative, a / divisor));
}

//===--- Values and memory ------------------------------------------------===//

static Value splat(Emitter &e, Type type, TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(type))
    scalar = DenseElementsAttr::get(vector, scalar);
  return arith::ConstantOp::create(e, scalar);
}

Value Emitter::real(Type type, double value) {
  return splat(*this, type, getFloatAttr(getElementTypeOrSelf(type), value));
}

Value Emitter::integer(Type type, int64_t value) {
  Type scalar = getElementTypeOrSelf(type);
  APInt bits = APInt(64, value).trunc(scalar.getIntOrFloatBitWidth());
  return splat(*this, type, getIntegerAttr(scalar, bits));
}

Ptr Ptr::operator+(const IntOperand &offset) const {
  Value steps = (*emitter)(offset);
  return {
      emitter,
      emitter->make<LLVM::GEPOp>(address.getType(), element, address, steps),
      element};
}

Ptr Ptr::raw() const {
  return {emitter, address, isHalf(element) ? emitter->getI16Type() : element};
}

Ptr Emitter::stackArray(Type element, int64_t count) {
  InsertionGuard guard(*this);
  setInsertionPoint(preamble->getTerminator());
  return pointer(LLVM::AllocaOp::create(*this, getType<LLVM::LLVMPointerType>(),
                                        element, integer(getI64Type(), count),
                                        /*alignment=*/count >= 64 ? 64 : 0),
                 element);
}

/// Tensors are aligned only as their elements are.
static unsigned alignmentOf(Type element) {
  return element.isIntOrFloat() ? element.getIntOrFloatBitWidth() / 8 : 0;
}

Value Emitter::load(Type type, Ptr from) {
  if (auto lanes = dyn_cast<VectorType>(type); isHalf(from.element))
    type = lanes ? Type(lanes.clone(getI16Type())) : getI16Type();
  return from.fromRaw(LLVM::LoadOp::create(*this, type, from.address,
                                           alignmentOf(from.element)));
}

void Emitter::store(Value value, Ptr to) {
  LLVM::StoreOp::create(*this, to.toRaw(value), to.address,
                        alignmentOf(to.element));
}

Value Emitter::fma(Value a, Value b, Value c) {
  return LLVM::FMulAddOp::create(*this, a, b, c);
}

Value Emitter::fastExp(Value x, Value gain) {
  return exponentialOfNegative({*this, x}, {*this, gain});
}

Value Emitter::fastMax(Value a, Value b) {
  return select(Formula(*this, b) > Formula(*this, a), b, a);
}

//===--- Control flow -----------------------------------------------------===//

void Emitter::loop(In from, In to, int64_t step, Body body) {
  State none;
  loop(from, to, step, none, body);
}

void Emitter::loop(In from, In to, int64_t step, State &state, Body body) {
  Int first = (*this)(from), last = (*this)(to);
  if (std::optional<int64_t> length = (last - first).known();
      length && *length <= step) {
    if (*length > 0)
      body(first);
    return;
  }
  auto op = scf::ForOp::create(*this, first, last, (*this)(step), state,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.getBody());
  state = llvm::to_vector_of<Value>(op.getRegionIterArgs());
  body(wrap(op.getInductionVar()));
  scf::YieldOp::create(*this, state);
  state = op.getResults();
}

void Emitter::unrolled(const Size &count, int64_t factor, State &state,
                       Body body) {
  Size unrolledEnd = floorDiv(count, factor) * factor;
  loop(0, unrolledEnd, factor, state, [&](Int first) {
    for (int64_t i = 0; i < factor; ++i)
      body(first + i);
  });
  if (!count.isStatic())
    return loop(unrolledEnd, count, 1, state, body);
  for (int64_t i = unrolledEnd.constantTerm(); i < count.constantTerm(); ++i)
    body((*this)(i));
}

void Emitter::interleave(size_t parts, function_ref<void(size_t)> emitPart) {
  std::vector<Block> blocks(parts);
  for (auto [part, block] : llvm::enumerate(blocks)) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(&block);
    emitPart(part);
  }
  while (!llvm::all_of(blocks, [](Block &block) { return block.empty(); }))
    for (Block &block : blocks)
      if (!block.empty())
        block.front().moveBefore(getInsertionBlock(), getInsertionPoint());
}

void Emitter::repeat(State &state, function_ref<Value()> body) {
  auto types = llvm::to_vector(ValueRange(state).getTypes());
  SmallVector<Location> locations(state.size(), getLoc());
  auto op = scf::WhileOp::create(*this, types, state);
  InsertionGuard guard(*this);
  scf::YieldOp::create(
      *this, createBlock(&op.getAfter(), {}, types, locations)->getArguments());
  state = llvm::to_vector_of<Value>(
      createBlock(&op.getBefore(), {}, types, locations)->getArguments());
  Value again = body();
  scf::ConditionOp::create(*this, again, state);
  state = op.getResults();
}

Value Emitter::anyOf(Value condition) {
  auto lanes = dyn_cast<VectorType>(condition.getType());
  if (!lanes)
    return condition;
  Type mask = getIntegerType(lanes.getNumElements());
  return make<arith::CmpIOp>(arith::CmpIPredicate::ne,
                             LLVM::BitcastOp::create(*this, mask, condition),
                             integer(mask, 0));
}

void Emitter::when(Value condition, function_ref<void()> body) {
  State none;
  when(condition, none, body);
}

void Emitter::when(Value condition, State &state, function_ref<void()> body) {
  if (std::optional<int64_t> known = getConstantIntValue(condition)) {
    if (*known)
      body();
    return;
  }
  auto op = scf::IfOp::create(*this, ValueRange(state).getTypes(), condition,
                              /*addThenBlock=*/true, /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(op.elseBlock());
  scf::YieldOp::create(*this, state);
  setInsertionPointToEnd(op.thenBlock());
  body();
  scf::YieldOp::create(*this, state);
  state = op.getResults();
}

} // namespace onnxc
