// The calls that take the inputs of a run.

#ifndef ONNXC_RUN_H
#define ONNXC_RUN_H

#include "Runtime.h"

onnxc_status run(onnxc_context *context, const onnxc_value *inputs,
                 onnxc_value *outputs);
onnxc_status measure(onnxc_context *context, const onnxc_value *inputs,
                     onnxc_value *outputs, uint64_t *arena_bytes);
onnxc_status memory_needed(onnxc_context *context, const onnxc_value *inputs,
                           uint64_t *bytes);

// A run within a longer call, which keeps a cancel that came before it.
onnxc_status run_sequences(onnxc_context *context, selection rows,
                           const onnxc_value *inputs, onnxc_value *outputs);
// The status that a call returns, with the message for a cancel.
onnxc_status finish_call(onnxc_context *context);

#endif
