// What a context keeps between runs.

#ifndef ONNXC_STATE_H
#define ONNXC_STATE_H

#include "Runtime.h"

bool open_state(onnxc_context *context);
// Before a run: checks that the state has the capacity for it, and points the
// ports to its buffers.
bool bind_state(onnxc_context *context);
// After a run that has not failed.
void commit_state(onnxc_context *context);
// Fails a call that needs a state, where the model has none.
onnxc_status fail_for_no_state(onnxc_context *context);
int64_t state_length(const onnxc_context *context);
onnxc_status rewind_state(onnxc_context *context, int64_t length);

// A dimension of a tensor of the state.
static inline int64_t size_in(const int64_t *dims, const onnxc_dim *dim) {
  return dim->index < 0 || dims[dim->index] < 0 ? dim->min : dims[dim->index];
}
// The buffer that holds the current value of a tensor of the state.
static inline char *state_buffer(const onnxc_context *context, int32_t i) {
  return context->state +
         onnxc_program.state.buffers[i].offsets[context->current_buffer];
}

#endif
