// Evaluates the sizes of the step table.

#ifndef ONNXC_SIZES_H
#define ONNXC_SIZES_H

#include "StepTable.h"

int64_t evaluate_polynomial(const onnxc_size *size, const int64_t *symbols);

static inline int64_t evaluate(const onnxc_size *size, const int64_t *symbols) {
  return size->terms ? evaluate_polynomial(size, symbols) : size->constant;
}

// The terms come in an order where each finds its base complete.
void fill_slots(int64_t *slots, const onnxc_slot_term *terms, int64_t count,
                const int64_t *symbols, int64_t threads);

#endif
