// What the stand-in keeps in the 128 opaque bytes of a tensor map.

#pragma once

#include <cstdint>

namespace onnxc::standin {

struct TensorMap {
  static constexpr uint32_t validMark = 0x70616D74, maxRank = 5;

  uint32_t mark;
  uint8_t rank, elementBytes;
  /// The bytes within which pieces of 16 change places; 16 if none do.
  uint16_t swizzle;
  uint64_t address;
  /// The innermost axis comes first. The strides are in bytes.
  uint64_t sizes[maxRank], strides[maxRank];
  uint16_t box[maxRank];
};
static_assert(sizeof(TensorMap) <= 128);

/// Where a byte of shared memory lies under a swizzle of this width.
inline uint64_t swizzled(uint64_t address, uint64_t width) {
  return address ^ (address >> 3 & (width - 16));
}

} // namespace onnxc::standin
