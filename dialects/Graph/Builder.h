// Builds graph ops from formulas.
//
//   Expr centered = x - x.mean(axes);
//   return centered / sqrt((centered * centered).mean(axes) + epsilon);
//
// Operands broadcast as in numpy, small results are evaluated on the spot, and
// views that change nothing are left out. Sizes that provably do not fit throw
// an Error; where that cannot be decided, a `graph.require` is left for run
// time.

#pragma once

#include "dialects/Graph/Evaluate.h"

namespace onnxc::graph {

class Builder;
struct Operand;

/// A tensor, or a scalar in the body of a map.
class Expr {
public:
  Expr() : builder(nullptr) {}
  Expr(Builder &builder, Value value) : builder(&builder), value(value) {}

  operator Value() const { return value; }
  explicit operator bool() const { return static_cast<bool>(value); }

  Type elementType() const { return elementTypeOf(value.getType()); }
  bool isFloat() const { return isa<FloatType>(elementType()); }
  ArrayRef<Size> shape() const { return shapeOf(value); }
  int64_t rank() const { return typeOf(value).getRank(); }
  /// A negative axis counts from the end.
  Size dim(int64_t axis) const {
    return shape()[axis < 0 ? axis + rank() : axis];
  }

  Expr reshape(ArrayRef<Size> to) const;
  Expr transpose(ArrayRef<int64_t> permutation) const;
  /// Swaps the last two axes.
  Expr transposeMatrices() const;
  /// Adds leading axes if `to` has more.
  Expr broadcastTo(ArrayRef<Size> to) const;
  Expr slice(int64_t axis, const Size &start, const Size &count,
             const Size &step = 1) const;
  Expr cast(Type to) const;
  Expr bitcast(Type to) const;
  /// All elements, as a vector.
  Expr flatten() const { return reshape(product(shape())); }
  /// Reverses an axis.
  Expr flip(int64_t axis) const {
    return slice(axis, dim(axis) - 1, dim(axis), -1);
  }
  /// One position along an axis, which goes.
  Expr take(int64_t axis, const Size &index) const;
  /// Adds an axis of size one.
  Expr unsqueeze(int64_t axis) const;
  /// Along the middle one of three axes.
  Expr scan(Combiner combiner) const;
  /// This matrix with row `rows[i]` replaced by, or combined with,
  /// `updates[i]`.
  Expr scatter(Expr rows, Expr updates,
               std::optional<Combiner> combiner = {}) const;
  Expr reduce(Combiner combiner, ArrayRef<int64_t> axes) const;
  Expr mean(ArrayRef<int64_t> axes) const;
  /// The batches must be equal, or `rhs` one matrix.
  Expr matmul(Expr rhs) const;
  Expr activate(Activation function) const;
  Expr normalize(int64_t axis, double epsilon, bool rms = false) const;

  /// In the body of a map: an element of this tensor, or zero if `guard` is
  /// given and false.
  Expr read(ArrayRef<Expr> indices, Expr guard = {}) const;

  /// Applies a pointwise op. At least one operand must be an Expr.
  template <typename Op, typename... Operands>
  static Expr apply(const Operands &...operands);

private:
  /// Gives the operands one shape, and numbers the type of the last Expr.
  static SmallVector<Expr, 3> align(ArrayRef<Operand> operands);

  Builder *builder;
  Value value;

  // As friends, these are found only when an argument is an Expr.
  using In = const Operand &;
  friend Expr operator+(In a, In b),
  operator-(In a, In b), operator*(In a, In b), operator/(In a, In b),
                                                operator%(In a, In b),
                                                operator&(In a, In b),
                                                operator|(In a, In b),
                                                operator^(In a, In b),
                                                operator<<(In a, In b),
                                                operator>>(In a, In b),
                                                operator<(In a, In b),
                                                operator<=(In a, In b),
                                                operator>(In a, In b),
                                                operator>=(In a, In b),
                                                operator-(In x),
      logicalNot(In x), equal(In a, In b), min(In a, In b), max(In a, In b),
      select(In condition, In a, In b), abs(In x), floor(In x), sqrt(In x),
      ceil(In x), round(In x), isNaN(In x), pow(In x, In y), sin(In x),
      cos(In x), atan(In x), exp(In x), log(In x), tanh(In x), erf(In x),
      sigmoid(In x);
};

/// What a formula takes: an Expr, or a number to make a constant of.
struct Operand {
  Operand(Expr expr) : expr(expr) {}
  Operand(const Size &size) : number(size) {}
  Operand(double real) : number(real) {}
  Operand(std::integral auto integer) : number(Size(integer)) {}

  Expr expr;
  Number number;
};

class Builder : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Builds just before `op`, with its location.
  explicit Builder(Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  Expr operator()(Value value) { return {*this, value}; }

  /// Creates an op, or the constant that it evaluates to.
  template <typename Op, typename... Args>
  Expr make(Args &&...args) {
    return evaluateOrKeep(Op::create(*this, std::forward<Args>(args)...));
  }

  Expr constant(ElementsAttr value);
  /// A scalar, or a tensor filled with one number.
  Expr filled(Type type, const Number &number);
  Expr tensorOf(TensorType type, ArrayRef<Number> elements);
  /// A scalar i64 for the body of a map.
  Expr index(const Size &size) { return filled(getI64Type(), size); }

  Expr concat(ArrayRef<Expr> inputs, int64_t axis);

  using Body = function_ref<Expr(ArrayRef<Expr> indices)>;
  Expr map(ArrayRef<Size> shape, Body body);
  Expr fold(Combiner combiner, ArrayRef<Size> extents, Body body);
  Expr iterate(const Size &count, Expr initial,
               function_ref<Expr(Expr step, Expr value)> body);
  Expr fixpoint(Expr initial, function_ref<Expr(Expr)> step);
  /// 0, 1, 2, ... as a vector of i64.
  Expr iota(const Size &count);
  Expr zeros(ArrayRef<Size> shape, Type element) {
    return filled(TensorType::get(shape, element), Number());
  }
  /// `x` with `before[i]` elements of `value` ahead of each axis and as many
  /// behind as make `shape`. Negative amounts cut. A null value is zero.
  Expr pad(Expr x, ArrayRef<Size> before, ArrayRef<Size> shape,
           Expr value = {});

  /// In `message`, {0} and {1} stand for the two sizes.
  void require(const Size &lhs, Relation relation, const Size &rhs,
               StringRef message);
  /// The shape that both broadcast to.
  Shape broadcastShapes(ArrayRef<Size> a, ArrayRef<Size> b);

  //===--- Sizes that depend on data, and control flow: Control.cpp -------===//

  /// The elements of an integer tensor of static shape. Those that cannot be
  /// evaluated become symbols, which saturate at ±maxElements.
  Shape sizesOf(Expr tensor);
  /// The element of a tensor that has one, known to lie from zero to `most`.
  Size countOf(Expr tensor, const Size &most);
  /// A formula of run-time sizes as one symbol, which keeps later ones short.
  /// Its value is clamped to the bounds.
  Size name(const Size &size, Bounds bounds = {-maxElements, maxElements});
  /// One symbol for any size that is known to lie within `bounds`. Unless the
  /// size depends on data, equal formulas get the same symbol, and its value is
  /// known before the run.
  Size nameFormula(const Size &size, Bounds bounds);
  /// A symbol for an op to give a value to, during the run.
  Size newSymbol(Bounds bounds = {0, maxElements});
  /// A symbol for the size of a loop's pieces.
  Size newPieceSize(int64_t least);
  /// Checks that sizes from an operand can be the shape of a tensor.
  Shape asShape(ArrayRef<Size> sizes);
  /// `x`, with a new symbol for each dimension whose formula has grown too
  /// long.
  Expr withShortSizes(Expr x);

  SmallVector<Expr> call(Purity purity, StringRef routine,
                         ArrayRef<Expr> inputs, ArrayRef<TensorType> results,
                         ArrayRef<Size> parameters = {});

  /// A branch that has been built, and what it gives.
  struct Branch {
    Region body;
    SmallVector<Value> results;
  };
  SmallVector<Expr> ifElse(Expr condition, Branch &ifTrue, Branch &ifFalse);
  /// Builds `ifLess` for the runs in which `a < b`, and `otherwise` for the
  /// rest. Both must give the same type.
  Expr ifBelow(const Size &a, const Size &b, function_ref<Expr()> ifLess,
               function_ref<Expr()> otherwise);

  struct Trip {
    SmallVector<Expr> carried, collected = {};
    Expr continues = {};  ///< Null if it always does.
    bool isStale = false; ///< The caller has learnt that it must be built anew.
  };
  /// Returns the last carried values, and then the collected ones, stacked. A
  /// size is taken to be the same in each trip until the body shows otherwise,
  /// so that may be built more than once. `starts` may be null.
  SmallVector<Expr>
  loop(const Size &limit, Expr starts, ArrayRef<Expr> initial,
       function_ref<Trip(const Size &index, ArrayRef<Expr> carried)> body);

private:
  friend class Expr;
  friend class LoopBuilder;
  Size bind(Expr tensor, int64_t position, Bounds bounds);
  /// `x` in a shape whose symbols, where it differs, are assigned here.
  Value adopt(Value x, ArrayRef<Size> shape);
  Expr evaluateOrKeep(Operation *op);
  Type buildBody(Region &region, size_t rank, Body body);
  /// The argument through which the map being built sees `tensor`.
  Value capture(Value tensor);

  Region *openMap = nullptr;
  SmallVector<Value> captured;
};

/// Whether a transpose swaps the last two axes and no others.
bool swapsMatrices(TransposeOp op);

template <typename Op, typename... Operands>
Expr Expr::apply(const Operands &...operands) {
  SmallVector<Expr, 3> aligned = align({Operand(operands)...});
  SmallVector<Value> values(aligned.begin(), aligned.end());
  return aligned.front().builder->make<Op>(ValueRange(values));
}

} // namespace onnxc::graph
