// Evaluates the sizes of the step table.

#ifndef ONNXC_SIZES_H
#define ONNXC_SIZES_H

#include "Runtime.h"

int64_t evaluate_polynomial(const onnxc_size *size, const int64_t *symbols);

static inline int64_t evaluate(const onnxc_size *size, const int64_t *symbols) {
  return size->terms ? evaluate_polynomial(size, symbols) : size->constant;
}

// Works out the slots of a run, so that they hold for each of its parts.
void fill_slots(onnxc_context *context);

#endif
