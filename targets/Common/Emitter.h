// Loops, index arithmetic and pointers, so that a generator reads like the code
// that it emits:
//
//   e.loop(0, rows, 1, [&](Int row) {
//     e.loop(0, columns, 1, sums, [&](Int column) {
//       sums[0] = e.fma(e.load(type, a + row * stride + column), x, sums[0]);
//     });
//   });
//
// Sizes turn into values wherever an integer is wanted, and what is constant
// folds as it is built.

#pragma once

#include "dialects/Graph/Ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <unordered_map>

namespace onnxc {

class Emitter;
struct IntOperand;

/// `scalar`, or a vector of it if `like` is a vector.
Type shapedLike(Type scalar, Value like);

/// An i64, or the i1 result of a comparison. `/` and `%` are unsigned, so their
/// operands must not be negative.
class Int {
public:
  Int() = default;
  Int(Emitter &emitter, Value value) : emitter(&emitter), value(value) {}

  operator Value() const { return value; }
  /// Its value, if it is a constant.
  std::optional<int64_t> known() const;

private:
  using In = const IntOperand &;
  template <typename Op, typename... Args>
  static Int apply(In a, In b, Args... leading);

  Emitter *emitter = nullptr;
  Value value;

  friend class Emitter;
  friend struct Ptr;
  friend Int operator+(In a, In b),
  operator-(In a, In b), operator*(In a, In b), operator/(In a, In b),
                                                operator%(In a, In b),
                                                operator&(In a, In b),
                                                operator<(In a, In b),
                                                operator<=(In a, In b),
                                                operator>(In a, In b),
                                                operator>=(In a, In b),
      equal(In a, In b), unequal(In a, In b), within(In index, In extent),
      min(In a, In b), max(In a, In b);
};

/// Anything that can stand for an integer: an Int, a Size or a constant.
struct IntOperand {
  IntOperand(Int value) : value(value) {}
  IntOperand(const Size &size) : size(size) {}
  IntOperand(std::integral auto integer) : size(integer) {}

  Int value;
  Size size;
};

/// A pointer whose offsets count elements. A pointer to f16 or bf16 converts,
/// so that it loads and stores f32.
struct Ptr {
  Ptr operator+(const IntOperand &offset) const;

  /// The same address without that conversion: f16 and bf16 are i16.
  Ptr raw() const;
  /// Convert between the values of `raw()` and the values of this pointer.
  Value fromRaw(Value bits) const;
  Value toRaw(Value value) const;

  Emitter *emitter = nullptr;
  Value address;
  Type element;
};

/// The values that a loop carries. Its body assigns their next values.
using State = SmallVector<Value>;

class Emitter : public ImplicitLocOpBuilder {
public:
  /// Emits at the end of a function's entry block.
  Emitter(Location location, Block *entry);
  virtual ~Emitter() = default;

  /// Fails the run with "node 'NAME': MESSAGE", where {0} and {1} are the
  /// values.
  virtual void reject(StringRef node, StringRef message, Int first,
                      Int second) = 0;
  /// The format string that `onnxc_runtime_reject` takes for such a failure.
  static std::string rejectionFormat(StringRef node, StringRef message);

  template <typename Op, typename... Args>
  Value make(Args &&...args) {
    return createOrFold<Op>(std::forward<Args>(args)...);
  }

  Int operator()(const IntOperand &operand);
  Int trueValue() { return wrap(integer(getI1Type(), 1)); }
  Int wrap(Value integer) { return {*this, integer}; }
  Ptr pointer(Value address, Type element) { return {this, address, element}; }

  /// A constant of a scalar or a vector type.
  Value real(Type type, double value);
  Value integer(Type type, int64_t value);

  Ptr stackArray(Type element, int64_t count);
  Value load(Type type, Ptr from);
  void store(Value value, Ptr to);
  Value select(Value condition, Value a, Value b) {
    return make<arith::SelectOp>(condition, a, b);
  }
  /// a * b + c, fused where the machine can.
  Value fma(Value a, Value b, Value c);

  /// The target's fastest exponential, for the inner loop of attention:
  /// gain * exp(x) for an f32 x <= 0, off by a few units in the last place.
  virtual Value fastExp(Value x, Value gain);
  /// The larger of two floats, or `a` if `b` is NaN. `a` must not be NaN.
  virtual Value fastMax(Value a, Value b);

  using Body = function_ref<void(Int)>;
  void loop(const IntOperand &from, const IntOperand &to, int64_t step,
            Body body);
  void loop(const IntOperand &from, const IntOperand &to, int64_t step,
            State &state, Body body);
  /// A loop from zero to `count`, unrolled `factor` times.
  void unrolled(const Size &count, int64_t factor, State &state, Body body);

  /// Emits independent parts with their ops interleaved, so that a processor
  /// can work on one during the latency of another.
  void interleave(size_t parts, function_ref<void(size_t)> emitPart);

  /// Runs `body` until it returns false.
  void repeat(State &state, function_ref<Value()> body);
  /// Whether a bool, or any lane of a vector of them, is set.
  Value anyOf(Value condition);
  void when(Value condition, function_ref<void()> body);
  void when(Value condition, State &state, function_ref<void()> body);

  /// Whether the processor has instructions that convert between f16 and f32.
  bool convertsF16 = false;
  /// Whether a vector is one register, in which shuffles are cheaper than
  /// gathers.
  bool hasSimd = false;

protected:
  virtual Value valueOf(const Size::Atom &symbol) = 0;

private:
  Int evaluate(const Size &size);
  Int evaluate(const Size::Atom &atom);

  /// The function's entry block, in which each Size is computed once.
  Block *preamble;
  struct Hash {
    size_t operator()(const Size &size) const { return hash_value(size); }
  };
  std::unordered_map<Size, Int, Hash> sizes;
};

} // namespace onnxc
