// Layouts: how the elements of a tensor lie in a buffer.
//
// A layout is nothing but strides. Whatever makes a tensor chooses the *order*
// of its axes in memory, and every view of it is the same buffer with other
// strides. So "channels last" is no op in the graph: it is a tensor [N, C, H,
// W] that was written in the order [0, 2, 3, 1].
//
//   %q = plan.group ... order [0, 1, 2]   [b, s, 64]     [64s, 64, 1]
//   %h = graph.reshape %q                 [b, s, 4, 16]  [64s, 64, 16, 1]
//   %t = graph.transpose %h [0, 2, 1, 3]  [b, 4, s, 16]  [64s, 16, 64, 1]
//
// Only a reshape can fail to have strides, and then its input is copied.

#pragma once

#include "dialects/Plan/Ops.h"

namespace onnxc::plan {

/// Element `i` of a tensor is element `offset + sum(i * strides)` of the buffer
/// that holds `root`. An axis of size one has stride zero.
struct Strided {
  Value root;
  Size offset;
  Shape strides;

  /// A tensor that fills its own buffer, with the axes in this order.
  static Strided dense(Value tensor, ArrayRef<int64_t> order);
  static Strided rowMajor(Value tensor);

  /// The layout of a view of this tensor, if it has one.
  std::optional<Strided> through(Operation *view) const;

  /// Whether the tensor's elements follow each other in row-major order, in
  /// their own type.
  bool isContiguous(Value tensor) const;
  /// Whether the tensor is all of the root's buffer, in row-major order.
  bool isRowMajor(Value tensor) const;
};

/// The layout of a tensor, once its group has an order and the reshapes on the
/// way from there have the copies that they need.
Strided layoutOf(Value tensor);
/// The same before that. None if a reshape would need a copy.
std::optional<Strided> findLayout(Value tensor);

/// Whether a tensor is a view of a constant that is the same for all sizes, and
/// so can be rearranged at compile time.
bool isPackable(Value tensor);

/// The axes by falling stride. Those that do not move keep their places.
Axes orderOf(ArrayRef<Size> strides);

/// The order of whichever strides move along the most axes; row-major if none
/// moves along two.
Axes prevailingOrder(ArrayRef<Shape> candidates, int64_t rank);

/// The row-major order, but with `axis` last.
Axes orderWithInnermost(int64_t rank, int64_t axis);

/// If stepping through `axes` like an odometer moves by one stride throughout,
/// that stride.
std::optional<Size> commonStride(ArrayRef<Size> shape, ArrayRef<Size> strides,
                                 ArrayRef<int64_t> axes);

} // namespace onnxc::plan
