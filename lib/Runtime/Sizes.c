// Sums and products are unsigned here, since sizes wrap at 64 bits as they do
// in the compiler and in the kernels.

#include "Sizes.h"

// A divisor below one counts as one, so that no value traps.
static int64_t floor_div(int64_t a, int64_t b) {
  uint64_t divisor = b > 1 ? b : 1;
  return (int64_t)(a < 0 ? ~(~(uint64_t)a / divisor) : (uint64_t)a / divisor);
}

static int64_t evaluate_factor(const onnxc_factor *factor,
                               const int64_t *symbols) {
  if (factor->kind == ONNXC_FACTOR_SYMBOL)
    return symbols[factor->symbol];
  int64_t a = evaluate(&factor->operands[0], symbols),
          b = evaluate(&factor->operands[1], symbols);
  switch (factor->kind) {
  case ONNXC_FACTOR_MIN:
    return a < b ? a : b;
  case ONNXC_FACTOR_MAX:
    return a > b ? a : b;
  case ONNXC_FACTOR_BROADCAST:
    return a == 1 ? b : a;
  default:
    return floor_div(a, b);
  }
}

int64_t evaluate_polynomial(const onnxc_size *size, const int64_t *symbols) {
  uint64_t sum = size->constant;
  for (const onnxc_term *term = size->terms; term->coefficient != 0; ++term) {
    uint64_t product = term->coefficient;
    for (int32_t i = 0; i < term->factor_count; ++i)
      product *= evaluate_factor(&term->factors[i], symbols);
    sum += product;
  }
  return (int64_t)sum;
}

void fill_slots(int64_t *slots, const onnxc_slot_term *terms, int64_t count,
                const int64_t *symbols, int64_t threads) {
  for (const onnxc_slot_term *term = terms; count-- > 0; ++term) {
    uint64_t sum = (uint64_t)threads * evaluate(&term->per_thread, symbols) +
                   evaluate(&term->size, symbols) +
                   (term->base < 0 ? 0 : slots[term->base]);
    if (term->is_first || (int64_t)sum > slots[term->slot])
      slots[term->slot] = (int64_t)sum;
  }
}
