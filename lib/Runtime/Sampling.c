#include "Sampling.h"

#include "Sort.h"

static float from_bits(uint32_t bits) {
  float x = 0;
  copy_bytes(&x, &bits, sizeof x);
  return x;
}

static inline float logit_at(logits logits, int64_t i) {
  if (logits.type == ONNXC_FLOAT)
    return ((const float *)logits.data)[i];
  uint32_t half = ((const uint16_t *)logits.data)[i];
  if (logits.type == ONNXC_BFLOAT16)
    return from_bits(half << 16);
  uint32_t sign = half >> 15 << 31, rest = half & 0x7fff;
  if (rest < 0x400)
    return (sign ? -0x1p-24f : 0x1p-24f) * (float)rest;
  return from_bits(sign | ((rest << 13) + ((rest < 0x7c00 ? 112 : 224) << 23)));
}

// e^x = 2^n * e^r, where r is at most ln(2) / 2, and a series gives e^r.
double exponential(double power) {
  if (!(power > -700))
    return 0;
  int32_t n = (int32_t)(power * 1.4426950408889634 - 0.5);
  double r = power - n * 0.6931471805599453, series = 1;
  static const double inverses[] = {1.0 / 9, 1.0 / 8, 1.0 / 7, 1.0 / 6, 1.0 / 5,
                                    1.0 / 4, 1.0 / 3, 1.0 / 2, 1};
  for (size_t i = 0; i < sizeof inverses / sizeof *inverses; ++i)
    series = 1 + series * r * inverses[i];
  uint64_t bits = (uint64_t)(1023 + n) << 52;
  double scale = 0;
  copy_bytes(&scale, &bits, sizeof scale);
  return series * scale;
}

static int64_t likeliest(logits logits) {
  int64_t best = 0;
  float highest = -__builtin_inff();
  for (int64_t i = 0; i < logits.count; ++i)
    if (__builtin_expect(logit_at(logits, i) > highest, false))
      highest = logit_at(logits, best = i);
  return best;
}

// The tokens that may be drawn. The words are a heap of those that are not yet
// ranked, followed by the others from the least likely on.
typedef struct candidates {
  logits logits;
  double highest, sharpness;
  uint64_t *words;
  int64_t count, ranked;
} candidates;

static double weight_of(const candidates *all, uint64_t word) {
  return exponential((logit_at(all->logits, index_in(word)) - all->highest) *
                     all->sharpness);
}

// Ranks them only as far as it must.
static uint64_t word_at_rank(candidates *all, int64_t rank) {
  for (; all->ranked <= rank; ++all->ranked) {
    int64_t last = all->count - all->ranked - 1;
    uint64_t top = all->words[0];
    sift_word(all->words, last, 0, all->words[last]);
    all->words[last] = top;
  }
  return all->words[all->count - 1 - rank];
}

int64_t choose_token(const onnxc_request *request, logits logits,
                     double uniform, uint64_t *scratch) {
  int64_t best = likeliest(logits);
  float highest = logit_at(logits, best);
  if (request->temperature == 0 || !__builtin_isfinite(highest))
    return best;

  // All tokens together that are left out here could not be drawn in a
  // lifetime.
  candidates all = {logits, highest, 1.0 / request->temperature, scratch, 0, 0};
  for (int64_t i = 0; i < logits.count; ++i)
    if ((logit_at(logits, i) - all.highest) * all.sharpness > -50)
      scratch[all.count++] = ranking_word(logit_at(logits, i), (uint32_t)i);
  bool has_top_k = request->top_k > 0 && request->top_k < all.count,
       has_top_p = request->top_p > 0 && request->top_p < 1;
  for (int64_t i = all.count / 2 - 1; (has_top_k || has_top_p) && i >= 0; --i)
    sift_word(scratch, all.count, i, scratch[i]);

  int64_t kept = has_top_k ? request->top_k : all.count;
  double total = 0;
  for (int64_t i = 0; i < kept; ++i)
    total += weight_of(&all, has_top_k ? word_at_rank(&all, i) : scratch[i]);
  if (has_top_p) {
    double enough = request->top_p * total;
    int64_t most = kept;
    for (total = 0, kept = 0; kept < most && total < enough; ++kept)
      total += weight_of(&all, word_at_rank(&all, kept));
  }

  double left = uniform * total;
  for (int64_t i = 0; i < kept; ++i) {
    uint64_t word = scratch[all.count - 1 - i];
    left -= weight_of(&all, word);
    if (left < 0)
      return index_in(word);
  }
  return best;
}
