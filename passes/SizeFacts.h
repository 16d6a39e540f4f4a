// What a model's ops say about its sizes, beyond their formulas.

#pragma once

#include "dialects/Plan/Ops.h"
#include "llvm/ADT/StringMap.h"

namespace onnxc {

class SizeFacts {
public:
  explicit SizeFacts(func::FuncOp model);

  /// Whether they are equal in each run that passes the model's checks.
  bool areEqual(const Size &a, const Size &b) const;
  /// Unlike `Size::bounds`, this sees that `n - 2 * floordiv(n, 2)` is small.
  Bounds boundsOf(const Size &size) const;

  /// The most that a size is in any trip of a loop over pieces.
  Size capacityOf(const Size &size) const;
  TensorType capacityOf(TensorType type) const;
  /// Whether a tensor can have its place in the arena before the run.
  bool isKnownAhead(TensorType type) const {
    return !dependsOnData(capacityOf(type).getShape());
  }

  /// A size's value with each bounded dimension at its largest, the others at
  /// `unbounded`, and each piece at its smallest.
  double valueOf(const Size &size, double unbounded) const;

private:
  struct Linear;
  struct Interval;
  Linear relax(const Size &size) const;
  Linear relax(const Size::Atom &atom) const;
  Interval intervalOf(const Size &size) const;
  Interval intervalOf(const Size::Atom &atom) const;
  double valueOf(const Size::Atom &atom, double unbounded) const;

  /// By the name of a symbol.
  llvm::StringMap<Size> formulas, capacities;
  SmallVector<std::pair<Size, Size>> equalities;
};

} // namespace onnxc
