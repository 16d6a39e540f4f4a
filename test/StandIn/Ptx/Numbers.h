// Between a float's bits and its value.

#pragma once

#include "test/StandIn/Ptx/Syntax.h"
#include "llvm/ADT/FloatingPointMode.h"

#include <bit>

namespace onnxc::standin {

/// For any type but f64. TF32 ignores its last 13 bits.
inline float singleOf(uint64_t bits, Type type) {
  auto word = static_cast<uint32_t>(bits);
  if (type.kind == Type::Float && type.bits == 16)
    return std::bit_cast<_Float16>(static_cast<uint16_t>(word));
  return std::bit_cast<float>(type.kind == Type::BFloat        ? word << 16
                              : type.kind == Type::TensorFloat ? word & ~0x1FFFU
                                                               : word);
}

inline double realOf(uint64_t bits, Type type) {
  return type.bits == 64 ? std::bit_cast<double>(bits) : singleOf(bits, type);
}

uint64_t
bitsOf(double real, Type type,
       llvm::RoundingMode mode = llvm::RoundingMode::NearestTiesToEven);

} // namespace onnxc::standin
