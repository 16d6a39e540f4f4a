// The calls of the interface that need a state. Only an artifact that has one
// refers to their table, so the linker leaves their code out of the others.

#ifndef ONNXC_STATE_CALLS_H
#define ONNXC_STATE_CALLS_H

#include "Runtime.h"

typedef struct state_calls {
  onnxc_status (*rewind)(onnxc_context *, int64_t);
  onnxc_status (*save)(onnxc_context *, void *, size_t, size_t *);
  onnxc_status (*restore)(onnxc_context *, const void *, size_t);
  onnxc_status (*select)(onnxc_context *, const int32_t *, int32_t);
  onnxc_status (*copy)(onnxc_context *, int32_t, int32_t);
  onnxc_status (*generate)(onnxc_context *, onnxc_request *, int32_t);
} state_calls;

extern const state_calls onnxc_runtime_state_calls;

#endif
