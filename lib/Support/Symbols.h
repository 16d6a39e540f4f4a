// What the name of a symbol says about it.
//
//   batch      a dimension of an input, as the file names it
//   batch'2    the second dimension that the file calls `batch`. Exporters
//              repeat names by accident, so it need not equal the first
//   $5f3a...   stands for a long formula of such dimensions, and is computed
//              before the first kernel runs
//   @2         the size of a loop's pieces. A run makes it as large as its
//              memory allows, so a budget need only hold for its least value
//   #3         depends on data: see `runTimeMark`

#pragma once

#include "lib/Support/Size.h"

namespace onnxc {

constexpr char formulaMark = '$', pieceMark = '@';

inline bool isPieceSize(const Size::Atom &symbol) {
  return symbol.name.starts_with(pieceMark);
}

/// The symbol of a dimension that has this name in the file. `occurrence`
/// counts from one.
std::string symbolName(StringRef declared, int64_t occurrence = 1);
/// Which dimension of its name a symbol is, counting from one.
int64_t occurrenceOf(StringRef symbol);
/// The symbol of the first dimension of that name.
StringRef firstOccurrence(StringRef symbol);

/// What a size is when all dimensions of one name are equal. This is how users
/// see it.
Size withDeclaredNames(const Size &size);

/// An atom as a size. A symbol may get another name.
Size toSize(const Size::Atom &symbol, StringRef name = "");
/// The distinct symbols in some sizes, in the order of their first mention.
Shape symbolsIn(ArrayRef<Size> sizes);
/// `size` with `value` in the place of one symbol.
Size withValue(const Size &size, const Size &symbol, const Size &value);

} // namespace onnxc
