// The functions of the C library that LLVM's code may call where a processor
// has no instruction for them. They are local to the artifact.

#include <stddef.h>
#include <stdint.h>

#define KEPT __attribute__((used)) static

KEPT void *memcpy(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = ((const char *)from)[i];
  return to;
}

KEPT void *memset(void *to, int byte, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i)
    ((char *)to)[i] = (char)byte;
  return to;
}

// From `whole` on all numbers are integers, so adding it rounds.
#define ROUNDING(type, f, whole)                                               \
  KEPT type roundeven##f(type x) {                                             \
    type size = __builtin_fabs##f(x);                                          \
    return size < (whole) ? __builtin_copysign##f(size + (whole) - (whole), x) \
                          : x;                                                 \
  }                                                                            \
  KEPT type floor##f(type x) {                                                 \
    type near = roundeven##f(x);                                               \
    return near > x ? near - 1 : near;                                         \
  }                                                                            \
  KEPT type ceil##f(type x) { return -floor##f(-x); }                          \
  KEPT type trunc##f(type x) { return x < 0 ? ceil##f(x) : floor##f(x); }

ROUNDING(float, f, 0x1p23f)
ROUNDING(double, , 0x1p52)

// Newton's method. After its first step it falls until it has arrived.
KEPT double sqrt(double x) {
  if (!(x > 0) || x == __builtin_inf())
    return x < 0 ? __builtin_nan("") : x;
  union {
    double real;
    uint64_t bits;
  } guess = {x};
  guess.bits = guess.bits / 2 + (UINT64_C(1023) << 51);
  for (double root = (guess.real + x / guess.real) / 2;;) {
    double next = (root + x / root) / 2;
    if (next >= root)
      return root;
    root = next;
  }
}

KEPT float sqrtf(float x) { return (float)sqrt((double)x); }
