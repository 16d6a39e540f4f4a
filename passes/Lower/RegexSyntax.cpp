#include "passes/Lower/RegexSyntax.h"
#include "lib/Support/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/SaveAndRestore.h"
#include "llvm/Support/Unicode.h"

namespace onnxc::lower::regex {

//===--- Sets -------------------------------------------------------------===//

ArrayRef<std::pair<int32_t, int32_t>> caseFoldings() {
  static const auto foldings = [] {
    constexpr int32_t lastWithCase = 0x1ffff;
    std::vector<std::pair<int32_t, int32_t>> all;
    for (int32_t letter = 0; letter <= lastWithCase; ++letter)
      if (int32_t folded = llvm::sys::unicode::foldCharSimple(letter);
          folded != letter)
        all.emplace_back(letter, folded);
    return all;
  }();
  return foldings;
}

CharSet CharSet::ranges(StringRef ends) {
  CharSet set;
  for (; !ends.empty(); ends = ends.drop_front(2))
    set = set | range(ends[0], ends[1]);
  return set;
}

CharSet CharSet::operator|(const CharSet &other) const {
  std::vector<int32_t> all;
  std::ranges::set_union(edges, other.edges, std::back_inserter(all));
  CharSet both;
  for (int32_t edge : all)
    if ((contains(edge) || other.contains(edge)) !=
        (both.edges.size() % 2 == 1))
      both.edges.push_back(edge);
  return both;
}

CharSet CharSet::operator~() const {
  CharSet rest;
  std::ranges::set_symmetric_difference(edges, std::array{0, endOfUnicode},
                                        std::back_inserter(rest.edges));
  return rest;
}

static CharSet inAllCases(CharSet set) {
  for (auto [letter, folded] : caseFoldings())
    if (set.contains(letter) && !set.contains(folded))
      set = set | CharSet::range(folded, folded);
  for (auto [letter, folded] : caseFoldings())
    if (set.contains(folded) && !set.contains(letter))
      set = set | CharSet::range(letter, letter);
  return set;
}

//===--- The parser -------------------------------------------------------===//

namespace {
class Parser {
public:
  explicit Parser(StringRef text) : whole(text), rest(text) {}

  Pattern parse() {
    Pattern pattern = choice();
    if (!rest.empty())
      fail("a ')' with no '('");
    return pattern;
  }

private:
  [[noreturn]] void fail(StringRef what) const {
    invalid("its pattern '{0}' has {1}", whole, what);
  }
  Pattern choice();
  Pattern sequence();
  std::optional<std::pair<int, int>> repetition();
  void atom(std::vector<Pattern> &parts);
  void group(std::vector<Pattern> &parts);
  CharSet bracket();
  std::optional<CharSet> namedSet();
  int32_t character();
  int32_t escaped();
  CharSet cased(const CharSet &set) const {
    return flags.ignoresCase ? inAllCases(set) : set;
  }
  static Pattern oneOf(CharSet set) {
    return {.kind = Pattern::Kind::Character, .set = std::move(set)};
  }

  StringRef whole, rest;
  struct Flags {
    bool ignoresCase = false, hasLines = false, dotIsAll = false,
         isLazy = false;
  } flags;
  int depth = 0;
};
} // namespace

Pattern Parser::choice() {
  Pattern result{Pattern::Kind::Choice, {sequence()}};
  while (rest.consume_front("|"))
    result.parts.push_back(sequence());
  return result;
}

Pattern Parser::sequence() {
  Pattern result;
  while (!rest.empty() && rest[0] != '|' && rest[0] != ')') {
    size_t before = result.parts.size();
    if (repetition())
      fail("a repetition of nothing");
    atom(result.parts);
    if (auto counts =
            result.parts.size() > before ? repetition() : std::nullopt) {
      rest.consume_front("?"); // Being lazy does not change the longest match.
      Pattern &last = result.parts.back();
      last = {.kind = Pattern::Kind::Repeat,
              .parts = {last},
              .least = counts->first,
              .most = counts->second};
    }
  }
  return result;
}

/// A brace that begins no repetition is an ordinary character.
std::optional<std::pair<int, int>> Parser::repetition() {
  constexpr unsigned maxCount = 1000;
  if (rest.consume_front("*"))
    return std::pair(0, -1);
  if (rest.consume_front("+"))
    return std::pair(1, -1);
  if (rest.consume_front("?"))
    return std::pair(0, 1);
  StringRef text = rest;
  unsigned least = 0;
  if (!text.consume_front("{") || text.consumeInteger(10, least))
    return std::nullopt;
  unsigned most = least;
  bool isOpen = text.consume_front(",") && text.consumeInteger(10, most);
  if (!text.consume_front("}"))
    return std::nullopt;
  if (least > most || most > maxCount)
    fail("a count of repetitions that is out of range");
  rest = text;
  return std::pair<int, int>(least, isOpen ? -1 : static_cast<int>(most));
}

void Parser::atom(std::vector<Pattern> &parts) {
  const std::pair<StringLiteral, Anchor> anchors[] = {
      {"^", flags.hasLines ? Anchor::LineStart : Anchor::TextStart},
      {"$", flags.hasLines ? Anchor::LineEnd : Anchor::TextEnd},
      {"\\A", Anchor::TextStart},
      {"\\z", Anchor::TextEnd},
      {"\\b", Anchor::WordEdge},
      {"\\B", Anchor::NoWordEdge}};
  auto literal = [&](int32_t point) {
    parts.push_back(oneOf(cased(CharSet::range(point, point))));
  };
  for (auto [spelling, anchor] : anchors)
    if (rest.consume_front(spelling))
      return parts.push_back({.kind = Pattern::Kind::Anchor, .anchor = anchor});
  if (rest.consume_front("(")) {
    group(parts);
  } else if (rest.consume_front("[")) {
    parts.push_back(oneOf(bracket()));
  } else if (rest.consume_front(".")) {
    parts.push_back(oneOf(~CharSet::ranges(flags.dotIsAll ? "" : "\n\n")));
  } else if (rest.consume_front("\\Q")) {
    while (!rest.empty() && !rest.consume_front("\\E"))
      literal(character());
  } else if (std::optional<CharSet> set =
                 rest[0] == '\\' ? namedSet() : std::nullopt) {
    parts.push_back(oneOf(*set));
  } else {
    literal(escaped());
  }
}

/// `(?i)` sets flags for the rest of the enclosing group, and adds no part.
void Parser::group(std::vector<Pattern> &parts) {
  constexpr int maxDepth = 200;
  Flags outer = flags;
  if (rest.starts_with("?<=") || rest.starts_with("?<!"))
    fail("a look-behind, which RE2 does not allow");
  if (rest.consume_front("?P<") || rest.consume_front("?<")) {
    rest = rest.split('>').second;
  } else if (rest.consume_front("?")) {
    for (bool sets = true; !rest.consume_front(":"); rest = rest.drop_front()) {
      if (rest.consume_front(")"))
        return;
      char letter = rest.empty() ? '\0' : rest[0];
      if (letter == '-')
        sets = false;
      else if (StringRef("imsU").contains(letter))
        (letter == 'i'   ? flags.ignoresCase
         : letter == 'm' ? flags.hasLines
         : letter == 's' ? flags.dotIsAll
                         : flags.isLazy) = sets;
      else
        fail("a kind of group that RE2 does not allow");
    }
  }
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth > maxDepth)
    unsupported("its pattern nests more than {0} deep", maxDepth);
  parts.push_back(choice());
  if (!rest.consume_front(")"))
    fail("a '(' with no ')'");
  flags = outer;
}

CharSet Parser::bracket() {
  bool isNegated = rest.consume_front("^");
  CharSet set;
  for (bool isFirst = true; isFirst || !rest.consume_front("]");
       isFirst = false) {
    if (rest.empty())
      fail("a '[' with no ']'");
    if (std::optional<CharSet> named = namedSet()) {
      set = set | *named;
      continue;
    }
    int32_t first = escaped();
    int32_t last =
        !rest.starts_with("-]") && rest.consume_front("-") ? escaped() : first;
    if (last < first)
      fail("a range that runs backwards");
    set = set | cased(CharSet::range(first, last));
  }
  return isNegated ? ~set : set;
}

/// `\d` or `[:digit:]`, or their opposites `\D` and `[:^digit:]`.
std::optional<CharSet> Parser::namedSet() {
  static constexpr std::pair<StringLiteral, StringLiteral> sets[] = {
      {"d", "09"},
      {"s", "\t\n\f\r  "},
      {"w", wordRanges},
      {"alnum", "09AZaz"},
      {"alpha", "AZaz"},
      {"ascii", StringLiteral::withInnerNUL("\0\x7f")},
      {"blank", "\t\t  "},
      {"cntrl", StringLiteral::withInnerNUL("\0\x1f\x7f\x7f")},
      {"digit", "09"},
      {"graph", "!~"},
      {"lower", "az"},
      {"print", " ~"},
      {"punct", "!/:@[`{~"},
      {"space", "\t\r  "},
      {"upper", "AZ"},
      {"word", wordRanges},
      {"xdigit", "09AFaf"}};
  if (rest.starts_with_insensitive("\\p") || rest.starts_with("\\C"))
    unsupported("its pattern has {0}, which is not implemented",
                rest.take_front(2));
  for (auto [name, ends] : sets) {
    bool isShort = name.size() == 1;
    if (rest.consume_front(isShort ? ("\\" + name).str()
                                   : ("[:" + name + ":]").str()))
      return cased(CharSet::ranges(ends));
    if (rest.consume_front(isShort ? "\\" + name.upper()
                                   : ("[:^" + name + ":]").str()))
      return ~cased(CharSet::ranges(ends));
  }
  return std::nullopt;
}

int32_t Parser::character() {
  const auto *at = rest.bytes_begin();
  llvm::UTF32 point = 0;
  if (llvm::convertUTF8Sequence(&at, rest.bytes_end(), &point,
                                llvm::strictConversion) != llvm::conversionOK)
    fail("an end that is cut off, or bytes that are not UTF-8");
  rest = rest.drop_front(at - rest.bytes_begin());
  return static_cast<int32_t>(point);
}

int32_t Parser::escaped() {
  if (!rest.consume_front("\\"))
    return character();
  auto number = [&](StringRef digits, unsigned radix, size_t length) {
    unsigned value = 0;
    if (digits.getAsInteger(radix, value) || value >= endOfUnicode ||
        length > rest.size())
      fail("a bad number in an escape");
    rest = rest.drop_front(length);
    return static_cast<int32_t>(value);
  };
  if (rest.consume_front("x{"))
    return number(rest.split('}').first, 16, rest.split('}').first.size() + 1);
  if (rest.consume_front("x"))
    return number(rest.take_front(2), 16, 2);
  // One digit other than zero would be a back-reference.
  StringRef octal = rest.take_front(3).take_while(
      [](char c) { return c >= '0' && c <= '7'; });
  if (octal.size() > 1 || octal == "0")
    return number(octal, 8, octal.size());
  int32_t point = character();
  if (size_t k = StringRef("aftnrv").find(static_cast<char>(point));
      point < 128 && k != StringRef::npos)
    return "\a\f\t\n\r\v"[k];
  if (point >= 128 || llvm::isAlnum(static_cast<char>(point)))
    fail("an escape that RE2 does not allow");
  return point;
}

Pattern parsePattern(StringRef text) { return Parser(text).parse(); }

} // namespace onnxc::lower::regex
