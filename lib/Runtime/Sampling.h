// Chooses a token by its logits.

#ifndef ONNXC_SAMPLING_H
#define ONNXC_SAMPLING_H

#include "Runtime.h"

typedef struct logits {
  const void *data;
  int32_t type; // f32, f16 or bf16.
  int64_t count;
} logits;

// `uniform` is a random number from 0 to below 1, and `scratch` has a word for
// each logit. A logit that is NaN is never chosen, unless all are.
int64_t choose_token(const onnxc_request *request, logits logits,
                     double uniform, uint64_t *scratch);

// e to a power that is at most zero. Systems need not have a math library.
double exponential(double power);

// A word that orders as the float does, and for equal floats as `-index`.
static inline uint64_t ranking_word(float score, uint32_t index) {
  uint32_t bits = 0;
  score += 0; // Zero has one sign.
  copy_bytes(&bits, &score, sizeof bits);
  bits ^= bits >> 31 ? UINT32_MAX : UINT32_C(1) << 31;
  return (uint64_t)bits << 32 | ~index;
}
static inline uint32_t index_in(uint64_t word) { return ~(uint32_t)word; }

#endif
