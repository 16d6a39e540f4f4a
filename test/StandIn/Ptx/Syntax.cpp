#include "test/StandIn/Ptx/Syntax.h"

#include "test/StandIn/Ptx/Failure.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

namespace onnxc::standin {

std::optional<Space> spaceNamed(StringRef name) {
  return llvm::StringSwitch<std::optional<Space>>(name)
      .Cases("global", "const", Space::Global)
      .Cases("shared", "shared::cta", "shared::cluster", Space::Shared)
      .Case("local", Space::Local)
      .Cases("param", "param::entry", Space::Parameter)
      .Default(std::nullopt);
}

std::optional<Type> Type::named(StringRef name) {
  if (name == "pred")
    return Type{Bits, 1};
  Type type;
  type.isPair = name.consume_back("x2");
  for (auto [prefix, kind] : {std::pair("bf", BFloat),
                              {"tf", TensorFloat},
                              {"b", Bits},
                              {"u", Unsigned},
                              {"s", Signed},
                              {"f", Float}})
    if (StringRef rest = name; rest.consume_front(prefix) &&
                               !rest.getAsInteger(10, type.bits) &&
                               llvm::is_contained({8, 16, 32, 64}, type.bits)) {
      type.kind = kind;
      return type;
    }
  return std::nullopt;
}

namespace {
class Parser {
public:
  explicit Parser(StringRef text) : rest(text) { advance(); }
  void parse(ParsedModule &module);

private:
  StringRef advance();
  bool accept(StringRef wanted) { return token == wanted && (advance(), true); }
  [[noreturn]] void refuse() const {
    fail(CUDA_ERROR_INVALID_PTX, "cannot read the PTX at '{0}{1}'", token,
         rest.take_until([](char c) { return c == '\n'; }));
  }
  void expect(StringRef wanted) {
    if (!accept(wanted))
      refuse();
  }
  void skipLine() {
    rest = rest.drop_until([](char c) { return c == '\n'; });
    advance();
  }
  void skipPast(StringRef last) {
    while (!token.empty() && advance() != last)
      continue;
  }

  int64_t number();
  Dim3 extents();
  Operand operand();
  std::vector<Operand> operands();
  Variable variable();
  void registers(Scope &scope);
  void statement(Entry &entry, unsigned scope);
  void block(Entry &entry, unsigned parent);
  Entry entry();

  StringRef token, rest;
};
} // namespace

/// Returns the token that it leaves behind. A directive ends at the next dot.
StringRef Parser::advance() {
  for (rest = rest.ltrim(); rest.starts_with("//") || rest.starts_with("/*");)
    rest = rest.split(rest[1] == '/' ? "\n" : "*/").second.ltrim();
  auto isInWord = [&](size_t at) {
    return at < rest.size() &&
           (llvm::isAlnum(rest[at]) || StringRef("_$%").contains(rest[at]) ||
            (rest[at] == '.' && (at == 0 || rest[0] != '.')));
  };
  size_t length = 0;
  while (isInWord(length) || (length && rest.substr(length).starts_with("::")))
    length += rest[length] == ':' ? 2 : 1;
  StringRef next = rest.take_front(std::max<size_t>(length, 1));
  rest = rest.drop_front(next.size());
  return std::exchange(token, next);
}

/// A float is written as its bits.
int64_t Parser::number() {
  bool isNegative = accept("-");
  StringRef digits = token.rtrim('U');
  bool isFloat = digits.consume_front_insensitive("0f") ||
                 digits.consume_front_insensitive("0d");
  uint64_t value = 0;
  if (digits.getAsInteger(isFloat ? 16 : 0, value))
    refuse();
  advance();
  return static_cast<int64_t>(isNegative ? -value : value);
}

Dim3 Parser::extents() {
  Dim3 all{1, 1, 1};
  for (size_t axis = 0; axis == 0 || (axis < all.size() && accept(",")); ++axis)
    all[axis] = number();
  return all;
}

Operand Parser::operand() {
  Operand result{.isNegated = accept("!")};
  if (token == "{" || token == "[") {
    StringRef closing = advance() == "{" ? "}" : "]";
    result.items = operands();
    expect(closing);
  } else if (token.empty() || token == "-" || llvm::isDigit(token.front())) {
    result.number = number();
  } else {
    result.name = advance();
    if (accept("+"))
      result.number = number();
  }
  return accept("|") ? Operand{.items = {result, operand()}} : result;
}

std::vector<Operand> Parser::operands() {
  std::vector<Operand> all{operand()};
  while (accept(","))
    all.push_back(operand());
  return all;
}

Variable Parser::variable() {
  Variable result;
  result.space = *spaceNamed(advance().drop_front());
  uint64_t elementBytes = 0;
  for (bool isPointer = false; token.starts_with(".");) {
    StringRef word = advance().drop_front();
    isPointer |= word == "ptr"; // What follows is about what it points to.
    if (auto alignment = word == "align" ? number() : 0; !isPointer)
      result.alignment = std::max<uint64_t>(result.alignment, alignment);
    if (std::optional<Type> type = Type::named(word))
      elementBytes = type->bytes();
  }
  result.name = advance();
  result.alignment = std::max(result.alignment, elementBytes);
  for (result.bytes = elementBytes; accept("["); expect("]"))
    result.bytes *= token == "]" ? 0 : number();
  if (accept("=")) {
    Operand values = operand();
    for (const Operand &value :
         values.items.empty() ? std::vector{values} : values.items) {
      if (!value.name.empty())
        refuse();
      result.initializer.append(reinterpret_cast<const char *>(&value.number),
                                elementBytes);
    }
  }
  return result;
}

void Parser::registers(Scope &scope) {
  std::optional<Type> type = Type::named(token.drop_front());
  if (!type)
    refuse();
  for (advance(); token != ";" && !token.empty(); accept(",")) {
    scope.registers[advance()] = *type;
    if (accept("<"))
      skipPast(">");
  }
  expect(";");
}

void Parser::statement(Entry &entry, unsigned scope) {
  const char *start = token.data();
  Statement result;
  result.scope = scope;
  if (accept("@"))
    result.guard = operand();
  StringRef word = advance();
  if (accept(":")) {
    entry.scopes[scope].labels[word] = entry.statements.size();
    if (accept(".branchtargets")) {
      for (const Operand &target : operands())
        entry.scopes[scope].jumpTables[word].push_back(target.name);
      expect(";");
    }
    return;
  }
  word.split(result.modifiers, '.');
  result.opcode = result.modifiers.front();
  result.modifiers.erase(result.modifiers.begin());
  if (token != ";")
    result.operands = operands();
  result.text = StringRef(start, token.data() - start);
  expect(";");
  entry.statements.push_back(std::move(result));
}

void Parser::block(Entry &entry, unsigned parent) {
  unsigned scope = entry.scopes.size();
  entry.scopes.push_back({parent});
  for (expect("{"); !accept("}");) {
    if (token == "{")
      block(entry, scope);
    else if (token == ".loc")
      skipLine();
    else if (token == ".pragma")
      skipPast(";");
    else if (accept(".reg"))
      registers(entry.scopes[scope]);
    else if (token == ".shared" || token == ".local")
      entry.variables.push_back(variable());
    else if (!accept(";"))
      statement(entry, scope);
  }
}

Entry Parser::entry() {
  Entry result;
  result.name = advance();
  for (expect("("); token == ".param"; accept(","))
    result.parameters.push_back(variable());
  for (expect(")"); token != "{";) {
    StringRef directive = advance();
    Dim3 size = extents();
    if (directive == ".reqntid")
      result.requiredBlock = size;
    else if (directive == ".maxntid")
      result.maxThreads = uint64_t{size[0]} * size[1] * size[2];
    else if (directive != ".minnctapersm" && directive != ".maxnreg")
      refuse();
  }
  block(result, 0);
  return result;
}

void Parser::parse(ParsedModule &module) {
  while (!token.empty()) {
    if (token == ".target") {
      StringRef name = rest.ltrim();
      if (!name.consume_front("sm_") || name.consumeInteger(10, module.target))
        refuse();
      module.isSpecific = name.starts_with("a");
      skipLine();
    } else if (token == ".version" || token == ".address_size" ||
               token == ".file") {
      skipLine();
    } else if (token == ".section") {
      skipPast("}");
    } else if (accept(".entry")) {
      module.entries.push_back(entry());
    } else if (token.starts_with(".") && spaceNamed(token.drop_front())) {
      module.variables.push_back(variable());
    } else if (!accept(".visible") && !accept(".extern") && !accept(".weak") &&
               !accept(";")) {
      refuse();
    }
  }
  if (module.target == 0)
    fail(CUDA_ERROR_INVALID_PTX, "the image is not PTX with a .target");
}

ParsedModule::ParsedModule(StringRef text) { Parser(text).parse(*this); }

} // namespace onnxc::standin
