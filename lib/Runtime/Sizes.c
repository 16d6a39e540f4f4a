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

static int64_t evaluate_term(const onnxc_slot_term *term, const part *part,
                             uint64_t threads) {
  return (int64_t)(threads * evaluate(&term->per_thread, part->dims) +
                   evaluate(&term->size, part->dims));
}

// The terms come in an order where each finds its base complete.
void fill_slots(onnxc_context *context) {
  int64_t *slots = context->slots;
  int32_t threads = context->options.threads,
          parts = onnxc_program.model.state_count ? context->part_count : 0;
  for (int32_t i = 0; i < onnxc_program.slot_term_count; ++i) {
    const onnxc_slot_term *term = &onnxc_program.slot_terms[i];
    int64_t most = evaluate_term(term, &context->batch, threads);
    for (int32_t k = 0; k < parts && term->differs_by_sequence; ++k) {
      int64_t own = evaluate_term(term, &context->parts[k], threads);
      most = own > most ? own : most;
    }
    uint64_t sum = (uint64_t)most + (term->base < 0 ? 0 : slots[term->base]);
    if (term->is_first || (int64_t)sum > slots[term->slot])
      slots[term->slot] = (int64_t)sum;
  }
}
