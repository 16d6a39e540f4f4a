// Arithmetic on integers, bits and predicates.

#include "test/StandIn/Ptx/Decoder.h"

namespace onnxc::standin {

using Word = uint64_t;

/// `function(a, b, c)` gets its operands extended to 64 bits.
template <typename Function>
static Action extended(Decoder &d, Type type, Function function) {
  auto one = [=](Word a, Word b, Word c, Word) -> Word {
    return function(type.extend(a), type.extend(b), c);
  };
  if (!type.isPair)
    return laneWise(d, one);
  return laneWise(d, [=](Word a, Word b, Word, Word) {
    return (one(a, b, 0, 0) & 0xFFFF) | one(a >> 16, b >> 16, 0, 0) << 16;
  });
}

/// Flipping this bit orders extended values as unsigned ones.
static Word signOf(Type type) { return Word{type.kind == Type::Signed} << 63; }

static Action multiply(Decoder &d, Type type) {
  StringRef part = d.takeOneOf({"lo", "wide", "hi"});
  if (part.empty())
    d.refuse();
  if (part != "hi")
    return extended(d, type, [](Word a, Word b, Word c) { return a * b + c; });
  return extended(d, type, [=](Word a, Word b, Word c) {
    auto widen = [&](Word x) {
      return static_cast<__uint128_t>(
          signOf(type) ? __int128_t{static_cast<int64_t>(x)} : x);
    };
    return static_cast<Word>(widen(a) * widen(b) >> type.bits) + c;
  });
}

/// Dividing by zero gives some value, and no fault.
static Action divide(Decoder &d, Type type) {
  return extended(
      d, type, [=, isQuotient = d.opcode() == "div"](Word a, Word b, Word) {
        if (b == 0)
          return ~Word();
        Word quotient = !signOf(type) ? a / b
                        : b == ~Word()
                            ? -a
                            : static_cast<int64_t>(a) / static_cast<int64_t>(b);
        return isQuotient ? quotient : a - quotient * b;
      });
}

static Action compare(Decoder &d, Type type) {
  // The outcomes for which each holds: less, equal and greater.
  static constexpr std::pair<const char *, Word> tests[] = {
      {"eq", 0b010}, {"ne", 0b101}, {"lt", 0b100}, {"lo", 0b100},
      {"le", 0b110}, {"ls", 0b110}, {"gt", 0b001}, {"hi", 0b001},
      {"ge", 0b011}, {"hs", 0b011}};
  for (auto [name, outcomes] : tests)
    if (d.take(name))
      return setPredicate(d, [=, sign = signOf(type)](Word a, Word b) {
        Word x = type.extend(a) ^ sign, y = type.extend(b) ^ sign;
        return (outcomes >> (Word{x < y} + Word{x <= y}) & 1) != 0;
      });
  return nullptr;
}

static Word lowBits(Word count) {
  return count >= 64 ? ~Word() : (Word{1} << count) - 1;
}

/// An amount has 32 bits, and one past the width shifts everything out.
static Word shiftRight(Word x, Word amount, bool isSigned) {
  amount = static_cast<uint32_t>(amount);
  return isSigned      ? static_cast<int64_t>(x) >> std::min<Word>(amount, 63)
         : amount < 64 ? x >> amount
                       : 0;
}

static Word permute(Word a, Word b, Word selectors, Word) {
  Word bytes = b << 32 | static_cast<uint32_t>(a), result = 0;
  for (unsigned place = 0; place < 4; ++place, selectors >>= 4) {
    Word byte = bytes >> (selectors & 7) * 8 & 0xFF;
    result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << 8 * place;
  }
  return result;
}

static Action decodeBitField(Decoder &d, Type type) {
  StringRef op = d.opcode();
  bool isSigned = signOf(type);
  auto field = [=](Word x, Word length) {
    length = std::min<Word>(length, 64);
    return length == 0 ? 0
                       : shiftRight(x << (64 - length), 64 - length, isSigned);
  };
  if (op == "shl")
    return laneWise(d, [](Word a, Word b, Word, Word) {
      return static_cast<uint32_t>(b) < 64 ? a << (b & 63) : 0;
    });
  if (op == "shr")
    return laneWise(d, [=](Word a, Word b, Word, Word) {
      return shiftRight(type.extend(a), b, isSigned);
    });
  if (op == "bfe")
    return laneWise(d, [=](Word a, Word start, Word length, Word) {
      return field(shiftRight(type.extend(a), start & 0xFF, isSigned),
                   length & 0xFF);
    });
  if (op == "bfi")
    return laneWise(d, [](Word a, Word b, Word start, Word length) {
      Word mask =
          (start & 0xFF) < 64 ? lowBits(length & 0xFF) << (start & 63) : 0;
      return (b & ~mask) | (a << (start & 63) & mask);
    });
  if (op == "prmt")
    return laneWise(d, permute);
  if (op != "shf" && op != "szext")
    return nullptr;
  auto amountOf = [wraps = d.takeOneOf({"wrap", "clamp"}) == "wrap"](Word x) {
    return wraps ? x & 31 : std::min<Word>(static_cast<uint32_t>(x), 32);
  };
  if (op == "szext")
    return laneWise(
        d, [=](Word a, Word b, Word, Word) { return field(a, amountOf(b)); });
  return laneWise(d, [=, isLeft = d.takeOneOf({"l", "r"}) ==
                                  "l"](Word low, Word high, Word amount, Word) {
    return (high << 32 | static_cast<uint32_t>(low)) >>
           (isLeft ? 32 - amountOf(amount) : amountOf(amount));
  });
}

static Action decodeLogic(Decoder &d, Type type) {
  StringRef op = d.opcode();
  if (op == "and")
    return laneWise(d, [](Word a, Word b, Word, Word) { return a & b; });
  if (op == "or")
    return laneWise(d, [](Word a, Word b, Word, Word) { return a | b; });
  if (op == "xor")
    return laneWise(d, [](Word a, Word b, Word, Word) { return a ^ b; });
  if (op == "not")
    return laneWise(d, [](Word a, Word, Word, Word) { return ~a; });
  if (op == "lop3")
    return laneWise(d, [](Word a, Word b, Word c, Word table) {
      Word result = 0;
      for (unsigned row = 0; row < 8; ++row)
        result |= table >> row & 1 ? (row & 4 ? a : ~a) & (row & 2 ? b : ~b) &
                                         (row & 1 ? c : ~c)
                                   : 0;
      return result;
    });
  if (op == "popc")
    return extended(d, type,
                    [](Word a, Word, Word) { return std::popcount(a); });
  if (op == "clz")
    return extended(d, type, [=](Word a, Word, Word) {
      return std::countl_zero(a) - (64 - type.bits);
    });
  if (op == "brev")
    return extended(d, type, [=](Word a, Word, Word) {
      return llvm::reverseBits(a) >> (64 - type.bits);
    });
  return decodeBitField(d, type);
}

Action decodeInteger(Decoder &d, Type type) {
  StringRef op = d.opcode();
  Word sign = signOf(type);
  if (op == "add")
    return extended(d, type, [](Word a, Word b, Word) { return a + b; });
  if (op == "sub")
    return extended(d, type, [](Word a, Word b, Word) { return a - b; });
  if (op == "neg")
    return extended(d, type, [](Word a, Word, Word) { return -a; });
  if (op == "abs")
    return extended(d, type,
                    [](Word a, Word, Word) { return a >> 63 ? -a : a; });
  if (op == "min" || op == "max")
    return extended(d, type, [=, isMin = op == "min"](Word a, Word b, Word) {
      return ((a ^ sign) < (b ^ sign)) == isMin ? a : b;
    });
  if (op == "mul" || op == "mad")
    return multiply(d, type);
  if (op == "div" || op == "rem")
    return divide(d, type);
  return op == "setp" ? compare(d, type) : decodeLogic(d, type);
}

} // namespace onnxc::standin
