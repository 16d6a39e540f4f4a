// The instructions of Intel's AMX, which work on eight tile registers of up to
// 16 rows of 64 bytes.

#pragma once

#include "targets/CPU/Kernel.h"

namespace onnxc::cpu::amx {

constexpr int64_t tileCount = 8, maxRows = 16, maxRowBytes = 64,
                  tileBytes = maxRows * maxRowBytes;

/// The 64 bytes that `ldtilecfg` reads: a palette, and for each tile the bytes
/// of a row as an i16 and the number of rows as an i8.
constexpr int64_t configBytes = 64, rowBytesAt = 16, rowsAt = 48;

/// Pointers are to bytes, and so are strides.
class Unit {
public:
  explicit Unit(Kernel &k) : k(k) {}
  virtual ~Unit() = default;

  /// Also clears all tiles.
  virtual void configure(Ptr config) = 0;
  virtual void load(int64_t tile, Ptr from, Int stride) = 0;
  virtual void store(int64_t tile, Ptr to, Int stride) = 0;
  /// `tdpbusd` for sums of i32, or `tdpbf16ps` for sums of f32.
  virtual void multiply(Type sum, int64_t sums, int64_t lhs, int64_t rhs) = 0;
  virtual void release() = 0;

protected:
  Kernel &k;
};

std::unique_ptr<Unit> createHardware(Kernel &k);

/// Scalar loops that do what Intel's manual says of each instruction, on
/// registers that lie in `state`. Any CPU can test a kernel with them.
std::unique_ptr<Unit> createModel(Kernel &k, Ptr state);
constexpr int64_t modelStateBytes = configBytes + tileCount * tileBytes;

} // namespace onnxc::cpu::amx
