// The transforms of Winograd's F(m, 3), for m of 2 and 4. Each is along one
// axis, and goes through m + 2 points.

#pragma once

#include "targets/Common/Formula.h"

namespace onnxc::cpu::winograd {

using Samples = SmallVector<Formula, 6>;

/// From m + 2 pixels of the input to their values at the points.
Samples evaluateInput(const Samples &d);
/// From the products at the points to m pixels of the result.
Samples interpolate(const Samples &p);

/// For each point, the weights of the filter's three taps.
SmallVector<std::array<double, 3>> filterWeights(int64_t m);
/// The three taps again, from the filter's values at the points.
Samples recoverTaps(const Samples &p);

/// Transforms a square along both axes, or a single row along x.
void transformPatch(int64_t rows, int64_t side,
                    Samples (*transform)(const Samples &),
                    function_ref<Formula(int64_t y, int64_t x)> read,
                    function_ref<void(int64_t y, const Samples &)> write);

} // namespace onnxc::cpu::winograd
