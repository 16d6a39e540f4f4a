#include "lib/Support/Symbols.h"

#include "llvm/ADT/StringSet.h"

namespace onnxc {

static constexpr char occurrenceMark = '\'';

std::string symbolName(StringRef declared, int64_t occurrence) {
  // An underscore keeps a file's name from reading as one of the other kinds.
  std::string name = declared.str();
  if (name.starts_with(runTimeMark) || name.starts_with(formulaMark) ||
      name.starts_with(pieceMark))
    name.insert(0, "_");
  if (occurrenceOf(name) > 1)
    name += '_';
  return occurrence > 1 ? name + occurrenceMark + std::to_string(occurrence)
                        : name;
}

int64_t occurrenceOf(StringRef symbol) {
  int64_t number = 0;
  bool lacksNumber =
      symbol.rsplit(occurrenceMark).second.getAsInteger(10, number);
  return lacksNumber ? 1 : std::max<int64_t>(number, 1);
}

StringRef firstOccurrence(StringRef symbol) {
  return occurrenceOf(symbol) > 1 ? symbol.rsplit(occurrenceMark).first
                                  : symbol;
}

Size withDeclaredNames(const Size &size) {
  return size.substitute([](const Size::Atom &symbol) {
    return toSize(symbol, firstOccurrence(symbol.name));
  });
}

Size toSize(const Size::Atom &symbol, StringRef name) {
  if (symbol.kind != Size::Atom::Kind::Symbol)
    return apply(symbol.kind, symbol.lhs, symbol.rhs);
  return Size::symbol(name.empty() ? symbol.name : name,
                      static_cast<int64_t>(symbol.bounds.lo),
                      static_cast<int64_t>(symbol.bounds.hi));
}

Shape symbolsIn(ArrayRef<Size> sizes) {
  Shape symbols;
  llvm::StringSet<> seen;
  for (const Size &size : sizes)
    forEachSymbol(size, [&](const Size::Atom &symbol) {
      if (seen.insert(symbol.name).second)
        symbols.push_back(toSize(symbol));
    });
  return symbols;
}

Size withValue(const Size &size, const Size &symbol, const Size &value) {
  return size.substitute([&](const Size::Atom &other) {
    return other.name == symbol.asSymbol()->name ? value : toSize(other);
  });
}

} // namespace onnxc
