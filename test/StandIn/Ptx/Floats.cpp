// Arithmetic on floats. What a GPU approximates is as exact here as the host's
// library makes it.

#include "test/StandIn/Ptx/Decoder.h"
#include "test/StandIn/Ptx/Numbers.h"

#include <cmath>

namespace onnxc::standin {

using Word = uint64_t;

namespace {
/// Applies functions of three numbers to the operands of one statement.
struct Arithmetic {
  /// Doubles hold the sums and products of narrower floats so well that
  /// rounding them once more gives the right result.
  Action
  inDoubles(std::function<double(double, double, double)> function) const;
  /// The same, and fast for f32.
  template <typename Function>
  Action operator()(Function function) const {
    if (type.bits != 32 || type.isPair || flushes)
      return inDoubles(function);
    return laneWise(d, [=](Word a, Word b, Word c, Word) -> Word {
      auto single = [](Word x) { return singleOf(x, {Type::Float, 32}); };
      return std::bit_cast<uint32_t>(function(single(a), single(b), single(c)));
    });
  }

  Decoder &d;
  Type type;
  bool flushes;
};
} // namespace

Action Arithmetic::inDoubles(
    std::function<double(double, double, double)> function) const {
  auto one = [function = std::move(function), type = type,
              flushes = flushes](Word a, Word b, Word c) {
    auto flushed = [&](double x) {
      return flushes && type.bits == 32 && std::abs(x) < 0x1p-126 ? x * 0 : x;
    };
    auto real = [&](Word bits) { return flushed(realOf(bits, type)); };
    return bitsOf(flushed(function(real(a), real(b), real(c))), type);
  };
  return perLane([=, type = type, to = d.value(0), x = d.value(1),
                  y = d.value(2), z = d.value(3)](Warp &warp, unsigned lane) {
    Word a = warp[x][lane], b = warp[y][lane], c = warp[z][lane];
    unsigned half = type.bits;
    warp[to][lane] =
        one(a, b, c) |
        (type.isPair ? one(a >> half, b >> half, c >> half) << half : 0);
  });
}

static Action compareFloats(Decoder &d, Type type) {
  // The outcomes for which each holds: unordered, less, equal and greater.
  static constexpr std::pair<const char *, Word> tests[] = {
      {"eq", 0b0010},  {"ne", 0b0101},  {"lt", 0b0100},  {"le", 0b0110},
      {"gt", 0b0001},  {"ge", 0b0011},  {"num", 0b0111}, {"equ", 0b1010},
      {"neu", 0b1101}, {"ltu", 0b1100}, {"leu", 0b1110}, {"gtu", 0b1001},
      {"geu", 0b1011}, {"nan", 0b1000}};
  for (auto [name, outcomes] : tests) {
    if (!d.take(name))
      continue;
    auto holds = [=](Word a, Word b) {
      double x = realOf(a, type), y = realOf(b, type);
      return (outcomes >> (x > y ? 0 : x == y ? 1 : x < y ? 2 : 3) & 1) != 0;
    };
    if (!type.isPair)
      return setPredicate(d, holds);
    return perLane([=, to = d.values(0), x = d.value(1),
                    y = d.value(2)](Warp &warp, unsigned lane) {
      for (auto [half, predicate] : llvm::enumerate(to))
        warp[predicate][lane] =
            holds(warp[x][lane] >> 16 * half, warp[y][lane] >> 16 * half);
    });
  }
  return nullptr;
}

/// A NaN loses, unless the instruction says otherwise. -0 is below +0.
static Action extremum(const Arithmetic &apply, bool isMin) {
  return apply([=, keepsNaN = apply.d.take("NaN")](auto a, auto b, auto) {
    if (std::isnan(a) || std::isnan(b))
      return keepsNaN ? a + b : std::isnan(a) ? b : a;
    return (a == b ? std::signbit(a) : a < b) == isMin ? a : b;
  });
}

Action decodeFloat(Decoder &d, Type type) {
  StringRef op = d.opcode();
  if (op == "setp")
    return compareFloats(d, type);
  Arithmetic apply{d, type, d.take("ftz")};
  d.ignore({"rn", "approx", "full"});
  if (op == "add")
    return apply([](auto a, auto b, auto) { return a + b; });
  if (op == "sub")
    return apply([](auto a, auto b, auto) { return a - b; });
  if (op == "mul")
    return apply([](auto a, auto b, auto) { return a * b; });
  if (op == "div")
    return apply([](auto a, auto b, auto) { return a / b; });
  if (op == "fma" || op == "mad")
    return apply([](auto a, auto b, auto c) { return std::fma(a, b, c); });
  if (op == "neg")
    return apply([](auto a, auto, auto) { return -a; });
  if (op == "abs")
    return apply([](auto a, auto, auto) { return std::abs(a); });
  if (op == "copysign")
    return apply([](auto a, auto b, auto) { return std::copysign(b, a); });
  if (op == "min" || op == "max")
    return extremum(apply, op == "min");

  static const llvm::StringMap<double (*)(double)> functions{
      {"rcp", [](double x) { return 1 / x; }},
      {"sqrt", [](double x) { return std::sqrt(x); }},
      {"rsqrt", [](double x) { return 1 / std::sqrt(x); }},
      {"ex2", [](double x) { return std::exp2(x); }},
      {"lg2", [](double x) { return std::log2(x); }},
      {"sin", [](double x) { return std::sin(x); }},
      {"cos", [](double x) { return std::cos(x); }},
      {"tanh", [](double x) { return std::tanh(x); }}};
  if (auto *function = functions.lookup(op))
    return apply.inDoubles(
        [=](double a, double, double) { return function(a); });
  return nullptr;
}

} // namespace onnxc::standin
