// From a regular expression, in RE2's syntax, to a deterministic automaton.

#pragma once

#include "passes/Lower/Node.h"

namespace onnxc::lower {

/// The automaton's tables as constants, in the order in which routines take
/// them. Throws if the pattern is not valid, or they would be enormous.
SmallVector<Expr> automatonFor(const Node &n, StringRef pattern);

} // namespace onnxc::lower
