// A regular expression as a tree.

#pragma once

#include "lib/Support/LLVM.h"

#include <vector>

namespace onnxc::lower::regex {

constexpr int32_t endOfUnicode = 0x110000;

/// A set of code points, as the points where membership changes, ascending.
struct CharSet {
  static CharSet range(int32_t first, int32_t last) {
    return {{first, last + 1}};
  }
  /// Each two characters are the ends of a range: "azAZ".
  static CharSet ranges(StringRef ends);
  bool contains(int32_t point) const {
    return (llvm::upper_bound(edges, point) - edges.begin()) % 2 == 1;
  }
  CharSet operator|(const CharSet &other) const;
  CharSet operator~() const;

  std::vector<int32_t> edges;
};

constexpr StringLiteral wordRanges = "09AZ__az";

enum class Anchor : uint8_t {
  TextStart,
  TextEnd,
  LineStart,
  LineEnd,
  WordEdge,
  NoWordEdge
};

struct Pattern {
  enum class Kind : uint8_t {
    Sequence,
    Choice,
    Repeat,
    Character,
    Anchor
  } kind = Kind::Sequence;
  std::vector<Pattern> parts = {};
  CharSet set = {};
  Anchor anchor = {};
  int least = 0, most = 0; ///< Of a repeat; -1 for no limit.
};

Pattern parsePattern(StringRef text);

/// Each letter that has another case, with the one that it folds to, ascending.
ArrayRef<std::pair<int32_t, int32_t>> caseFoldings();

} // namespace onnxc::lower::regex
