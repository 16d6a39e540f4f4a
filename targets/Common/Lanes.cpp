#include "targets/Common/Lanes.h"

#include "dialects/Plan/Layout.h"
#include "lib/Support/ElementType.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "targets/Common/Formula.h"
#include "targets/Common/Math.h"

namespace onnxc {

//===--- Masks ------------------------------------------------------------===//

/// 0, step, 2 * step, ...
template <typename T>
static Value ramp(Emitter &e, int64_t width, T step) {
  SmallVector<T> values;
  for (uint64_t lane = 0; std::cmp_less(lane, width); ++lane)
    values.push_back(static_cast<T>(lane * step));
  auto type = VectorType::get(width, e.getIntegerType(8 * sizeof(T)));
  return arith::ConstantOp::create(
      e, DenseElementsAttr::get(type, ArrayRef(values)));
}

Span Span::first(const IntOperand &count) const {
  Int active = min((*e)(count), width);
  if (active.known() == width)
    return *this;
  Value narrow = e->make<arith::TruncIOp>(e->getI32Type(), active);
  return where(e->make<arith::CmpIOp>(
      arith::CmpIPredicate::slt, ramp<int32_t>(*e, width, 1), spread(narrow)));
}

Span Span::where(Lanes condition) const {
  Span result = *this;
  if (getConstantIntValue(condition.value).value_or(0) == 0)
    result.mask = mask ? e->make<arith::AndIOp>(mask, spread(condition))
                       : spread(condition);
  return result;
}

Value Span::fullMask() const {
  return mask ? mask : e->integer(VectorType::get(width, e->getI1Type()), 1);
}

void Span::each(const IntOperand &from, const IntOperand &to, State &state,
                function_ref<void(Int, const Span &)> body) const {
  Int rest = ((*e)(to)-from) % width, whole = (*e)(to)-rest;
  e->loop(from, whole, width, state, [&](Int i) { body(i, *this); });
  e->when(rest > 0, state, [&] { body(whole, first(rest)); });
}

//===--- Arithmetic -------------------------------------------------------===//

Value Span::spread(Lanes lanes) const {
  if (lanes.isVarying())
    return lanes.value;
  Value all = e->make<vector::BroadcastOp>(
      VectorType::get(width, lanes.value.getType()), lanes.value);
  return lanes.step ? e->make<arith::AddIOp>(all, ramp(*e, width, lanes.step))
                    : all;
}

Value Span::orElse(Value value, Lanes otherwise) const {
  return mask ? e->select(mask, value, spread(otherwise)) : value;
}

Value Span::lane(Lanes lanes, int64_t position) const {
  if (lanes.isUniform())
    return lanes.value;
  if (!lanes.isVarying() && !mask)
    return e->wrap(lanes.value) + position * lanes.step;
  Value all = spread(lanes);
  return e->make<vector::ExtractOp>(
      orElse(all, e->make<vector::ExtractOp>(all, 0)), position);
}

Value shuffle(Emitter &e, ArrayRef<Value> vectors, ArrayRef<int64_t> picked) {
  if (vectors.size() <= 2)
    return vector::ShuffleOp::create(e, vectors.front(), vectors.back(),
                                     picked);
  Axes both = axesBetween(
      0, 2 * cast<VectorType>(vectors.front().getType()).getNumElements());
  SmallVector<Value> pairs;
  for (; !vectors.empty();
       vectors = vectors.drop_front(vectors.take_front(2).size()))
    pairs.push_back(shuffle(e, vectors.take_front(2), both));
  return shuffle(e, pairs, picked);
}

Value Span::across(graph::Combiner combiner, Type element, Value vector) const {
  if (!isa<VectorType>(vector.getType()))
    return vector;
  for (int64_t half = width / 2; half > 0; half /= 2) {
    auto part = [&](int64_t start) -> Value {
      return vector::ShuffleOp::create(*e, vector, vector,
                                       axesBetween(start, start + half));
    };
    vector = emitCombine(*e, combiner, element, part(0), part(half));
  }
  return vector::ExtractOp::create(*e, vector, 0);
}

template <typename Op>
Lanes Span::binary(Lanes a, Lanes b) const {
  return a.isUniform() && b.isUniform() ? e->make<Op>(a.value, b.value)
                                        : e->make<Op>(spread(a), spread(b));
}

Lanes Span::add(Lanes a, Lanes b) const {
  if (a.isVarying() || b.isVarying())
    return binary<arith::AddIOp>(a, b);
  return {e->wrap(a.value) + e->wrap(b.value),
          (Size(a.step) + b.step).constantTerm()};
}

Lanes Span::multiply(Lanes a, Lanes b) const {
  if (!b.isUniform())
    std::swap(a, b);
  std::optional<int64_t> factor =
      b.isUniform() ? getConstantIntValue(b.value) : std::nullopt;
  if (factor == 0)
    return b;
  if (!factor || a.isVarying())
    return binary<arith::MulIOp>(a, b);
  return {e->wrap(a.value) * *factor, (Size(a.step) * *factor).constantTerm()};
}

/// One scalar says in which lane the answer changes, so no vector of i64 is
/// needed.
Value Span::compareLinear(Lanes a, Lanes b, bool orEqual) const {
  Int gap = e->wrap(LLVM::SSubSat::create(*e, b.value, a.value));
  Value narrow =
      e->make<arith::TruncIOp>(e->getI32Type(), max(min(gap, width), -width));
  return e->make<arith::CmpIOp>(
      orEqual ? arith::CmpIPredicate::sle : arith::CmpIPredicate::slt,
      ramp(*e, width, static_cast<int32_t>(a.step - b.step)), spread(narrow));
}

//===--- Addresses --------------------------------------------------------===//

Lanes Span::index(const Point &point, ArrayRef<Size> shape,
                  int64_t axis) const {
  for (const Run &run : point) {
    const int64_t *place = llvm::find(run.axes, axis);
    if (place == run.axes.end() || shape[axis] == 1)
      continue;
    Size outer = product(pick(shape, ArrayRef(run.axes.begin(), place)));
    Size inner = product(pick(shape, ArrayRef(place + 1, run.axes.end())));
    Lanes index = inner == 1
                      ? run.position
                      : binary<arith::DivUIOp>(run.position, (*e)(inner));
    return outer == 1 ? index
                      : binary<arith::RemUIOp>(index, (*e)(shape[axis]));
  }
  return (*e)(0);
}

Lanes Span::offset(const Memory &memory, const Point &point) const {
  ArrayRef<Size> shape = memory.type.getShape(),
                 strides = memory.layout.getStrides();
  plan::PanelsAttr panels = memory.layout.getPanels();
  // index / divisor * outer + index % divisor * inner
  auto inParts = [&](Lanes index, int64_t divisor, int64_t outer,
                     int64_t inner) -> Lanes {
    Formula n(*e, index.isUniform() ? index.value : spread(index));
    return Value(n.with<arith::DivUIOp>(divisor) * outer +
                 n.with<arith::RemUIOp>(divisor) * inner);
  };
  Lanes sum = (*e)(0);
  for (const Run &run : point) {
    if (panels && run.axes == Axes{panels.getAxis()}) {
      sum = add(sum, inParts(run.position, panels.getWidth(),
                             panels.getStride(), panels.getGroup()));
    } else if (panels && panels.getGroup() > 1) {
      sum = add(sum, inParts(run.position, panels.getGroup(),
                             panels.getGroup() * panels.getWidth(), 1));
    } else if (std::optional<Size> stride =
                   plan::commonStride(shape, strides, run.axes)) {
      sum = add(sum, multiply(run.position, (*e)(*stride)));
    } else {
      for (int64_t axis : run.axes)
        sum =
            add(sum, multiply(index(point, shape, axis), (*e)(strides[axis])));
    }
  }
  return sum;
}

Ptr Memory::at(const Point &point) const {
  Emitter &e = *base.emitter;
  return base + e.wrap(Span(e, 1).offset(*this, point).value);
}

Value Span::addresses(Ptr base, Lanes offsets) const {
  if (!offsets.isVarying()) {
    base = base + e->wrap(offsets.value);
    offsets.value = (*e)(0);
  }
  return LLVM::GEPOp::create(*e, VectorType::get(width, base.address.getType()),
                             base.element, base.address, spread(offsets));
}

//===--- Loads and stores -------------------------------------------------===//

Value Span::load(Ptr from) const {
  auto type = VectorType::get(width, from.raw().element);
  if (!mask)
    return e->load(type, from);
  Value zero = arith::ConstantOp::create(*e, e->getZeroAttr(type));
  return from.fromRaw(LLVM::MaskedLoadOp::create(
      *e, type, from.address, mask, zero, byteWidth(from.element)));
}

void Span::store(Value vector, Ptr to) const {
  if (mask)
    LLVM::MaskedStoreOp::create(*e, to.toRaw(vector), to.address, mask,
                                byteWidth(to.element));
  else
    e->store(vector, to);
}

/// Loads vectors that cover the lanes' elements and reach no further.
Value Span::loadStrided(Ptr first, int64_t step) const {
  int64_t count = std::abs(step), extent = (width - 1) * count + 1,
          lowest = step < 0 ? 1 - extent : 0;
  auto startOf = [&](int64_t part) {
    return std::min(part * width, extent - width);
  };
  auto parts = llvm::map_to_vector(llvm::seq(count), [&](int64_t part) {
    return load(first + (lowest + startOf(part)));
  });
  Axes picked = llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
    int64_t element = lane * step - lowest, part = element / width;
    return part * width + element - startOf(part);
  });
  return shuffle(*e, parts, picked);
}

Lanes Span::load(const Memory &memory, const Point &point, Lanes guard) const {
  constexpr int64_t maxShuffledStep = 4;
  Lanes offsets = offset(memory, point);
  Type stored = memory.base.raw().element;
  auto zero = [&](Type type) -> Value {
    return arith::ConstantOp::create(*e, e->getZeroAttr(type));
  };
  auto address = [&] { return memory.base.raw() + e->wrap(offsets.value); };
  if (!guard.value)
    guard = e->integer(e->getI1Type(), 1);

  Value value;
  if (offsets.isUniform() && guard.isUniform()) {
    State scalar{zero(stored)};
    e->when(guard.value, scalar,
            [&] { scalar[0] = e->load(stored, address()); });
    value = scalar[0];
  } else if (e->hasSimd && !mask && guard.isUniform() && !offsets.isVarying() &&
             offsets.step >= -1 && offsets.step <= maxShuffledStep) {
    State lanes{zero(VectorType::get(width, stored))};
    e->when(guard.value, lanes, [&] {
      lanes[0] = offsets.step == 1 ? load(address())
                                   : loadStrided(address(), offsets.step);
    });
    value = lanes[0];
  } else if (!offsets.isVarying() && offsets.step == 1) {
    value = where(guard).load(address());
  } else {
    auto type = VectorType::get(width, stored);
    value = LLVM::masked_gather::create(
        *e, type, addresses(memory.base, offsets), where(guard).fullMask(),
        zero(type), byteWidth(stored));
  }
  if (isHalf(memory.base.element))
    return memory.base.fromRaw(value);
  if (memory.type.getElementType().isInteger(1))
    return e->make<arith::CmpIOp>(arith::CmpIPredicate::ne, value,
                                  zero(value.getType()));
  Type inRegister = registerType(memory.type.getElementType());
  return inRegister == stored
             ? value
             : e->make<arith::TruncIOp>(shapedLike(inRegister, value), value);
}

void Span::store(Lanes value, const Memory &memory, const Point &point) const {
  Lanes offsets = offset(memory, point);
  Type stored = memory.base.raw().element;
  // A uniform offset means that the vector's axis has size one.
  Value data = !offsets.isUniform() ? spread(value)
               : value.isVarying()
                   ? vector::ExtractOp::create(*e, value.value, 0)
                   : value.value;
  if (!isHalf(memory.base.element) &&
      registerType(memory.type.getElementType()) != stored)
    data = e->make<arith::ExtUIOp>(shapedLike(stored, data), data);

  if (offsets.isUniform())
    e->store(data, memory.base + e->wrap(offsets.value));
  else if (!offsets.isVarying() && offsets.step == 1)
    store(data, memory.base + e->wrap(offsets.value));
  else
    LLVM::masked_scatter::create(*e, memory.base.toRaw(data),
                                 addresses(memory.base, offsets), fullMask(),
                                 byteWidth(stored));
}

} // namespace onnxc
