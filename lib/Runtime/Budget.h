// The memory that a plan foresees, and whether it fits.

#ifndef ONNXC_BUDGET_H
#define ONNXC_BUDGET_H

#include "Runtime.h"

// Settles the number of threads, and what they and the context cost.
void fit_threads(onnxc_context *context);
// Where the shapes have bounds, makes the arena now, so that no run allocates.
void reserve_ahead(onnxc_context *context);
// The largest arena that a run should take, beside so many held bytes.
uint64_t room_for_arena(const onnxc_context *context, uint64_t held_bytes);
// Makes the arena and the held outputs at least this large, within the budget.
bool reserve(onnxc_context *context, uint64_t arena_bytes, uint64_t held_bytes);

#endif
