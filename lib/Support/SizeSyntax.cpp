// size   ::= term (('+' | '-') term)*
// term   ::= factor ('*' factor)*
// factor ::= integer | name ('[' lo ',' hi ']')? | name '(' size ',' size ')'

#include "lib/Support/Size.h"

#include "mlir/IR/OpImplementation.h"
#include "llvm/ADT/StringExtras.h"

namespace onnxc {

static constexpr std::pair<Size::Atom::Kind, StringLiteral> functions[] = {
    {Size::Atom::Kind::FloorDiv, "floordiv"},
    {Size::Atom::Kind::Min, "min"},
    {Size::Atom::Kind::Max, "max"},
    {Size::Atom::Kind::Broadcast, "broadcast"},
};

static void printAtom(raw_ostream &os, const Size::Atom &atom) {
  for (auto [kind, name] : functions)
    if (kind == atom.kind) {
      os << name << '(' << atom.lhs << ", " << atom.rhs << ')';
      return;
    }
  auto inWord = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (llvm::isAlpha(atom.name[0]) && llvm::all_of(atom.name, inWord)) {
    os << atom.name;
  } else {
    os << '"';
    llvm::printEscapedString(atom.name, os);
    os << '"';
  }
  if (atom.bounds.lo != 0 || atom.bounds.hi != maxDimension)
    os << '[' << static_cast<int64_t>(atom.bounds.lo) << ", "
       << static_cast<int64_t>(atom.bounds.hi) << ']';
}

raw_ostream &operator<<(raw_ostream &os, const Size &size) {
  bool first = true;
  // Prints the sign that joins a term on, and returns what is left of it.
  auto join = [&](int64_t value) {
    if (std::exchange(first, false))
      return value;
    bool subtracts = value < 0 && value != INT64_MIN;
    os << (subtracts ? " - " : " + ");
    return subtracts ? -value : value;
  };
  for (const Size::Term &term : size.terms()) {
    if (int64_t coefficient = join(term.coefficient); coefficient != 1)
      os << coefficient << '*';
    llvm::interleave(
        term.factors, os, [&](const auto &atom) { printAtom(os, *atom); }, "*");
  }
  if (first || size.constantTerm() != 0)
    os << join(size.constantTerm());
  return os;
}

std::string toString(ArrayRef<Size> shape) {
  return formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

static FailureOr<Size> parseFactor(AsmParser &parser) {
  int64_t value = 0;
  if (OptionalParseResult integer = parser.parseOptionalInteger(value);
      integer.has_value())
    return failed(*integer) ? FailureOr<Size>() : Size(value);

  std::string name;
  if (parser.parseKeywordOrString(&name))
    return failure();
  for (auto [kind, function] : functions) {
    if (name != function || failed(parser.parseOptionalLParen()))
      continue;
    FailureOr<Size> lhs = parseSize(parser);
    if (failed(lhs) || parser.parseComma())
      return failure();
    FailureOr<Size> rhs = parseSize(parser);
    if (failed(rhs) || parser.parseRParen())
      return failure();
    return apply(kind, *lhs, *rhs);
  }
  int64_t lo = 0, hi = maxDimension;
  if (succeeded(parser.parseOptionalLSquare()) &&
      (parser.parseInteger(lo) || parser.parseComma() ||
       parser.parseInteger(hi) || parser.parseRSquare()))
    return failure();
  return Size::symbol(name, lo, hi);
}

FailureOr<Size> parseSize(AsmParser &parser) {
  Size sum, term = 1;
  while (true) {
    FailureOr<Size> factor = parseFactor(parser);
    if (failed(factor))
      return failure();
    term *= *factor;
    if (succeeded(parser.parseOptionalStar()))
      continue;
    sum += term;
    if (succeeded(parser.parseOptionalPlus()))
      term = 1;
    else if (succeeded(parser.parseOptionalMinus()))
      term = -1;
    else
      return sum;
  }
}

FailureOr<Shape> parseShape(AsmParser &parser) {
  Shape shape;
  auto parseOne = [&]() -> ParseResult {
    FailureOr<Size> size = parseSize(parser);
    if (succeeded(size))
      shape.push_back(*size);
    return LogicalResult(size);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseOne))
    return failure();
  return shape;
}

} // namespace onnxc
