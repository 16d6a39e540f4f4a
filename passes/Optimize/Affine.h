// Floats that are an affine function of integers, as all are between two
// quantized tensors.

#pragma once

#include "passes/Optimize/Rule.h"

namespace onnxc::optimize {

/// A constant that varies along at most one axis.
struct PerChannel {
  PerChannel(double value = 0) : values{value} {}
  static std::optional<PerChannel> match(Value tensor);

  bool isUniform() const { return values.size() == 1; }
  double largestMagnitude() const;
  /// Null if they vary along different axes.
  std::optional<PerChannel>
  combine(const PerChannel &other,
          function_ref<double(double, double)> function) const;

  std::vector<double> values;
  int64_t axis = 0;
};

/// `clamp(offset + integers * factor + ..., least, most)`
struct Affine {
  struct Term {
    Value integers;
    /// They are reshaped to this, which broadcasts to the whole.
    Shape shape;
    /// Of their magnitudes.
    double bound;
    PerChannel factor = 1;
  };

  /// Null unless a tensor has that form, and computing it anew would store no
  /// wide tensor that is not stored already.
  static std::optional<Affine> match(Value tensor);

  bool isClamped() const { return least > -HUGE_VAL || most < HUGE_VAL; }

  SmallVector<Term, 2> terms = {};
  PerChannel offset = 0;
  double least = -HUGE_VAL, most = HUGE_VAL;
};

} // namespace onnxc::optimize
