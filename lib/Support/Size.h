// Symbolic sizes.
//
// Every dimension, stride, offset and byte count in the compiler is a Size: a
// polynomial with integer coefficients over *atoms*. An atom is a named
// dimension with bounds, or one of the few operations that a polynomial cannot
// express. A static size is the polynomial with no terms.
//
//   batch*seq*384                       elements of a transformer's activation
//   floordiv(height + 1, 2)             after a convolution of stride 2
//   min(seq, 512)                       a slice of a position table
//
// Sizes are kept in one canonical form, so `a == b` means "proved equal for
// every value of the dimensions". `a != b` means only "not proved": the caller
// must then be right in both cases, or check at run time.
//
// Arithmetic wraps at 64 bits, as it does in the kernels.

#pragma once

#include "lib/Support/LLVM.h"
#include "lib/Support/Limits.h"
#include "llvm/ADT/Hashing.h"

#include <compare>
#include <memory>
#include <optional>

namespace mlir {
class AsmParser;
} // namespace mlir

namespace onnxc {

/// Inclusive bounds. They are doubles so that products need no overflow checks.
struct Bounds {
  double lo, hi;
};

class Size {
public:
  struct Atom;
  using AtomRef = std::shared_ptr<const Atom>;

  /// coefficient * factors[0] * factors[1] * ...
  struct Term {
    int64_t coefficient;
    SmallVector<AtomRef, 2> factors;
  };

  Size(int64_t value = 0) : offset(value) {}
  static Size symbol(StringRef name, int64_t lo = 0, int64_t hi = maxDimension);

  /// The polynomial is constantTerm() plus the sum of terms().
  int64_t constantTerm() const { return offset; }
  ArrayRef<Term> terms() const {
    return variable ? ArrayRef(*variable) : ArrayRef<Term>();
  }

  bool isStatic() const { return !variable; }
  std::optional<int64_t> asStatic() const {
    return variable ? std::nullopt : std::optional(offset);
  }
  /// The dimension that this size is, if it is exactly one.
  const Atom *asSymbol() const;

  Bounds bounds() const;
  /// The atoms that it has when written out, which is what work on it costs.
  int64_t length() const;

  /// Replaces each named dimension by what `replacement` returns for it.
  Size substitute(function_ref<Size(const Atom &)> replacement) const;

  /// The value when each dimension has a middling one. It steers choices that
  /// affect speed, memory or rounding, and no others.
  int64_t typical() const;
  static constexpr int64_t middling = 128;

  friend Size operator+(const Size &a, const Size &b);
  friend Size operator*(const Size &a, const Size &b);
  friend Size operator-(const Size &a) { return a * -1; }
  friend Size operator-(const Size &a, const Size &b) { return a + -b; }
  Size &operator+=(const Size &other) { return *this = *this + other; }
  Size &operator*=(const Size &other) { return *this = *this * other; }
  friend bool operator==(const Size &a, const Size &b);

private:
  friend struct SizeAlgebra;

  int64_t offset;
  /// Sorted by factors, with no zero coefficient; null rather than empty.
  std::shared_ptr<const std::vector<Term>> variable;
};

struct Size::Atom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

  Kind kind;
  std::string name; ///< Of a Symbol.
  Size lhs, rhs;    ///< Of the other kinds.
  Bounds bounds;
  int64_t length = 1 + lhs.length() + rhs.length();
};

using Shape = SmallVector<Size>;

/// Rounds down. A divisor below one counts as one, so that no value traps.
Size floorDiv(const Size &a, const Size &b);
Size ceilDiv(const Size &a, const Size &b);
Size min(const Size &a, const Size &b);
Size max(const Size &a, const Size &b);
inline Size clamp(const Size &x, const Size &lo, const Size &hi) {
  return min(max(x, lo), hi);
}
/// Whichever of two sizes that broadcast is not one. Whether they do broadcast
/// is for the caller to check.
Size broadcast(const Size &a, const Size &b);
/// The sizes that `size` is the broadcast of, or else `size` alone.
Shape broadcastOperands(const Size &size);
/// The operation that an atom of this kind stands for.
Size apply(Size::Atom::Kind kind, const Size &a, const Size &b);

/// Whether a <= b is proved.
bool provedAtMost(const Size &a, const Size &b);
inline bool provedLess(const Size &a, const Size &b) {
  return a.constantTerm() != INT64_MAX && provedAtMost(a + 1, b);
}
inline bool provedDifferent(const Size &a, const Size &b) {
  return provedLess(a, b) || provedLess(b, a);
}

/// Whether a size is proved to be a multiple of `factor`.
inline bool provedMultiple(const Size &size, int64_t factor) {
  return size.constantTerm() % factor == 0 &&
         llvm::all_of(size.terms(), [&](const Size::Term &term) {
           return term.coefficient % factor == 0;
         });
}

/// A choice between sizes is arithmetic on flags, which are zero or one.
inline Size isBelow(const Size &a, const Size &b) { return clamp(b - a, 0, 1); }
inline Size isEqual(const Size &a, const Size &b) {
  return 1 - isBelow(a, b) - isBelow(b, a);
}
inline Size choose(const Size &flag, const Size &ifSet, const Size &otherwise) {
  return flag * (ifSet - otherwise) + otherwise;
}

/// A symbol whose name starts so gets its value during a run, not from the
/// shapes of the inputs.
constexpr char runTimeMark = '#';
bool dependsOnData(ArrayRef<Size> sizes);
/// Calls `visit` for each mention of a symbol.
void forEachSymbol(const Size &size,
                   function_ref<void(const Size::Atom &)> visit);

Size product(ArrayRef<Size> sizes);
/// The strides of a dense array whose last axis is contiguous.
Shape rowMajorStrides(ArrayRef<Size> shape);
/// Whether a tensor of this shape is far beyond any memory.
bool isAbsurd(ArrayRef<Size> shape);
/// Throws if it is, or if its number of elements has too many terms.
void checkShape(ArrayRef<Size> shape);
/// Throws if a tensor of a model may not have so many axes.
void checkRank(size_t rank);
std::optional<SmallVector<int64_t>> asStatic(ArrayRef<Size> sizes);

llvm::hash_code hash_value(const Size &size);

//===--- Syntax: `2*seq + min(past[0, 2048], 16)`, `[batch, 384]` ---------===//

raw_ostream &operator<<(raw_ostream &os, const Size &size);
std::string toString(ArrayRef<Size> shape);
FailureOr<Size> parseSize(AsmParser &parser);
FailureOr<Shape> parseShape(AsmParser &parser);

} // namespace onnxc
