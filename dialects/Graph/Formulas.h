// Names for long formulas, which keep the formulas that follow short.

#pragma once

#include "dialects/Graph/Builder.h"

namespace onnxc::graph {

/// One symbol for a size that is known to lie within `bounds`. Unless the size
/// depends on data, equal formulas get the same symbol, and its value is known
/// before the run.
Size nameFormula(Builder &b, const Size &size, Bounds bounds);

} // namespace onnxc::graph
