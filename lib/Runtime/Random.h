// Random bits from a seed.

#ifndef ONNXC_RANDOM_H
#define ONNXC_RANDOM_H

#include <stdint.h>

// The finalizer of SplitMix64, which passes/Lower/Random.cpp applies in turn.
static inline uint64_t scramble(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

#endif
