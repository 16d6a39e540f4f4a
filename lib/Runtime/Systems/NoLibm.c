// What LLVM's code calls where a processor has no instruction to round or to
// take a root. A program does not see these.

#include <stdint.h>

#define KEPT __attribute__((used))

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
