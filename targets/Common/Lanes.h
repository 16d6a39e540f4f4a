// Values across the lanes of a vector, and their loads and stores.
//
// Kernels compute an element's formula for a vector of positions at once. Each
// value is kept in the cheapest of three forms:
//
//   uniform   one scalar for all lanes        a row's index, a bias per row
//   linear    scalar + lane * step            the index along the vector's axis
//   varying   a vector                        anything else
//
// The form of an offset then picks the load: a scalar, a contiguous vector, a
// few of those and a shuffle, or a gather. So `table[ids[i], j]` along j reads
// one id and copies a row, with no rule for embeddings anywhere.

#pragma once

#include "dialects/Plan/Ops.h"
#include "targets/Common/Emitter.h"

namespace onnxc {

struct Lanes {
  Lanes() = default;
  Lanes(Value value, int64_t step = 0) : value(value), step(step) {}
  Lanes(Int value, int64_t step = 0) : value(value), step(step) {}

  bool isVarying() const { return isa<VectorType>(value.getType()); }
  bool isUniform() const { return !isVarying() && step == 0; }

  Value value;
  int64_t step = 0;
};

/// Some axes of a tensor, flattened in row-major order, and a position in them.
/// The position is split into one index for each axis only if the strides
/// require it.
struct Run {
  Axes axes;
  Lanes position;
};
/// A position in a tensor. Axes of size one may be left out.
using Point = SmallVector<Run, 4>;

/// A tensor in memory.
struct Memory {
  Ptr base;
  TensorType type;
  plan::LayoutAttr layout;

  Size stride(int64_t axis) const { return layout.getStrides()[axis]; }
  /// The address of a position that is the same for all lanes.
  Ptr at(const Point &point) const;
};

/// A vector's width, and a mask of its active lanes. At least one is active.
class Span {
public:
  /// All `width` lanes are active.
  Span(Emitter &e, int64_t width) : width(width), e(&e) {}
  /// Only the first `count` lanes, or all if `count` is at least the width.
  Span first(const IntOperand &count) const;
  /// Only the lanes in which `condition` holds, which may be none.
  Span where(Lanes condition) const;

  /// Emits a loop over the positions from `from` to `to`, a vector at a time,
  /// and a masked vector for the remainder.
  void each(const IntOperand &from, const IntOperand &to, State &state,
            function_ref<void(Int, const Span &)> body) const;

  /// The positions of the lanes, if the first is at `first`.
  Lanes from(Int first) const { return {first, width > 1}; }
  /// Makes a vector of any form, by broadcasting if it is not one.
  Value spread(Lanes lanes) const;
  /// Like `spread`, but gives a scalar if the width is one.
  Value fill(Lanes lanes) const {
    return width > 1 ? spread(lanes) : lanes.value;
  }
  /// `value` in the active lanes, and `otherwise` in the rest.
  Value orElse(Value value, Lanes otherwise) const;
  /// One lane as a scalar. An inactive one has the value of the first.
  Value lane(Lanes lanes, int64_t position) const;
  /// A horizontal reduction: combines all lanes of a vector into a scalar.
  Value across(graph::Combiner combiner, Type element, Value vector) const;

  /// Index arithmetic, which keeps values uniform or linear where it can.
  Lanes add(Lanes a, Lanes b) const;
  Lanes multiply(Lanes a, Lanes b) const;
  /// `a < b`, for values that are not varying and whose steps differ by one.
  Value compareLinear(Lanes a, Lanes b, bool orEqual) const;
  Lanes index(const Point &point, ArrayRef<Size> shape, int64_t axis) const;
  Lanes offset(const Memory &memory, const Point &point) const;

  /// Inactive lanes load zero, and store nothing.
  Value load(Ptr from) const;
  void store(Value vector, Ptr to) const;
  Lanes load(const Memory &memory, const Point &point, Lanes guard = {}) const;
  void store(Lanes value, const Memory &memory, const Point &point) const;

  Emitter &emitter() const { return *e; }

  int64_t width;
  Value mask; ///< Null if all lanes are active.

private:
  template <typename Op>
  Lanes binary(Lanes a, Lanes b) const;
  Value addresses(Ptr base, Lanes offsets) const;
  Value fullMask() const;
  Value loadStrided(Ptr first, int64_t step) const;

  Emitter *e;
};

/// Picks lanes from vectors of one type. Their lanes are numbered through, from
/// the first vector to the last.
Value shuffle(Emitter &e, ArrayRef<Value> vectors, ArrayRef<int64_t> picked);

} // namespace onnxc
