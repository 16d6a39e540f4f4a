// `cvt`, between any two types.

#include "test/StandIn/Ptx/Decoder.h"
#include "test/StandIn/Ptx/Numbers.h"
#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/APSInt.h"

#include <cmath>

namespace onnxc::standin {

using llvm::APFloat, llvm::RoundingMode;

static const llvm::fltSemantics &semanticsOf(Type type) {
  return type.kind == Type::BFloat        ? APFloat::BFloat()
         : type.kind == Type::TensorFloat ? APFloat::FloatTF32()
         : type.bits == 16                ? APFloat::IEEEhalf()
         : type.bits == 32                ? APFloat::IEEEsingle()
                                          : APFloat::IEEEdouble();
}

uint64_t bitsOf(double real, Type type, RoundingMode mode) {
  if (type.bits == 64)
    return std::bit_cast<uint64_t>(real);
  if (std::isnan(real))
    return ~0ULL >> (65 - type.bits);
  // The usual cases, which the host has instructions for.
  auto single = static_cast<float>(real);
  auto word = std::bit_cast<uint32_t>(single);
  if (mode == RoundingMode::NearestTiesToEven && type.kind == Type::Float &&
      (type.bits == 32 || single == real))
    return type.bits == 32
               ? word
               : std::bit_cast<uint16_t>(static_cast<_Float16>(single));
  APFloat number(real);
  bool isInexact = false;
  number.convert(semanticsOf(type), mode, &isInexact);
  return number.bitcastToAPInt().getZExtValue()
         << (type.kind == Type::TensorFloat ? 13 : 0);
}

namespace {
struct Conversion {
  explicit Conversion(Decoder &d);
  uint64_t operator()(uint64_t bits) const {
    return from.isFloat() ? ofReal(realOf(bits, from))
                          : ofInteger(from.extend(bits));
  }
  uint64_t ofInteger(uint64_t x) const;
  uint64_t ofReal(double x) const;

  Type to, from;
  bool saturates, isIntegral = false;
  RoundingMode mode = RoundingMode::NearestTiesToEven;
};
} // namespace

Conversion::Conversion(Decoder &d)
    : to(d.takeType()), from(d.takeType()), saturates(d.take("sat")) {
  for (auto [name, named] : {std::pair("rn", RoundingMode::NearestTiesToEven),
                             {"rna", RoundingMode::NearestTiesToAway},
                             {"rz", RoundingMode::TowardZero},
                             {"rm", RoundingMode::TowardNegative},
                             {"rp", RoundingMode::TowardPositive}}) {
    bool toInteger = d.take(std::string(name) + "i");
    isIntegral |= toInteger;
    mode = toInteger || d.take(name) ? named : mode;
  }
  if (from.isPair || (saturates && !from.isFloat()))
    d.refuse();
}

uint64_t Conversion::ofInteger(uint64_t x) const {
  if (!to.isFloat())
    return to.extend(x);
  bool isSigned = from.kind == Type::Signed;
  if (from.bits < 64)
    return bitsOf(static_cast<double>(static_cast<int64_t>(x)), to, mode);
  APFloat number(semanticsOf(to));
  number.convertFromAPInt(llvm::APInt(64, x), isSigned, mode);
  return number.bitcastToAPInt().getZExtValue();
}

/// A conversion to an integer saturates.
uint64_t Conversion::ofReal(double x) const {
  if (isIntegral)
    x = mode == RoundingMode::TowardZero       ? std::trunc(x)
        : mode == RoundingMode::TowardNegative ? std::floor(x)
        : mode == RoundingMode::TowardPositive ? std::ceil(x)
                                               : std::nearbyint(x);
  if (to.isFloat())
    return bitsOf(saturates ? std::fmin(std::fmax(x, 0), 1) : x, to, mode);
  if (std::isnan(x))
    return from.bits == 64 || to.bits == 64 ? to.extend(1ULL << (to.bits - 1))
                                            : 0;
  llvm::APSInt integer(to.bits, to.kind != Type::Signed);
  bool isExact = false;
  APFloat(x).convertToInteger(integer, RoundingMode::TowardZero, &isExact);
  return to.extend(integer.getZExtValue());
}

Action decodeConversion(Decoder &d) {
  if (d.opcode() != "cvt")
    return nullptr;
  Conversion convert(d);
  if (!convert.from.isFloat() && !convert.to.isFloat())
    return laneWise(d, [=](uint64_t a, uint64_t, uint64_t, uint64_t) {
      return convert.to.extend(convert.from.extend(a));
    });
  return perLane([=, to = d.value(0), a = d.value(1),
                  b = d.value(2)](Warp &warp, unsigned lane) {
    uint64_t first = convert(warp[a][lane]);
    warp[to][lane] =
        convert.to.isPair ? first << 16 | convert(warp[b][lane]) : first;
  });
}

} // namespace onnxc::standin
