// The inputs that follow from the state, for a run that leaves them out.

#ifndef ONNXC_DERIVED_INPUTS_H
#define ONNXC_DERIVED_INPUTS_H

#include "Runtime.h"

// Whether a run has no data for an input that it can do without.
static inline bool is_left_out(const onnxc_value *inputs, int32_t i) {
  return onnxc_program.model.state_count > 0 && !inputs[i].data &&
         onnxc_program.model.input_roles[i] >= ONNXC_DERIVED;
}

// How many tokens each sequence of a part is given; zero if no input has them.
int64_t count_new_tokens(const part *part);

// Once the other inputs have bound their dimensions: binds those of input `i`.
bool bind_derived_shape(onnxc_context *context, const part *part, int32_t i);

// The memory for all that a run leaves out. It does not grow from one run to
// the next, where the dimensions have bounds.
uint64_t derived_bytes(const onnxc_context *context, const onnxc_value *inputs);
// Writes them there, and points the ports to them.
void derive_inputs(const onnxc_context *context, const onnxc_value *inputs,
                   char *memory);

#endif
