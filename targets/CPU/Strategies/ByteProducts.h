// Sums of products of bytes without a sign by bytes with one, four in each lane
// of i32. They are exact on every machine, in the fewest instructions that the
// bounds on the bytes allow.

#pragma once

#include "targets/CPU/Kernel.h"

namespace onnxc::cpu {

class ByteProducts {
public:
  /// The bounds are on the magnitudes. Only with a kernel can it emit anything.
  ByteProducts(const Machine &machine, int64_t unsignedBound,
               int64_t signedBound, Kernel *k = nullptr);

  static constexpr int64_t perLane = 4;

  /// Whether the registers hold a tile of so many sums.
  bool fits(int64_t rows, int64_t vectors) const;

  /// A vector of them, ready to be multiplied by many others.
  struct Bytes {
    Value first, second = {};
  };
  /// These take a vector of i32.
  Bytes unsignedIn(Value words) const;
  Bytes signedIn(Value words) const;

  /// Null stands for zero. A part may wait in i16, while that cannot overflow.
  struct Sum {
    Value wide, narrow = {};
    int64_t waiting = 0;
  };
  void add(Sum &sum, const Bytes &withoutSign, const Bytes &withSign) const;
  Value finish(Sum &sum) const;

  /// `sdot` wants a sign on both. Bytes that would not fit count as so much
  /// less.
  const int64_t lowering;

private:
  Value as(Value vector, int64_t elementBits) const;
  Value call(StringRef intrinsic, int64_t elementBits,
             ValueRange operands) const;
  /// Of the products of neighbouring i16.
  Value pairSums(Value a, Value b) const;

  const Machine &machine;
  Kernel *k;
  /// How many sums of two products an i16 holds, where x86 computes those.
  int64_t pairsPerSum;
  /// Whether even and odd bytes are widened to i16 and multiplied apart.
  bool widens;
};

} // namespace onnxc::cpu
