// The number that planning uses in place of a symbolic size.

#pragma once

#include "lib/Support/Size.h"

namespace onnxc {

/// Whether the model or the user has given each symbol of a size an upper
/// bound. The size of a piece needs none.
bool isBounded(const Size &size);
/// The largest value of a size, with each unbounded symbol at its smallest. A
/// memory budget must hold that much.
int64_t budgetedBytes(const Size &size);
/// The value to assume when comparing plans: the largest if the size is
/// bounded, and otherwise a typical one.
int64_t expectedBytes(const Size &size);

} // namespace onnxc
