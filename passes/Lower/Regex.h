// From a regular expression, in RE2's syntax, to a deterministic automaton.

#pragma once

#include "lib/Support/LLVM.h"

#include <vector>

namespace onnxc::lower {

/// It begins in state 0, and reads classes of code points that it cannot tell
/// apart.
struct Automaton {
  /// The first code point of each class, ascending from zero.
  std::vector<int32_t> classStarts;
  /// By state, and then by class.
  std::vector<int32_t> next;
  std::vector<uint8_t> accepts;
};

/// For a match of the whole text. Throws if the pattern is not valid, or its
/// automaton would be enormous.
Automaton compileRegex(StringRef pattern);

/// Each letter that has another case, with the one that it folds to, ascending.
ArrayRef<std::pair<int32_t, int32_t>> caseFoldings();

} // namespace onnxc::lower
